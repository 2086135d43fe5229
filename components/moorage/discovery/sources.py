"""Where each cluster is read from, and reading them all."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from moorage.base.problems import Place
from moorage.discovery.dumps import from_dumps
from moorage.discovery.inventory import Inventory
from moorage.discovery.skipping import Scope
from moorage.live import kubeconfig
from moorage.live.parallel import in_parallel
from moorage.model.access import KubeconfigSource

Progress = Callable[[str], None]
# Threads would not parse files any faster, and would hold them all in memory at once.
_PARSING = threading.Lock()


@dataclass(frozen=True)
class Source:
    """Saved files win over the kubeconfig, which is then only recorded."""

    dumps: tuple[Path, ...] = ()
    access: KubeconfigSource | None = None
    place: Place | None = None


def take_stock(
    sources: Mapping[str, Source], scope: Scope, base: Path, progress: Progress
) -> Inventory:
    """Read every cluster. One that cannot be read is an error, and never taken for empty."""
    inventory = Inventory()
    for found in in_parallel(
        sources, lambda n: _read(n, sources[n], scope, base, progress)
    ).values():
        inventory.include(found)
    return inventory


def _read(name: str, source: Source, scope: Scope, base: Path, progress: Progress) -> Inventory:
    if source.dumps:
        with _PARSING:
            progress(f"{name}: reading {', '.join(map(str, source.dumps))}")
            return from_dumps(name, source.dumps, scope)
    # The Kubernetes client takes a third of a second to import.
    from moorage.discovery.listing import from_cluster
    from moorage.live.client import Client

    assert source.access
    client = Client(
        kubeconfig.resolve_kubeconfig(source.access, base, source.place), name, source.place
    )
    progress(f"{name}: listing objects")
    return from_cluster(client, scope, progress)
