"""Turn each Helm release into one workload, with its objects as they run and its values."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from moorage.base.problems import Json, Problem, warning
from moorage.discovery.entries import Found
from moorage.discovery.folding import Folded
from moorage.discovery.grouping import file_order
from moorage.discovery.inventory import Inventory
from moorage.discovery.release_records import RecordedRelease
from moorage.discovery.rendered_files import is_unset, rendered_documents
from moorage.kube import helm
from moorage.kube.comparing import Difference, between_live, differences, listed
from moorage.kube.objects import Ref, system_namespace
from moorage.kube.patching import same
from moorage.kube.retention import retained
from moorage.kube.writers import Owner, Tool
from moorage.load.render_inputs import discovered_digest, values_digest
from moorage.model.cluster_differences import is_differences
from moorage.model.rendered import Locked, Rendering
from moorage.model.workload_config import Mode


@dataclass(frozen=True)
class FoundRelease(Found):
    """A new workload that is a Helm release."""

    id: helm.ReleaseId
    by_cluster: Mapping[str, RecordedRelease]
    documents: list[Json] = field(repr=False)
    keep: dict[str, list[str]]
    stays_managed: list[str]

    @property
    def mode(self) -> Mode:
        at_rest = all(each.status == "deployed" for each in self.by_cluster.values())
        return "managed" if at_rest and not self.owners else "observed"

    @property
    def writers(self) -> list[str]:
        return [*map(str, self.owners or [Owner(Tool.HELM, self.id[1])]), *self.controllers]

    @property
    def differing(self) -> list[str]:
        return [each["metadata"]["name"] for each in self.documents if is_differences(each)]

    def values(self) -> dict[str | None, Json]:
        """Those that all clusters share, under None, and those that a cluster has besides."""
        shared = _shared([each.values for each in self.by_cluster.values()])
        own = {name: _beyond(each.values, shared) for name, each in self.by_cluster.items()}
        return {None: shared, **{name: each for name, each in own.items() if each}}

    def release_entry(self, manifests: str, value_files: Mapping[str | None, str]) -> Json:
        first, *_ = copies = list(self.by_cluster.values())
        secret = first.secret_values * all(e.secret_values == first.secret_values for e in copies)
        oldest = min((each.kube_version for each in copies), key=_numbers)
        block = {"release": self.id[1], "version": first.version, "values": value_files[None]}
        overrides = {
            name: _given(
                version=each.version != first.version and each.version,
                values=value_files.get(name),
                secretValues=not secret and each.secret_values,
            )
            for name, each in self.by_cluster.items()
        }
        return _given(
            namespace=self.id[0],
            **self.entry(manifests, self.mode),
            staysManaged=self.stays_managed,
            helm=_given(**block, secretValues=secret, kubeVersion=oldest, keep=self.keep),
            overrides=_given(**overrides),
        )

    def locked(self) -> Locked:
        return Locked(
            clusters={
                name: Rendering(
                    inputs=discovered_digest(each.version, each.values),
                    chart=each.chart,
                    version=each.version,
                    values=values_digest(each.values),
                    crds=each.crds,
                )
                for name, each in self.by_cluster.items()
            }
        )


def new_releases(inventory: Inventory, declared: Collection[Ref]) -> Iterator[FoundRelease]:
    """The releases of which the stack has no object yet."""
    taken = set(declared)
    for release, by_cluster in sorted(inventory.releases.items()):
        listed_in = {ref for each in by_cluster.values() for ref in each.objects}
        refs = sorted(listed_in & inventory.copies.keys(), key=file_order)
        if refs and taken.isdisjoint(refs):
            taken.update(refs)
            yield _found(inventory, release, by_cluster, refs)


def warnings_about_release(inventory: Inventory, found: FoundRelease) -> Iterator[Problem]:
    name = "/".join(found.id)
    for cluster, release in found.by_cluster.items():
        if release.status != "deployed":
            message = (
                f"Revision {release.revision} of the release {name} is {release.status} in "
                f"{cluster}, so it stays observed."
            )
            fix = "Let Helm finish or roll back, remove the entry, and discover it again."
            yield warning("release-busy", name, None, message, fix)
        for ref, manifest in release.objects.items():
            if changes := _from_manifest(inventory, release, cluster, ref):
                said = listed(between_live(changes), "in the manifest")
                message = f"{ref} in {cluster} is not what the release {name} says: {said}."
                fix = "The files have it as it runs. Bring the values into line before `vendor`."
                only_more = all(is_unset(each, manifest) for each in changes)
                fix = "That stays, by `helm.keep`." if only_more else fix
                yield warning("release-differs", str(ref), None, message, fix)
    if left := sorted({path for each in found.by_cluster.values() for path in each.secret_values}):
        message = f"These values of the release {name} are left out: {', '.join(left)}."
        fix = "Its Secrets stay as they are, and `vendor` needs none of these."
        yield warning("credential-left-out", name, None, message, fix)


def _found(
    inventory: Inventory,
    release: helm.ReleaseId,
    by_cluster: Mapping[str, RecordedRelease],
    refs: list[Ref],
) -> FoundRelease:
    keep: dict[str, list[str]] = {}
    for ref in refs:
        having = [name for name, each in by_cluster.items() if ref in each.objects]
        if others := [name for name in inventory.copies[ref] if name not in having]:
            inventory.drop(ref, "A Helm release has it in other clusters, and not here", others)
        unset = (
            change.field
            for name in having
            for change in _from_manifest(inventory, by_cluster[name], name, ref)
            if is_unset(change, by_cluster[name].objects[ref])
        )
        keep[ref.short] = sorted({*keep.get(ref.short, ()), *unset})
    erased = {
        (ref, each.writer)
        for ref in refs
        for copy in inventory.copies[ref].values()
        for each in copy.controlled
        if not retained(copy.body, each.path)
    }
    unfederated = {ref for ref, _ in erased} | {r for r in refs if system_namespace(r.namespace)}
    clusters = list(by_cluster)
    return FoundRelease(
        group=refs,
        folded=Folded({}, {"clusters": clusters}, {}),
        owners=sorted({one for each in by_cluster.values() for one in each.drivers}, key=str),
        controllers=sorted({writer for _, writer in erased}),
        id=release,
        by_cluster=by_cluster,
        documents=rendered_documents({ref: inventory.bodies(ref) for ref in refs}, clusters),
        keep=_given(**keep),
        stays_managed=sorted({ref.short for ref in unfederated}),
    )


def _from_manifest(
    inventory: Inventory, release: RecordedRelease, cluster: str, ref: Ref
) -> list[Difference]:
    if not (copy := inventory.copies.get(ref, {}).get(cluster)):
        return []
    found = differences(helm.marked(release.objects[ref], release.id), copy.body)
    scaled = ref in inventory.autoscaled
    return [each for each in found if not (scaled and each.path == ("spec", "replicas"))]


def _shared(values: list[Json]) -> Json:
    shared = {}
    for key, value in values[0].items():
        found = [each[key] for each in values if key in each]
        if len(found) == len(values) and all(same(value, each) for each in found):
            shared[key] = value
        elif len(found) == len(values) and all(isinstance(each, dict) for each in found):
            shared |= _given(**{key: _shared(found)})
    return shared


def _beyond(values: Json, shared: Json) -> Json:
    return {
        key: _beyond(value, shared[key]) if key in shared else value
        for key, value in values.items()
        if not (key in shared and same(value, shared[key]))
    }


def _given(**entries: Any) -> Json:
    return {key: value for key, value in entries.items() if value}


def _numbers(version: str) -> list[int]:
    """A version that is not known sorts last."""
    return [int(part) for part in version.split(".")] if version else [2**31]
