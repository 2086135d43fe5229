"""Take stock of a cluster from saved files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from moorage.base.document import Document, read_documents
from moorage.base.problems import Place, Problem, Refused, in_file, refuse_if_any
from moorage.discovery.inventory import Inventory
from moorage.discovery.release_records import last_records, recorded_release
from moorage.discovery.skipping import Scope
from moorage.kube.comparing import differences
from moorage.kube.objects import Ref, cluster_scoped, defined_kind, dig
from moorage.load.manifests import read_objects


def from_dumps(cluster: str, paths: Sequence[Path], scope: Scope) -> Inventory:
    documents: list[Document] = []
    for path in paths:
        found = read_objects(path, str(path))
        if not found and not _says_it_is_empty(path):
            fix = "Save the cluster again: the command that wrote this may have failed."
            raise Refused(in_file("no-objects", Place(str(path)), "There is no object here.", fix))
        documents += found
    inventory = Inventory()
    first: dict[Ref, Document] = {}
    problems = []
    for document in _in_their_namespaces(documents, scope):
        ref = Ref.of(document.data)
        other = first.setdefault(ref, document)
        if other is document:
            inventory.add(cluster, document.data, scope)
        elif ref in inventory.copies and differences(other.data, document.data):
            message = f"{ref} is also at {other.at()}, with other content."
            fix = f"Keep the one that runs in {cluster}, and give each cluster its own name."
            problems.append(Problem("duplicate-object", str(ref), document.at(), message, fix))
    refuse_if_any(problems)
    bodies = {ref: each.data for ref, each in first.items()}
    secrets = (e for ref, e in bodies.items() if ref.typed == "Secret" and not scope.skips(ref))
    for record in last_records(secrets):
        if scope.takes_namespace(Ref.of(record).namespace):
            try:
                inventory.add_release(cluster, recorded_release(record), bodies, scope)
            except Refused as error:
                inventory.warnings += [replace(each, blocks=False) for each in error.problems]
    return inventory


def _says_it_is_empty(path: Path) -> bool:
    """kubectl saves an empty list for an empty namespace, and nothing when it fails."""
    return path.is_file() and bool(read_documents(path, str(path)))


def _in_their_namespaces(documents: list[Document], scope: Scope) -> list[Document]:
    """Manifests often name no namespace, and are then applied with `kubectl -n`."""
    named = any(each.data["metadata"].get("namespace") for each in documents)
    default = scope.namespaces[0] if len(scope.namespaces) == 1 and not named else "default"
    scopes = {
        kind: dig(each.data, "spec", "scope")
        for each in documents
        if (kind := defined_kind(each.data))
    }
    placed = []
    for document in documents:
        ref, meta = Ref.of(document.data), document.data["metadata"]
        if known := scopes.get((ref.group, ref.kind)):
            whole_cluster = known == "Cluster"
        elif ref.built_in:
            whole_cluster = cluster_scoped(ref.kind)
        else:
            stored = any(meta.get(key) for key in ("uid", "resourceVersion", "creationTimestamp"))
            # A server always fills in the namespace of a kind that has one.
            whole_cluster = not ref.namespace and (cluster_scoped(ref.kind) or stored)
        namespace = "" if whole_cluster else ref.namespace or default
        body = {**document.data, "metadata": {**meta, "namespace": namespace}}
        placed.append(document if namespace == ref.namespace else replace(document, data=body))
    return placed
