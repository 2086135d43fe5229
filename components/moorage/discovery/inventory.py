"""What the clusters hold: the objects that can be declared, and why the others cannot."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from moorage.base.problems import Json
from moorage.discovery.skipping import Scope, reason_to_skip
from moorage.kube.cleaning import portable, without_nulls
from moorage.kube.objects import Ref
from moorage.kube.writers import Owner, owner_of, scale_target


@dataclass(frozen=True, slots=True)
class Copy:
    """An object in one cluster."""

    body: Json
    owner: Owner


@dataclass
class Inventory:
    copies: dict[Ref, dict[str, Copy]] = field(default_factory=dict)
    skipped: dict[tuple[Ref, str], list[str]] = field(default_factory=dict)
    """For an object and a reason, the clusters."""
    autoscaled: set[Ref] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)
    """Every namespace that was seen, also outside the scope."""

    def add(self, cluster: str, body: Json, scope: Scope) -> None:
        ref = Ref.of(body)
        self.namespaces.add(ref.name if ref.kind == "Namespace" else ref.namespace)
        if not scope.covers(ref):
            return
        # An autoscaler that is skipped, such as KEDA's, owns the count all the same.
        if target := scale_target(body):
            self.autoscaled.add(target)
        owner = owner_of(body)
        if reason := reason_to_skip(ref, body, owner, scope):
            self.skip(ref, reason, [cluster])
        else:
            copy = Copy(without_nulls(portable(body)), owner)
            self.copies.setdefault(ref, {})[cluster] = copy

    def skip(self, ref: Ref, reason: str, clusters: Iterable[str]) -> None:
        listed = self.skipped.setdefault((ref, reason), [])
        listed += [name for name in clusters if name not in listed]

    def drop(self, ref: Ref, reason: str, clusters: Iterable[str] | None = None) -> None:
        """Skip an object after all, by default in every cluster."""
        names = list(self.copies[ref] if clusters is None else clusters)
        self.skip(ref, reason, names)
        for name in names:
            del self.copies[ref][name]
        if not self.copies[ref]:
            del self.copies[ref]

    def include(self, other: "Inventory") -> None:
        for ref, copies in other.copies.items():
            self.copies.setdefault(ref, {}).update(copies)
        for (ref, reason), clusters in other.skipped.items():
            self.skip(ref, reason, clusters)
        self.autoscaled |= other.autoscaled
        self.namespaces |= other.namespaces

    def bodies(self, ref: Ref) -> dict[str, Json]:
        return {cluster: copy.body for cluster, copy in self.copies[ref].items()}

    def owners(self, ref: Ref) -> frozenset[Owner]:
        return frozenset(copy.owner for copy in self.copies[ref].values())
