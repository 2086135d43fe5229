"""The names, labels, annotations and conditions by which Karmada's objects find each other."""

import datetime
import re
from typing import NamedTuple

from sandbox.api import Api, Object, dig, new

MANAGED = "karmada.io/managed"
MANAGED_KEYS = {
    "labels": "resourcetemplate.karmada.io/managed-labels",
    "annotations": "resourcetemplate.karmada.io/managed-annotations",
}
TEMPLATE_GENERATION = "resourcetemplate.karmada.io/generation"
TEMPLATE_UID = "resourcetemplate.karmada.io/uid"
CONFLICT_RESOLUTION = "work.karmada.io/conflict-resolution"
SKIP_NAMESPACE = "namespace.karmada.io/skip-auto-propagation"
_SPACE_PREFIX = "karmada-es-"


class Ref(NamedTuple):
    api_version: str
    kind: str
    name: str
    namespace: str

    @classmethod
    def of(cls, obj: Object) -> "Ref":
        """Of an object, or of a binding's flat `spec.resource`."""
        place = obj.get("metadata", obj)
        return cls(obj["apiVersion"], obj["kind"], place["name"], place.get("namespace", ""))

    def read(self, api: Api) -> Object | None:
        return api.read(new(*self))


def mark(kind: str, suffix: str) -> str:
    """The key by which an object points to one of this kind: permanent-id, name or namespace."""
    return f"{kind.lower()}.karmada.io/{suffix}"


def labels(obj: Object) -> dict[str, str]:
    return dig(obj, "metadata", "labels") or {}


def annotations(obj: Object) -> dict[str, str]:
    return dig(obj, "metadata", "annotations") or {}


def is_deleting(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def permanent_id(obj: Object) -> str:
    return labels(obj).get(mark(obj["kind"], "permanent-id"), "")


def point_to(obj: Object, target: Object) -> None:
    kind, place = target["kind"], target["metadata"]
    names = {mark(kind, key): place[key] for key in ("name", "namespace") if place.get(key)}
    obj["metadata"]["labels"] = labels(obj) | {mark(kind, "permanent-id"): permanent_id(target)}
    obj["metadata"]["annotations"] = annotations(obj) | names


def stop_pointing_to(obj: Object, kind: str) -> None:
    labels(obj).pop(mark(kind, "permanent-id"), None)
    for key in ("name", "namespace"):
        annotations(obj).pop(mark(kind, key), None)


def owned_by(owner: Object) -> list[Object]:
    reference = {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
    }
    return [{**reference, "controller": True, "blockOwnerDeletion": True}]


def drop_finalizer(api: Api, obj: Object, finalizer: str) -> None:
    if finalizer in (finalizers := obj["metadata"].get("finalizers", [])):
        others = [other for other in finalizers if other != finalizer]
        api.replace({**obj, "metadata": {**obj["metadata"], "finalizers": others}})


def execution_space(cluster: str) -> str:
    return _SPACE_PREFIX + cluster


def cluster_of(work: Object) -> str:
    return str(work["metadata"]["namespace"]).removeprefix(_SPACE_PREFIX)


def is_reserved(namespace: str) -> bool:
    return bool(
        re.fullmatch(f"kube-.*|karmada-system|karmada-cluster|{_SPACE_PREFIX}.*", namespace)
    )


def fnv32a(text: str) -> int:
    value = 0x811C9DC5
    for byte in text.encode():
        value = (value ^ byte) * 0x01000193 % 2**32
    return value


def binding_name(template: Ref) -> str:
    return f"{template.name.replace(':', '.')}-{template.kind}".lower()


def work_name(template: Ref) -> str:
    identity = "-".join(filter(None, (template.namespace, binding_name(template))))
    # Karmada spells the digits in Kubernetes' safe alphabet.
    digits = str(fnv32a(identity))
    suffix = digits.translate(str.maketrans("0123456789", "456789bcdf"))
    return f"{template.name.replace(':', '.').lower()}-{suffix}"


def now() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def condition(obj: Object, kind: str) -> Object:
    found = dig(obj, "status", "conditions") or []
    return next((entry for entry in found if entry["type"] == kind), {})


def holds(obj: Object, kind: str) -> bool:
    return condition(obj, kind).get("status") == "True"


def set_condition(obj: Object, kind: str, status: bool | None, reason: str, message: str) -> None:
    text = "Unknown" if status is None else str(status)
    before = condition(obj, kind)
    since = before["lastTransitionTime"] if before.get("status") == text else now()
    if not before:
        obj.setdefault("status", {}).setdefault("conditions", []).append(before)
    before.update(type=kind, status=text, reason=reason, message=message, lastTransitionTime=since)
