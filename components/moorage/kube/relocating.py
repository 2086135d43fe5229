"""Move objects into another namespace, with their references to each other."""

import re
from collections.abc import Collection
from typing import Any

from moorage.base.problems import Json
from moorage.kube.objects import Ref, built_in_kind

_ADDRESS = re.compile(r"(?<![a-z0-9-])([a-z0-9-]+)\.([a-z0-9-]+)\.svc(?![a-z0-9-])")
_ACCOUNT = re.compile(r"system:serviceaccount:([a-z0-9-]+):([a-z0-9.-]+)")


def relocated(body: Json, own: Collection[Ref], target: str) -> Json:
    """`own` are the objects that move. A reference to any other stays as it is."""

    def moves(kind: object, namespace: object, name: object) -> bool:
        return any(
            (ref.namespace, ref.name) == (namespace, name) and kind in (None, ref.kind)
            for ref in own
            if ref.namespace
        )

    def in_text(text: str, in_annotations: bool) -> str:
        namespace, _, name = text.partition("/")
        if in_annotations and moves(None, namespace, name):
            return f"{target}/{name}"
        if (account := _ACCOUNT.fullmatch(text)) and moves("ServiceAccount", *account.groups()):
            return f"system:serviceaccount:{target}:{account[2]}"
        moved = _ADDRESS.sub(
            lambda m: f"{m[1]}.{target}.svc" if moves("Service", m[2], m[1]) else m[0], text
        )
        # An unchanged text keeps its type, which may mark it as a secret.
        return text if moved == text else moved

    def walk(value: Any, key: str = "", parent: str = "") -> Any:
        if isinstance(value, list):
            return [walk(item, key, parent) for item in value]
        if not isinstance(value, dict):
            return in_text(value, parent == "annotations") if isinstance(value, str) else value
        result = {name: walk(item, name, key) for name, item in value.items()}
        kind = value.get("kind") or _kind_under(key)
        is_reference = key not in ("data", "labels", "annotations", "matchLabels", "selector")
        if is_reference and moves(kind, value.get("namespace"), value.get("name")):
            result["namespace"] = target
        return result

    result: Json = walk(body)
    if built_in_kind(body) == "Namespace" and any(r.namespace == Ref.of(body).name for r in own):
        result["metadata"]["name"] = target
    return result


def _kind_under(key: str) -> str | None:
    """The kind that a key such as `service` or `secretRef` implies."""
    named = key.lower().removesuffix("s").removesuffix("ref")
    kinds = ("Service", "Secret", "ConfigMap", "ServiceAccount")
    return next((kind for kind in kinds if named.endswith(kind.lower())), None)
