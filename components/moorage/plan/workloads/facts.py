"""What is live: the plan's second input."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from moorage.base.problems import Json
from moorage.kube import helm
from moorage.kube.objects import Ref, labels
from moorage.model.stack import ReleaseKey
from moorage.plan.resource_names import CONTROL_PLANE

BINDING_API = "work.karmada.io/v1alpha2"


@dataclass(frozen=True)
class ClusterFacts:
    objects: Mapping[Ref, Json] = field(default_factory=dict, repr=False)
    unserved: Collection[tuple[str, str]] = ()
    """The API versions and kinds that were asked for, and that the cluster does not have."""
    forbidden: Collection[str] = ()
    """The kinds that only a check needs, and that may not be listed."""

    def of_kind(self, *kinds: str) -> list[Json]:
        return [body for kind in kinds for body in self._by_kind.get(kind, ())]

    def serves(self, ref: Ref) -> bool:
        return (ref.api_version, ref.kind) not in self.unserved

    @cached_property
    def _by_kind(self) -> dict[str, list[Json]]:
        found = defaultdict(list)
        for ref, body in self.objects.items():
            found[ref.kind].append(body)
        return found


@dataclass(frozen=True)
class Answer:
    """What an API server said to a dry run."""

    stored: Json | None = field(default=None, repr=False)
    """The object as it would be stored, after defaults and admission."""
    denial: str | None = None
    """The server's words, if it refuses."""
    immutable: bool = False
    """It refuses the update, and would take the object as a new one."""
    unchecked: str | None = None
    """Why there is no answer."""


@dataclass(frozen=True)
class ReleaseFacts:
    """Helm's records of one release in one cluster."""

    records: Sequence[Json] = field(default=(), repr=False)
    """Their metadata, oldest first."""
    listed: Sequence[Ref] = ()
    """What the last revision's manifest lists. Empty once the release is parked."""
    forbidden: bool = False

    @property
    def revision(self) -> int:
        return max(map(helm.revision_of, self.records), default=0)

    @property
    def is_parked(self) -> bool:
        hidden = all(labels(each)["owner"] == helm.PARKED for each in self.records)
        return hidden and any(helm.revision_of(each) <= 1 for each in self.records)


@dataclass(frozen=True)
class Facts:
    clusters: Mapping[str, ClusterFacts]
    """Those that were read: not the skipped ones, nor those without workloads."""
    plane: ClusterFacts = field(default_factory=ClusterFacts)
    """Empty until there is a control plane."""
    pools: Mapping[str, dict[str, Json]] = field(default_factory=dict)
    """For each AKS cluster, its pools once the run is over."""
    deleted_pools: Mapping[str, list[str]] = field(default_factory=dict)
    answers: Mapping[tuple[str, Ref], Answer] = field(default_factory=dict)
    releases: Mapping[ReleaseKey, ReleaseFacts] = field(default_factory=dict)
    making_nodes: Collection[str] = ()
    """The AKS clusters with node auto-provisioning."""

    def live(self, cluster: str, ref: Ref) -> Json | None:
        facts = self.plane if cluster == CONTROL_PLANE else self.clusters.get(cluster)
        return facts.objects.get(ref) if facts else None


def binding_of(ref: Ref) -> Ref:
    kind = "ResourceBinding" if ref.namespace else "ClusterResourceBinding"
    name = f"{ref.name.replace(':', '.')}-{ref.kind}".lower()
    return Ref.named(kind, ref.namespace, name, BINDING_API)


def shares_in(binding: Json | None) -> dict[str, int]:
    targets = (binding or {}).get("spec", {}).get("clusters") or ()
    return {target["name"]: target.get("replicas", 0) for target in targets}
