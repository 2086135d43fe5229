"""The shape of AKS settings, and the reduction of any description to what can be written."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from moorage.base.document import KeyPath

ValueKind = Literal["object", "map", "list", "text", "integer", "number", "boolean"]

KIND_IN_WORDS: dict[ValueKind, str] = {
    "object": "a map",
    "map": "a map",
    "list": "a list",
    "text": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
}
_PYTHON_TYPES: dict[ValueKind, type | tuple[type, ...]] = {
    "object": dict,
    "map": dict,
    "list": list,
    "text": str,
    "integer": int,
    "number": (int, float),
    "boolean": bool,
}
# The Azure CLI adds the first beside every id; the SDK's output types lack the second.
_NEVER_SETTINGS = ("resourceGroup", "effectiveNoProxy")
# What the Azure CLI's preview extension prints for every cluster.
_DEFAULTS = {"diskcsidriver.version": "v1"}


@dataclass(frozen=True)
class Shape:
    kind: ValueKind
    fields: Mapping[str, "Shape"] = field(default_factory=dict)
    """Of an object: what can be written, in the provider's spelling."""
    required: frozenset[str] = frozenset()
    read_only: frozenset[str] = frozenset()
    item: "Shape | None" = None
    """Of a map or a list."""
    choices: tuple[str, ...] = ()

    def child(self, key: str | int) -> "Shape":
        return self.item or self.fields[str(key)]

    def fits(self, value: object) -> bool:
        if isinstance(value, bool):
            return self.kind == "boolean"
        return isinstance(value, _PYTHON_TYPES[self.kind])


@dataclass
class Leftovers:
    """What a projection could not place, by its path in the description."""

    unknown: list[KeyPath] = field(default_factory=list)
    mistyped: list[tuple[KeyPath, Shape]] = field(default_factory=list)


def folded(name: str) -> str:
    """ARM, the Azure CLI and the provider differ only in case, dashes and underscores."""
    return name.lower().replace("-", "").replace("_", "")


def dotted(path: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")


def is_blank(value: object) -> bool:
    return value is None or value in ({}, [])


def _asks_for_nothing(path: KeyPath, value: object) -> bool:
    """Whether a setting is off or at its default, so that a write without it loses nothing."""
    if isinstance(value, dict):
        if any(folded(key) == "enabled" and item is False for key, item in value.items()):
            return True
        return all(_asks_for_nothing((*path, key), item) for key, item in value.items())
    if isinstance(value, str):
        default = _DEFAULTS.get(folded(dotted(path[-2:])))
        return value.lower() in ("", "none", "disabled", "off", default)
    return value is False or is_blank(value)


def project(value: Any, shape: Shape, left: Leftovers | None = None, path: KeyPath = ()) -> Any:
    """The writable part of `value`, without nulls and empties, as the provider imports it."""
    left = left or Leftovers()
    if shape.kind == "list" and isinstance(value, dict) and shape.child(0).kind == "text":
        # Azure reports user-assigned identities as a map, and the provider takes their ids.
        value = list(value)
    if value is None:
        return None
    if not shape.fits(value):
        left.mistyped.append((path, shape))
        return None
    if shape.kind == "list":
        items = (project(item, shape.child(i), left, (*path, i)) for i, item in enumerate(value))
        return [item for item in items if not is_blank(item)]
    if shape.kind not in ("map", "object"):
        return value
    names = {folded(name): name for name in shape.fields}
    read_only = set(map(folded, (*shape.read_only, *_NEVER_SETTINGS)))
    result = {}
    for key, item in value.items():
        name = key if shape.kind == "map" else names.get(folded(key))
        if name is None:
            if folded(key) not in read_only and not _asks_for_nothing((*path, key), item):
                left.unknown.append((*path, key))
        elif not is_blank(kept := project(item, shape.child(name), left, (*path, key))):
            result[name] = kept
    return result
