"""What the clusters hold: the objects that can be declared, and why the others cannot."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from moorage.base.problems import Json, Problem
from moorage.discovery.skipping import NOT_TAKEN, Scope, reason_to_skip
from moorage.kube.cleaning import portable, without_nulls
from moorage.kube.field_paths import FieldPath, readable, value_at, without
from moorage.kube.objects import Ref, dig, maps_at
from moorage.kube.writers import (
    ControllerField,
    Owner,
    controller_fields,
    count_path,
    owner_of,
    scale_target,
    scaler_of,
    without_controller_fields,
)


@dataclass(frozen=True, slots=True)
class Copy:
    """An object in one cluster."""

    body: Json
    owner: Owner
    controlled: tuple[ControllerField, ...] = ()
    count: FieldPath = ()
    """Where a custom resource has its replica count, as far as it alone tells."""


@dataclass
class Inventory:
    copies: dict[Ref, dict[str, Copy]] = field(default_factory=dict)
    skipped: dict[tuple[Ref, str], list[str]] = field(default_factory=dict)
    """For an object and a reason, the clusters."""
    autoscaled: set[Ref] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)
    """Every namespace that was seen, also outside the scope."""
    count_paths: dict[tuple[str, str], FieldPath] = field(default_factory=dict)
    """For each defined group and kind, where its replica count is. Empty if it does not scale."""
    counts_left: dict[Ref, str] = field(default_factory=dict)
    """The counts that were taken out of custom resources, for their autoscalers."""
    warnings: list[Problem] = field(default_factory=list)

    def add(self, cluster: str, body: Json, scope: Scope, only_named: bool = False) -> None:
        """Take an object or note why not. One that is `only_named` has nothing but metadata."""
        ref = Ref.of(body)
        self.namespaces.add(ref.name if ref.kind == "Namespace" else ref.namespace)
        if not scope.covers(ref):
            return
        # An autoscaler that is skipped, such as KEDA's, owns the count all the same.
        if target := scale_target(body):
            self.autoscaled.add(target)
        if ref.built_in and ref.kind == "CustomResourceDefinition":
            kind = (str(dig(body, "spec", "group")), str(dig(body, "spec", "names", "kind")))
            self.count_paths[kind] = _defined_count(body)
        owner = owner_of(body)
        if (reason := reason_to_skip(ref, body, owner, scope)) or only_named:
            self.skip(ref, reason or NOT_TAKEN, [cluster])
            return
        if scaler_of(body):
            self.autoscaled.add(ref)
        controlled = tuple(controller_fields(body))
        own = portable(without_controller_fields(body) if controlled else body)
        # To a custom resource, null and absent can differ.
        self.copies.setdefault(ref, {})[cluster] = (
            Copy(without_nulls(own), owner, controlled)
            if ref.built_in
            else Copy(own, owner, controlled, count_path(body))
        )

    def leave_counts(self) -> None:
        """Take an autoscaler's count out of custom resources. The planner ignores a built-in's."""
        for ref in self.autoscaled & self.copies.keys():
            for cluster, copy in self.copies[ref].items():
                path = self.count_paths.get((ref.group, ref.kind), copy.count)
                if path and value_at(copy.body, path) is not None:
                    self.counts_left[ref] = readable(copy.body, path)
                    self.copies[ref][cluster] = replace(copy, body=without(copy.body, path))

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
        self.count_paths |= other.count_paths
        self.warnings += other.warnings

    def bodies(self, ref: Ref) -> dict[str, Json]:
        return {cluster: copy.body for cluster, copy in self.copies[ref].items()}

    def owners(self, ref: Ref) -> frozenset[Owner]:
        return frozenset(copy.owner for copy in self.copies[ref].values())

    def controlled(self, ref: Ref) -> list[ControllerField]:
        return [each for copy in self.copies[ref].values() for each in copy.controlled]


def _defined_count(definition: Json) -> FieldPath:
    versions = maps_at(definition, "spec", "versions")
    paths = (dig(each, "subresources", "scale", "specReplicasPath") for each in versions)
    return next((tuple(str(path).lstrip(".").split(".")) for path in paths if path), ())
