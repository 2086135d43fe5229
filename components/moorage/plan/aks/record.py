"""The names of a cluster's resources, and what the last run left under them.

Both the names and the record's keys are stored in users' state, and must not change.
"""

from dataclasses import dataclass, field

from moorage.base.problems import Json
from moorage.base.stack_state import StackState
from moorage.plan.aks.facts import Described, LiveCluster, describe_cluster, describe_pool

CLUSTER_TYPE = "azure-native:containerservice:ManagedCluster"
POOL_TYPE = "azure-native:containerservice:AgentPool"


def cluster_name(cluster: str) -> str:
    return f"aks/{cluster}/cluster"


def pool_name(cluster: str, pool: str) -> str:
    return f"aks/{cluster}/pools/{pool}"


def record_name(cluster: str) -> str:
    return f"aks/{cluster}/applied-spec"


def deletion_mark_name(resource: str) -> str:
    return f"{resource}/deleted-on-removal"


@dataclass(frozen=True)
class AksRecord:
    """The spec as last applied. A resource's own state will not do: a refresh overwrites it."""

    cluster: Json | None = None
    pools: dict[str, Json] = field(default_factory=dict)
    import_id: str | None = None
    """Byte for byte as it was imported: under another spelling Pulumi imports again."""
    blanks: dict[str, list[str]] = field(default_factory=dict)
    """By resource, the properties that its last request sent as empty."""

    def as_json(self) -> Json:
        return {
            "version": 1,
            "importId": self.import_id,
            "cluster": self.cluster,
            "pools": self.pools,
            "blanks": self.blanks,
        }


@dataclass(frozen=True)
class AksHistory:
    cluster: LiveCluster | None
    """As Pulumi last saw it; None unless it is managed."""
    pools: dict[str, Described]
    record: AksRecord
    deleted_on_removal: frozenset[str]
    """Resources for which `deletionPolicy: delete` has been applied."""

    @classmethod
    def of(cls, cluster: str, applied: StackState) -> "AksHistory":
        entries, prefix = applied.entries, pool_name(cluster, "")
        entry, stash = entries.get(cluster_name(cluster)), entries.get(record_name(cluster))
        pools = {
            name.removeprefix(prefix): describe_pool(each.outputs)
            for name, each in entries.items()
            if each.type == POOL_TYPE and name.startswith(prefix)
        }
        stored = stash.outputs["input"] if entry and stash else {}
        resources = (cluster_name(cluster), *(prefix + pool for pool in pools))
        return cls(
            describe_cluster(entry.outputs) if entry else None,
            pools,
            AksRecord(
                stored.get("cluster"),
                stored.get("pools", {}),
                stored.get("importId"),
                stored.get("blanks", {}),
            ),
            frozenset(name for name in resources if deletion_mark_name(name) in entries),
        )


def managed_clusters(applied: StackState, owner: str) -> list[str]:
    """Those below a component of the type `owner`."""
    return sorted(
        cluster
        for name, entry in applied.entries.items()
        if entry.type == CLUSTER_TYPE
        and f"{owner}$" in entry.urn
        and name == cluster_name(cluster := name.removeprefix("aks/").removesuffix("/cluster"))
    )
