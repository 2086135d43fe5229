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


def attempt_name(cluster: str) -> str:
    return f"aks/{cluster}/attempt"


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
    attempt: int = 0
    """The number of the last attempt that succeeded."""

    def as_json(self) -> Json:
        return ({"attempt": self.attempt} if self.attempt else {}) | {
            "version": 1,
            "importId": self.import_id,
            "cluster": self.cluster,
            "pools": self.pools,
            "blanks": self.blanks,
        }


@dataclass(frozen=True)
class Attempt:
    """The writes that a run is about to send. Its field names are stored data.

    When an operation fails after Azure accepted it, the engine marks the resource and sends its
    stored body again in the next run. A program cannot read that mark, so it keeps its own.
    """

    number: int = 0
    specs: dict[str, list[Json]] = field(default_factory=dict)
    """By resource, each spec that was tried since the last success, oldest first."""
    reimaging: list[str] = field(default_factory=list)
    """The resources for which one of them would reimage nodes."""


@dataclass(frozen=True)
class AksHistory:
    cluster: LiveCluster | None
    """As Pulumi last saw it; None unless it is managed."""
    pools: dict[str, Described]
    record: AksRecord
    deleted_on_removal: frozenset[str]
    """Resources for which `deletionPolicy: delete` has been applied."""
    attempt: Attempt = field(default_factory=Attempt)

    @property
    def failed(self) -> Attempt:
        """The last attempt if it did not succeed, and otherwise an empty one."""
        return self.attempt if self.attempt.number != self.record.attempt else Attempt()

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
                stored.get("attempt", 0),
            ),
            frozenset(name for name in resources if deletion_mark_name(name) in entries),
            Attempt(**((entry and applied.input_of(attempt_name(cluster))) or {})),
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
