"""Take stock of a running cluster, with one list for each kind."""

from collections.abc import Callable, Iterator

from moorage.base.problems import CannotRun, Json, Problem
from moorage.discovery.inventory import Inventory
from moorage.discovery.skipping import Scope, is_custom
from moorage.kube.objects import BUILT_IN, Ref, maps_at
from moorage.kube.writers import Tool, owner_of
from moorage.live.client import ApiError, Client

_CRD = "CustomResourceDefinition"
# Even a Secret's metadata can hold its values, in kubectl's last-applied annotation.
_NEVER_LISTED = ("Secret", "Namespace", "StorageClass")
# People make these too, so the report names them as skipped.
_ONLY_NAMED = {
    "ReplicaSet": "apps/v1",
    **dict.fromkeys(("ReplicationController", "ResourceQuota", "LimitRange"), "v1"),
}


def from_cluster(client: Client, scope: Scope, progress: Callable[[str], None]) -> Inventory:
    listing = _Listing(client, scope)
    inventory = Inventory()
    for kind, found in listing.by_kind():
        for body in found:
            inventory.add(client.name, body, scope)
        if found:
            progress(f"{client.name}: {len(found):,} {kind}")
    if kinds := listing.forbidden:
        message = f"{client.name} forbids this identity to list {', '.join(kinds)} (403)."
        flags = " ".join(f"--skip {kind}" for kind in kinds)
        way_out = "Grant it `list` on them" + (
            "" if scope.namespaces else ", name namespaces with -n"
        )
        fix = f"{way_out}." if "Deployment" in kinds else f"{way_out}, or do without: {flags}."
        raise CannotRun(Problem("forbidden", client.name, None, message, fix))
    return inventory


class _Listing:
    def __init__(self, client: Client, scope: Scope) -> None:
        self.client = client
        self.scope = scope
        self.forbidden: list[str] = []

    def by_kind(self) -> Iterator[tuple[str, list[Json]]]:
        self.client.require_kubernetes()
        for kind, version in BUILT_IN.items():
            if kind not in (*_NEVER_LISTED, "Pod", _CRD):
                yield kind, self.objects(version, kind)
        yield "Pod", self.pods()
        for kind, version in _ONLY_NAMED.items():
            yield kind, self.objects(version, kind, metadata_only=True)
        definitions = self.objects(BUILT_IN[_CRD], _CRD)
        yield _CRD, definitions
        for definition in definitions:
            group, kind = definition["spec"]["group"], definition["spec"]["names"]["kind"]
            served = [each for each in maps_at(definition, "spec", "versions") if each["served"]]
            if served and is_custom(group, kind):
                stored = next((each for each in served if each["storage"]), served[0])
                yield kind, self.objects(f"{group}/{stored['name']}", kind)

    def pods(self) -> list[Json]:
        """Pods outweigh all else, and only a bare one needs more than its metadata."""
        outlines = self.objects("v1", "Pod", metadata_only=True)
        bare = any(
            owner_of(pod).tool is not Tool.OPERATOR
            and not self.scope.is_system(Ref.of(pod).namespace)
            for pod in outlines
        )
        if bare:
            return self.objects("v1", "Pod")
        return outlines

    def objects(self, version: str, kind: str, metadata_only: bool = False) -> list[Json]:
        if self.scope.skips_kind(kind):
            return []
        if not self.client.serves(version, kind):
            return []
        namespaces = self.scope.namespaces if self.client.namespaced(version, kind) else ()
        found: list[Json] = []
        try:
            for namespace in namespaces or (None,):
                found += self.client.list(version, kind, namespace, metadata_only=metadata_only)
        except ApiError as error:
            if error.status != 403:
                raise
            self.forbidden.append(kind)
        return found
