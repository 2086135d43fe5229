"""What a change does to nodes and pods, as data and in words for the preview."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from moorage.base.problems import Json, Place, printable
from moorage.plan.aks import immutable_fields
from moorage.plan.aks.azure_owned import BOUNDS
from moorage.plan.aks.facts import Described, LiveCluster
from moorage.plan.aks.three_way import SettingDifference

ChangeKind = Literal[
    "unchanged",
    "adopts",
    "creates",
    "updates",
    "scales",
    "reimages",
    "evicts",
    "releases",
    "deletes",
]


@dataclass(frozen=True)
class AksChange:
    cluster: str
    pool: str | None
    """None for the cluster itself."""
    kind: ChangeKind
    text: str
    place: Place | None = None
    change: SettingDifference | None = None
    """Show its `field`, `live_text` and `wanted_text`: the raw values can hold a credential."""
    nodes: int = 0
    """How many nodes lose pods."""

    def __str__(self) -> str:
        return printable(f"{subject(self.cluster, self.pool)}: {self.text}")


Verdict = tuple[ChangeKind, str, SettingDifference, int]
"""The kind, the text, the change and the number of nodes that lose pods."""


def subject(cluster: str, pool: str | None) -> str:
    return f"{cluster}, pool {pool}" if pool else cluster


def size(*pools: Json) -> int:
    return sum(pool.get("count", 0) for pool in pools)


def nodes(count: int) -> str:
    return f"{count} node{'s' * (count != 1)}"


def of_cluster(changes: Sequence[SettingDifference], live: LiveCluster) -> Iterator[Verdict]:
    for change in changes:
        if any(map(change.under, immutable_fields.CLUSTER_REIMAGING)):
            count = size(*live.pool_list)
            words = f"REIMAGES every pool ({nodes(count)}), and all pods restart: "
            yield "reimages", words + _arrow(change), change, count
        elif change.path == ("kubernetesVersion",):
            words = "upgrades the control plane first, which restarts no pod: "
            yield "updates", words + _arrow(change), change, 0
        else:
            yield "updates", _arrow(change), change, 0


def of_pool(changes: Sequence[SettingDifference], live: Described) -> Iterator[Verdict]:
    for change in changes:
        kind, words, count = _pool_effect(change, size(live.settings))
        yield kind, words + _arrow(change), change, count


def what_goes_and_stays(cluster: LiveCluster, pools: Sequence[str]) -> str:
    group = cluster.settings.get("nodeResourceGroup", "")
    return (
        f"  Goes: every workload in it; every pool ({', '.join(pools)}), also any that the spec "
        f"did not name; and the node resource group {group} with all that is in it: disks of "
        "volumes, load balancers and public IPs.\n"
        "  Stays: the cluster's own resource group, and what lies outside the node resource "
        "group: virtual networks, DNS zones, identities, key vaults, registries, snapshots, disks."
    )


def _pool_effect(change: SettingDifference, now: int) -> tuple[ChangeKind, str, int]:
    if any(map(change.under, immutable_fields.POOL_REIMAGING)):
        return "reimages", f"REIMAGES {nodes(now)}, and their pods restart: ", now
    if change.path == ("count",) and (gone := now - change.wanted) > 0:
        return "scales", f"removes {nodes(gone)}, and their pods restart: ", gone
    if change.path == ("powerState", "code") and change.wanted.lower() == "stopped":
        return "scales", f"STOPS {nodes(now)}, and their pods restart elsewhere: ", now
    if change.path == ("nodeTaints",) and any(
        taint.endswith(":NoExecute") and taint not in change.live for taint in change.wanted
    ):
        return "evicts", "EVICTS the pods that do not tolerate the new taint: ", now
    resizes = change.path[0] in ("count", "enableAutoScaling", "powerState", *BOUNDS)
    return "scales" if resizes else "updates", "", 0


def _arrow(change: SettingDifference) -> str:
    return f"{change.field} {change.live_text} -> {change.wanted_text}"
