"""Take stock of a running cluster, with one list for each kind."""

from collections.abc import Callable
from dataclasses import replace

from moorage.base.problems import CannotRun, Json, Problem, warning
from moorage.discovery.inventory import Inventory
from moorage.discovery.release_listing import add_releases
from moorage.discovery.served_kinds import ServedKind, served_kinds
from moorage.discovery.skipping import Scope, is_custom
from moorage.kube.objects import BUILT_IN, Ref, maps_at
from moorage.kube.writers import Tool, owner_of
from moorage.live.client import ApiError, Client

_CRD = "CustomResourceDefinition"
# Even a Secret's metadata can hold its values, in kubectl's last-applied annotation.
# Events are a log.
_NEVER_LISTED = ("Secret", "Event", "Event.events.k8s.io")
_NEVER_TAKEN = ("Secret", "Namespace", "StorageClass")


def from_cluster(client: Client, scope: Scope, progress: Callable[[str], None]) -> Inventory:
    """List the kinds that can be declared in full, and all others by their metadata."""
    client.require_kubernetes()
    listing = _Listing(client, scope, progress)
    served, listing.unlisted = served_kinds(client)
    rest = {(each.group, each.kind): each for each in served}
    for kind, version in BUILT_IN.items():
        if kind in _NEVER_TAKEN or not client.serves(version, kind):
            continue
        own = ServedKind(version, kind, client.namespaced(version, kind))
        rest.pop((own.group, kind), None)
        found = listing.take(own)
        for spec in (each["spec"] for each in found) if kind == _CRD else ():
            key = (spec["group"], spec["names"]["kind"])
            if key in rest and is_custom(*key):
                listing.take(_as_stored(rest.pop(key), spec))
    listing.refuse_forbidden()
    for each in rest.values():
        if str(each) not in _NEVER_LISTED:
            listing.name(each)
    add_releases(listing.inventory, client, scope)
    if listing.unlisted:
        message = (
            f"{client.name} did not list {', '.join(sorted(listing.unlisted))}, so the report "
            "cannot name those objects. None of them would be taken."
        )
        fix = "To see them, grant this identity `list` on them, or repair the server behind them."
        listing.inventory.warnings.append(warning("not-taken", client.name, None, message, fix))
    return listing.inventory


def _as_stored(kind: ServedKind, definition: Json) -> ServedKind:
    """Choose the version that needs no conversion, if that is served."""
    versions = maps_at(definition, "versions")
    stored = next((each["name"] for each in versions if each["served"] and each["storage"]), None)
    return replace(kind, api_version=f"{kind.group}/{stored}") if stored else kind


class _Listing:
    def __init__(self, client: Client, scope: Scope, progress: Callable[[str], None]) -> None:
        self.client, self.scope, self.progress = client, scope, progress
        self.inventory = Inventory()
        self.forbidden: list[str] = []
        self.unlisted: list[str] = []

    def take(self, kind: ServedKind) -> list[Json]:
        try:
            found = self._pods(kind) if str(kind) == "Pod" else self._objects(kind)
        except ApiError as error:
            if error.status != 403:
                raise
            self.forbidden.append(kind.kind)
            return []
        for body in found:
            self.inventory.add(self.client.name, body, self.scope)
        if found:
            self.progress(f"{self.client.name}: {len(found):,} {kind.kind}")
        return found

    def name(self, kind: ServedKind) -> None:
        try:
            for body in self._objects(kind, metadata_only=True):
                self.inventory.add(self.client.name, body, self.scope, only_named=True)
        except ApiError as error:
            if error.status == 401:
                raise
            self.unlisted.append(str(kind))

    def refuse_forbidden(self) -> None:
        if not (kinds := self.forbidden):
            return
        name = self.client.name
        message = f"{name} forbids this identity to list {', '.join(kinds)} (403)."
        flags = " ".join(f"--skip {kind}" for kind in kinds)
        way_out = "Grant it `list` on them" + (
            "" if self.scope.namespaces else ", name namespaces with -n"
        )
        fix = f"{way_out}." if "Deployment" in kinds else f"{way_out}, or do without: {flags}."
        raise CannotRun(Problem("forbidden", name, None, message, fix))

    def _pods(self, kind: ServedKind) -> list[Json]:
        """Pods outweigh all else, and only a bare one needs more than its metadata."""
        outlines = self._objects(kind, metadata_only=True)
        bare = any(
            owner_of(pod).tool is not Tool.OPERATOR
            and not self.scope.is_system(Ref.of(pod).namespace)
            for pod in outlines
        )
        return self._objects(kind) if bare else outlines

    def _objects(self, kind: ServedKind, metadata_only: bool = False) -> list[Json]:
        if self.scope.skips_kind(kind.kind):
            return []
        namespaces = self.scope.namespaces if kind.namespaced else ()
        return [
            body
            for namespace in namespaces or (None,)
            for body in self.client.list(
                kind.api_version, kind.kind, namespace, metadata_only=metadata_only
            )
        ]
