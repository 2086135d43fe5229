"""What is live: the plan's second input."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from moorage.base.problems import Json
from moorage.kube.objects import Ref

BINDING_API = "work.karmada.io/v1alpha2"


@dataclass
class ClusterFacts:
    objects: dict[Ref, Json] = field(default_factory=dict, repr=False)
    unserved: set[tuple[str, str]] = field(default_factory=set)
    """The API versions and kinds that were asked for, and that the cluster does not have."""
    forbidden: set[str] = field(default_factory=set)
    """The kinds that only a check needs, and that may not be listed."""
    _kinds: dict[str, dict[Ref, Json]] = field(default_factory=lambda: defaultdict(dict))

    def add(self, bodies: Iterable[Json]) -> None:
        for body in bodies:
            ref = Ref.of(body)
            self.objects[ref] = self._kinds[ref.kind][ref] = body

    def of_kind(self, *kinds: str) -> list[Json]:
        return [body for kind in kinds for body in self._kinds[kind].values()]

    def serves(self, ref: Ref) -> bool:
        return (ref.api_version, ref.kind) not in self.unserved


@dataclass
class Facts:
    clusters: dict[str, ClusterFacts]
    """Those that were read: not the skipped ones, nor those without workloads."""
    plane: ClusterFacts = field(default_factory=ClusterFacts)
    """Empty until there is a control plane."""
    pools: dict[str, dict[str, Json]] = field(default_factory=dict)
    """For each AKS cluster, its pools once the run is over."""
    deleted_pools: dict[str, list[str]] = field(default_factory=dict)

    def live(self, cluster: str, ref: Ref) -> Json | None:
        facts = self.clusters.get(cluster) if cluster else self.plane
        return facts.objects.get(ref) if facts else None


def binding_of(ref: Ref) -> Ref:
    kind = "ResourceBinding" if ref.namespace else "ClusterResourceBinding"
    name = f"{ref.name.replace(':', '.')}-{ref.kind}".lower()
    return Ref.named(kind, ref.namespace, name, BINDING_API)


def shares_in(binding: Json | None) -> dict[str, int]:
    targets = (binding or {}).get("spec", {}).get("clusters") or ()
    return {target["name"]: target.get("replicas", 0) for target in targets}
