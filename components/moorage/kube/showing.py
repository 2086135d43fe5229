"""How a value is shown in a report. A live one that was never in the files may be a secret."""

import json
from contextvars import ContextVar
from typing import Any

from moorage.base.document import KeyPath
from moorage.base.secrecy import MASK, holds_secret

HIDDEN = "[hidden]"
SHOWS_LIVE_VALUES = ContextVar("shows_live_values", default=False)
_LONGEST = 120
_HARMLESS_FIELDS = frozenset(
    {"apiVersion", "claimName", "clusterIP", "clusterIPs", "externalTrafficPolicy", "image"}
    | {"imagePullPolicy", "ingressClassName", "kind", "mountPath", "name", "nodeName"}
    | {"priorityClassName", "restartPolicy", "runtimeClassName", "schedule", "secretName"}
    | {"serviceAccount", "serviceAccountName", "sessionAffinity", "storageClassName", "type"}
    | {"kubectl.kubernetes.io/restartedAt"}
)
_HARMLESS_PARTS = frozenset(
    {"accessModes", "affinity", "labels", "limits", "nodeSelector", "ports", "requests"}
    | {"selector", "strategy", "tolerations", "topologySpreadConstraints", "updateStrategy"}
)


def shown(value: Any, path: KeyPath, in_files: bool) -> str:
    """The value at `path` as short text, without what is or may be a secret."""
    safe = without_secrets(value, path, in_files or SHOWS_LIVE_VALUES.get())
    text = safe if safe in (MASK, HIDDEN) else json.dumps(safe, ensure_ascii=False)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."


def without_secrets(value: Any, path: KeyPath, in_files: bool) -> Any:
    if isinstance(value, dict):
        return {key: without_secrets(item, (*path, key), in_files) for key, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item, (*path, n), in_files) for n, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    return MASK if holds_secret(value) else value if in_files or _is_harmless(path) else HIDDEN


def _is_harmless(path: KeyPath) -> bool:
    keys = [each for each in path if isinstance(each, str)]
    # The keys under `data` are the user's own, and say nothing of their values.
    own_keys = keys[0] in ("data", "binaryData")
    return not own_keys and (keys[-1] in _HARMLESS_FIELDS or not _HARMLESS_PARTS.isdisjoint(keys))
