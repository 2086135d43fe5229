"""What a change does to nodes and pods, as data and in words for the preview."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from moorage.base.problems import Json, Place, counted, printable
from moorage.kube.objects import dig, maps_at
from moorage.plan.aks import field_classes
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
    drained: int = 0
    """The nodes whose pods have to leave."""
    is_known: bool = True
    pods: int | None = None
    """The most pods that those nodes have. None if they were not counted."""

    def __str__(self) -> str:
        return printable(f"{aks_label(self.cluster, self.pool)}: {self.in_words}")

    @property
    def in_words(self) -> str:
        pods = "" if self.pods is None else f" (up to {counted(self.pods, 'pod')})"
        return self.text + pods


def aks_label(cluster: str, pool: str | None) -> str:
    return f"{cluster}, pool {pool}" if pool else cluster


class NodeEffect(NamedTuple):
    kind: ChangeKind
    text: str
    drained: int = 0
    is_known: bool = True


def machines(pool: Json) -> Counter[str]:
    """How many nodes of each size a pool has. One of the type VirtualMachines can have several."""
    found = Counter[str]()
    for each in maps_at(pool, "virtualMachinesProfile", "scale", "manual"):
        found[each.get("size", "").lower()] += each.get("count", 0)
    return found or Counter({pool.get("vmSize", "").lower(): pool.get("count", 0)})


def size(*pools: Json) -> int:
    return sum(machines(pool).total() for pool in pools)


def nodes(count: int) -> str:
    return counted(count, "node")


def of_cluster(change: SettingDifference, live: LiveCluster) -> NodeEffect:
    """What a change of the cluster's own settings does, with the words for it."""
    arrow, count = _arrow(change), size(*live.pool_list)
    if any(map(change.under, field_classes.CLUSTER_REIMAGING)) and _reimages(change, live):
        text = f"REIMAGES every pool ({nodes(count)}), and all pods restart: {arrow}"
        return NodeEffect("reimages", text, count)
    if change.path == ("kubernetesVersion",):
        text = f"upgrades the control plane first, which restarts no pod: {arrow}"
        return NodeEffect("updates", text)
    return _update(change, any(map(change.under, field_classes.CLUSTER_HARMLESS)))


def of_pool(change: SettingDifference, live: Described, after: Json) -> NodeEffect:
    """What a change of a pool does, with the words for it. `after` has all of this run's edits."""
    now, arrow, key = size(live.settings), _arrow(change), change.path[0]
    if any(map(change.under, field_classes.POOL_REIMAGING)):
        return NodeEffect(
            "reimages", f"REIMAGES {nodes(now)}, and their pods restart: {arrow}", now
        )
    if gone := _removed_nodes(change, live.settings, after):
        return NodeEffect("scales", f"removes {nodes(gone)}, and their pods restart: {arrow}", gone)
    if key == "powerState" and change.wanted.lower() == "stopped":
        text = f"STOPS {nodes(now)}, and their pods restart elsewhere: {arrow}"
        return NodeEffect("scales", text, now)
    if key == "nodeTaints" and any(
        taint.endswith(":NoExecute") and taint not in change.live for taint in change.wanted
    ):
        return NodeEffect("evicts", f"EVICTS the pods that do not tolerate the new taint: {arrow}")
    if key != "nodeTaints" and any(
        map(change.under, (*field_classes.POOL_DRAINING, ("minCount",)))
    ):
        return NodeEffect("scales", arrow)
    # A DaemonSet leaves the nodes that lose a label which it selects.
    loses_label = key == "nodeLabels" and change.live is not None
    is_listed = key == "nodeTaints" or any(map(change.under, field_classes.POOL_HARMLESS))
    return _update(change, is_listed and not loses_label)


def _reimages(change: SettingDifference, live: LiveCluster) -> bool:
    if change.path[-1] == "nodeOSUpgradeChannel":
        return "unmanaged" in (str(change.live).lower(), str(change.wanted).lower())
    # The nodes get a new identity only when the cluster leaves its service principal.
    has_identity = str(dig(live.settings, "identity", "type")).lower() != "none"
    return not (change.under(("identity",)) and has_identity)


def _removed_nodes(change: SettingDifference, before: Json, after: Json) -> int:
    key = change.path[0]
    if key in ("count", "virtualMachinesProfile"):
        return (machines(before) - machines(after)).total()
    # Turning the autoscaler on sets its bounds too, so the nodes are counted at `maxCount`.
    is_bound = key == "maxCount" or (
        key == "enableAutoScaling" and before.get("maxCount") == after.get("maxCount")
    )
    most = after.get("maxCount") if is_bound and after.get("enableAutoScaling") else None
    return 0 if most is None else max(size(before) - int(most), 0)


def _update(change: SettingDifference, is_harmless: bool) -> NodeEffect:
    if is_harmless:
        return NodeEffect("updates", _arrow(change))
    text = f"what this does to nodes and pods is not known: {_arrow(change)}"
    return NodeEffect("updates", text, is_known=False)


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
