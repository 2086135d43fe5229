"""Put a chart's values together."""

from typing import Any

import jsonpatch
import jsonpointer

from moorage.base.problems import Json


def layered(lower: Any, upper: Any) -> Any:
    """Merge values as Helm does: maps key by key, while a list or a null replaces."""
    if not (isinstance(lower, dict) and isinstance(upper, dict)):
        return upper
    return lower | {key: layered(lower.get(key), value) for key, value in upper.items()}


def with_value(values: Json, pointer: str, value: object) -> Json:
    """Put a value back. It stays out if the list or the map that held it is gone."""
    parts = jsonpointer.JsonPointer(pointer).parts
    for depth in range(1, len(parts)):
        parent = jsonpointer.JsonPointer.from_parts(parts[:depth])
        if parent.resolve(values, None) is None and not parts[depth].isdecimal():
            values = _added(values, parent.path, {})
    return _added(values, pointer, value)


def _added(values: Json, pointer: str, value: object) -> Json:
    try:
        return dict(jsonpatch.apply_patch(values, [{"op": "add", "path": pointer, "value": value}]))
    except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError):
        return values
