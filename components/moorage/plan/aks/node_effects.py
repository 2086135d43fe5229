"""What a change does to nodes and pods, as data and in words for the preview."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from moorage.base.problems import Json, Place, counted, printable
from moorage.plan.aks import immutable_fields
from moorage.plan.aks.azure_owned import BOUNDS
from moorage.plan.aks.facts import Described, LiveCluster
from moorage.plan.aks.three_way import SettingDifference

ChangeKind = Literal[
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
    setting: SettingDifference | None = None
    """Show its `field`, `live_text` and `wanted_text`: the raw values can hold a credential."""

    def __str__(self) -> str:
        return printable(f"{aks_label(self.cluster, self.pool)}: {self.text}")


def aks_label(cluster: str, pool: str | None) -> str:
    return f"{cluster}, pool {pool}" if pool else cluster


def size(*pools: Json) -> int:
    return sum(pool.get("count", 0) for pool in pools)


def nodes(count: int) -> str:
    return counted(count, "node")


def of_cluster(change: SettingDifference, live: LiveCluster) -> tuple[ChangeKind, str]:
    """What a change of the cluster's own settings does, with the words for it."""
    if any(map(change.under, immutable_fields.CLUSTER_REIMAGING)):
        count = nodes(size(*live.pool_list))
        return "reimages", f"REIMAGES every pool ({count}), and all pods restart: {_arrow(change)}"
    if change.path == ("kubernetesVersion",):
        return (
            "updates",
            f"upgrades the control plane first, which restarts no pod: {_arrow(change)}",
        )
    return "updates", _arrow(change)


def of_pool(change: SettingDifference, live: Described) -> tuple[ChangeKind, str]:
    """What a change of a pool does, with the words for it."""
    now, arrow = size(live.settings), _arrow(change)
    if any(map(change.under, immutable_fields.POOL_REIMAGING)):
        return "reimages", f"REIMAGES {nodes(now)}, and their pods restart: {arrow}"
    if change.path == ("count",) and (gone := now - change.wanted) > 0:
        return "scales", f"removes {nodes(gone)}, and their pods restart: {arrow}"
    if change.path == ("powerState", "code") and change.wanted.lower() == "stopped":
        return "scales", f"STOPS {nodes(now)}, and their pods restart elsewhere: {arrow}"
    if change.path == ("nodeTaints",) and any(
        taint.endswith(":NoExecute") and taint not in change.live for taint in change.wanted
    ):
        return "evicts", f"EVICTS the pods that do not tolerate the new taint: {arrow}"
    resizes = change.path[0] in ("count", "enableAutoScaling", "powerState", *BOUNDS)
    return "scales" if resizes else "updates", arrow


def what_goes_and_stays(cluster: LiveCluster, pools: Sequence[str]) -> str:
    group = cluster.settings.get("nodeResourceGroup", "")
    return (
        f"  Goes: every workload in it; every pool ({', '.join(pools)}), also any that the spec "
        f"did not name; and the node resource group {group} with all that is in it: disks of "
        "volumes, load balancers and public IPs.\n"
        "  Stays: the cluster's own resource group, and what lies outside the node resource "
        "group: virtual networks, DNS zones, identities, key vaults, registries, snapshots, disks."
    )


def _arrow(change: SettingDifference) -> str:
    return f"{change.field} {change.live_text} -> {change.wanted_text}"
