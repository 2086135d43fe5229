"""What the clusters hold: the objects that can be declared, and why the others cannot."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from moorage.base.problems import Json, Problem
from moorage.discovery.release_records import RecordedRelease
from moorage.discovery.skipping import NOT_TAKEN, Scope, reason_to_skip, reason_to_skip_in_release
from moorage.kube import helm
from moorage.kube.cleaning import portable, without_nulls
from moorage.kube.field_paths import FieldPath, readable, value_at, without
from moorage.kube.objects import Ref, defined_kind, dig, maps_at
from moorage.kube.writers import (
    ControllerField,
    Owner,
    controller_fields,
    count_path,
    owner_of,
    release_driver,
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
    marked_by_helm: set[helm.ReleaseId] = field(default_factory=set)
    releases: dict[helm.ReleaseId, dict[str, RecordedRelease]] = field(default_factory=dict)

    def add(self, cluster: str, body: Json, scope: Scope, only_named: bool = False) -> None:
        """Take an object or note why not. One that is `only_named` has nothing but metadata."""
        ref = Ref.of(body)
        self.namespaces.add(ref.name if ref.kind == "Namespace" else ref.namespace)
        if not scope.covers(ref):
            return
        self.marked_by_helm.update(filter(None, [helm.release_of(body)]))
        # An autoscaler that is skipped, such as KEDA's, owns the count all the same.
        if target := scale_target(body):
            self.autoscaled.add(target)
        if kind := defined_kind(body):
            self.count_paths[kind] = _defined_count(body)
        owner = owner_of(body)
        if (reason := reason_to_skip(ref, body, owner, scope)) or only_named:
            self.skip(ref, reason or NOT_TAKEN, [cluster])
            return
        self._take(cluster, body, owner)

    def add_release(
        self, cluster: str, release: RecordedRelease, live: Mapping[Ref, Json], scope: Scope
    ) -> None:
        """Take the objects that a release lists, among `live`, and skip its hooks."""

        def among(known: Mapping[Ref, object], listed: Ref) -> Ref | None:
            namespaces = (listed.namespace or release.id[0], "")
            return next(
                (r for n in namespaces if (r := replace(listed, namespace=n)) in known), None
            )

        objects, drivers = {}, set()
        for listed in release.manifest:
            if (ref := among(live, Ref.of(listed))) is None:
                gone = replace(Ref.of(listed), namespace=Ref.of(listed).namespace or release.id[0])
                self.skip(gone, "A Helm release lists it, and it is not there", [cluster])
            elif reason := reason_to_skip_in_release(ref, live[ref], scope):
                self.skip(ref, reason, [cluster])
            else:
                self._take(cluster, live[ref], owner_of(live[ref]))
                drivers.add(release_driver(live[ref]))
                objects[ref] = listed | {
                    "metadata": listed["metadata"] | {"namespace": ref.namespace}
                }
        for ref in filter(None, (among(self.copies, hook) for hook in release.hooks)):
            if cluster in self.copies.get(ref, ()) and ref not in objects:
                self.drop(ref, "It is a hook of a Helm release", [cluster])
        for key in [key for key in self.skipped if key[0] in objects]:
            self.skipped[key] = [name for name in self.skipped[key] if name != cluster]
            if not self.skipped[key]:
                del self.skipped[key]
        found = replace(release, objects=objects, drivers=frozenset(filter(None, drivers)))
        self.releases.setdefault(release.id, {})[cluster] = found

    def _take(self, cluster: str, body: Json, owner: Owner) -> None:
        ref = Ref.of(body)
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
        for release, by_cluster in other.releases.items():
            self.releases.setdefault(release, {}).update(by_cluster)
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
