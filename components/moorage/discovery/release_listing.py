"""Find the Helm releases of a running cluster, and their objects."""

import re
from dataclasses import replace

from moorage.base.problems import Json, Refused, warning
from moorage.discovery.inventory import Inventory
from moorage.discovery.release_records import RecordedRelease, last_records, recorded_release
from moorage.discovery.skipping import Scope
from moorage.kube import helm
from moorage.kube.objects import BUILT_IN, Ref, dig
from moorage.live.client import ApiError, Client
from moorage.live.workloads.read import kinds_of, list_in, read_kinds


def add_releases(inventory: Inventory, client: Client, scope: Scope) -> None:
    """Reads Helm's records by their label, and no other Secret."""
    if not inventory.marked_by_helm or scope.skips_kind("Secret"):
        return
    try:
        releases = _releases(inventory, client, scope)
        refs = [ref for e in releases for body in e.manifest if (ref := _ref(client, e, body))]
        live = read_kinds(client, kinds_of(refs)).objects
    except ApiError as error:
        if error.status != 403:
            raise
        message = (
            f"{client.name} forbids this identity to read its Helm releases, so none is taken."
        )
        fix = (
            "Grant it `get` and `list` on Secrets in their namespaces, and `list` on their objects."
        )
        inventory.warnings.append(warning("not-taken", client.name, None, message, fix))
        return
    version = re.search(r"\d+\.\d+\.\d+", str(dig(client.fetch("/version"), "gitVersion")))
    for release in releases:
        known = replace(release, kube_version=version[0] if version else "")
        inventory.add_release(client.name, known, live, scope)


def _releases(inventory: Inventory, client: Client, scope: Scope) -> list[RecordedRelease]:
    namespaces = {name for name, _ in inventory.marked_by_helm if scope.takes_namespace(name)}
    outlines = list_in(client, "v1", "Secret", namespaces, True, helm.RECORDS)
    releases = []
    for record in filter(None, (client.read(Ref.of(each)) for each in last_records(outlines))):
        try:
            releases.append(recorded_release(record))
        except Refused as error:
            inventory.warnings += [replace(each, blocks=False) for each in error.problems]
    return releases


def _ref(client: Client, release: RecordedRelease, body: Json) -> Ref | None:
    """In the manifest's API version, unless the cluster has dropped that."""
    ref = Ref.of(body)
    if not client.serves(ref.api_version, ref.kind):
        if ref.kind not in BUILT_IN:
            return None
        ref = Ref.named(ref.kind, ref.namespace, ref.name)
    namespaced = client.namespaced(ref.api_version, ref.kind)
    return replace(ref, namespace=(ref.namespace or release.id[0]) if namespaced else "")
