"""Where each cluster is read from, and reading them all."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from moorage.base.problems import CannotRun, MoorageError, Place, Refused
from moorage.discovery.dumps import from_dumps
from moorage.discovery.inventory import Inventory
from moorage.discovery.skipping import Scope
from moorage.live import kubeconfig
from moorage.model.access import KubeconfigSource

Progress = Callable[[str], None]
_AT_ONCE = 8


@dataclass(frozen=True)
class Source:
    """Saved files win over the kubeconfig, which is then only recorded."""

    dumps: tuple[Path, ...] = ()
    access: KubeconfigSource | None = None
    place: Place | None = None


def take_stock(
    sources: Mapping[str, Source], scope: Scope, base: Path, progress: Progress
) -> Inventory:
    """Every cluster's failure is reported, and no cluster is ever taken for empty."""

    def read(name: str) -> Inventory | MoorageError:
        try:
            return _read(name, sources[name], scope, base, progress)
        except MoorageError as error:
            return error

    live = [name for name, source in sources.items() if not source.dumps]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        pending = {name: pool.submit(read, name) for name in live}
        # Threads would not parse files any faster, and would hold them all in memory at once.
        saved = {name: read(name) for name in sources if name not in pending}
        results = [saved[name] if name in saved else pending[name].result() for name in sources]
    if errors := [each for each in results if isinstance(each, MoorageError)]:
        failure = CannotRun if any(isinstance(each, CannotRun) for each in errors) else Refused
        raise failure(*(problem for error in errors for problem in error.problems))
    inventory = Inventory()
    for result in results:
        assert isinstance(result, Inventory)
        inventory.include(result)
    return inventory


def _read(name: str, source: Source, scope: Scope, base: Path, progress: Progress) -> Inventory:
    if source.dumps:
        progress(f"{name}: reading {', '.join(map(str, source.dumps))}")
        return from_dumps(name, source.dumps, scope)
    # The Kubernetes client takes a third of a second to import.
    from moorage.discovery.listing import from_cluster
    from moorage.live.client import Client

    assert source.access
    client = Client(kubeconfig.resolve(source.access, base, source.place), name, source.place)
    progress(f"{name}: listing objects")
    return from_cluster(client, scope, progress)
