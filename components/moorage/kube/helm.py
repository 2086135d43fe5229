"""How Helm stores a release, and how it marks the release's objects."""

import base64
import gzip
import json
import zlib
from collections.abc import Iterable, Iterator

from moorage.base.document import Document, parse_documents
from moorage.base.problems import Json, Problem, Refused, fingerprint
from moorage.kube.objects import Ref, annotations, built_in_kind, dig, labels, with_metadata

RECORD_TYPE = "helm.sh/release.v1"
ACTIVE, PARKED = "helm", "moorage"
"""The values of a record's `owner` label. Helm sees only the first."""
RECORDS = f"owner in ({ACTIVE},{PARKED})"
_NAME, _NAMESPACE = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"

ReleaseId = tuple[str, str]
"""A namespace and a name."""


def record_ref(release: ReleaseId, revision: int) -> Ref:
    return Ref.named("Secret", release[0], f"sh.helm.release.v1.{release[1]}.v{revision}")


def revision_of(record: Json) -> int:
    """0 for what only holds a record's name."""
    number = labels(record).get("version", "")
    return int(number) if number.isdecimal() else 0


def histories(secrets: Iterable[Json]) -> dict[ReleaseId, list[Json]]:
    """Group the records among these Secrets by release, oldest first. Metadata is enough."""
    found: dict[ReleaseId, list[Json]] = {}
    for each in sorted(secrets, key=revision_of):
        ref, own = Ref.of(each), labels(each)
        release = (ref.namespace, own.get("name", ""))
        if own.get("owner") in (ACTIVE, PARKED) and ref == record_ref(
            release, revision_of(each) or 1
        ):
            found.setdefault(release, []).append(each)
    return found


def unpack(record: Json) -> Json:
    """The release in a record. It holds passwords."""
    try:
        packed = base64.b64decode(base64.b64decode(dig(record, "data", "release")))
        return dict(json.loads(gzip.decompress(packed)))
    except (ValueError, TypeError, OSError, EOFError, zlib.error):
        ref, fix = Ref.of(record), "Save it again, or see whether `helm history` can read it."
        message = f"{ref} does not hold a Helm release."
        raise Refused(Problem("bad-release", str(ref), None, message, fix)) from None


def pack(release: Json) -> Json:
    """The `data` of a record."""
    packed = gzip.compress(json.dumps(release).encode())
    return {"release": base64.b64encode(base64.b64encode(packed)).decode()}


def documents_in(manifest: str, label: str) -> Iterator[Document]:
    """What a chart rendered. Helm lets a key stand twice, and takes the last."""
    for each in parse_documents(manifest, label, repeats=True):
        items = dig(each.data, "items")
        if isinstance(items, list) and str(dig(each.data, "kind")).endswith("List"):
            yield from (each.child("items", index) for index in range(len(items)))
        else:
            yield each


def release_of(body: Json | None) -> ReleaseId | None:
    own = annotations(body)
    return (own.get(_NAMESPACE, ""), own[_NAME]) if _NAME in own else None


def marked(body: Json, release: ReleaseId) -> Json:
    """With the three marks that Helm adds after it has made the manifest."""
    return with_metadata(
        body,
        labels={"app.kubernetes.io/managed-by": "Helm"},
        annotations={_NAME: release[1], _NAMESPACE: release[0]},
    )


def hook_events(body: Json) -> list[str]:
    """When Helm would run this object. Nothing for one that is no hook."""
    listed = str(annotations(body).get("helm.sh/hook", "")).split(",")
    return [each.strip().lower() for each in listed if each.strip()]


def definition_digests(bodies: Iterable[Json]) -> dict[str, str]:
    """A digest of each CRD among these, by name."""
    return {
        each["metadata"]["name"]: fingerprint(each.get("spec"), 12)
        for each in bodies
        if built_in_kind(each) == "CustomResourceDefinition"
    }
