"""The patches of `overrides`, and the JSON patches that Karmada takes."""

from collections.abc import Iterator
from typing import Any

import jsonpointer

from moorage.base.problems import Json
from moorage.kube.objects import copied, dig

DIRECTIVE = "$patch"
_REPLACE = {DIRECTIVE: "replace"}
# Lists that merge item by item, with the keys that can identify an item, as kubectl's do.
_MERGE_KEYS = {
    **dict.fromkeys(("containers", "initContainers", "env", "volumes"), ("name",)),
    "imagePullSecrets": ("name",),
    "volumeMounts": ("mountPath",),
    "ports": ("name", "containerPort", "port"),
}


def merge(base: Any, patch: Any, key: str = "", lists_by_name: bool = True) -> Any:
    """Maps merge, null removes, named lists merge by name, and any other list is replaced."""
    if isinstance(patch, dict):
        result = dict(base) if isinstance(base, dict) else {}
        for name, value in patch.items():
            if value is None:
                result.pop(name, None)
            else:
                result[name] = merge(result.get(name), value, name, lists_by_name)
        return result
    if not (isinstance(patch, list) and lists_by_name):
        return patch
    if key not in _MERGE_KEYS or _REPLACE in patch or not isinstance(base, list):
        return [copied(item) for item in patch if dig(item, DIRECTIVE) is None]
    items = list(base)
    for item in patch:
        identity = next((name for name in _MERGE_KEYS[key] if dig(item, name) is not None), None)
        if identity is None:
            return copied(patch)
        at = next((i for i, old in enumerate(items) if dig(old, identity) == item[identity]), None)
        if item.get(DIRECTIVE) == "delete":
            items = [old for index, old in enumerate(items) if index != at]
        elif at is None:
            items.append(merge(None, item))
        else:
            items[at] = merge(items[at], item)
    return items


def patch_between(base: Any, target: Any, key: str = "") -> Any:
    """A small patch for which `merge(base, patch)` is `target`."""
    if isinstance(base, dict) and isinstance(target, dict):
        changed = {
            name: patch_between(base.get(name), value, name)
            for name, value in target.items()
            if not same(base.get(name), value)
        }
        return changed | {name: None for name in base if name not in target}
    if key not in _MERGE_KEYS or not (isinstance(base, list) and isinstance(target, list)):
        return target
    for identity in _MERGE_KEYS[key]:
        if all(isinstance(dig(item, identity), str | int) for item in base + target):
            patch = _items_between(base, target, identity)
            if same(merge(base, patch, key), target):
                return patch
    return [_REPLACE, *target]


def as_far_as_applied(old: Any, wanted: Any, live: Any) -> Any:
    """Return `old` with those edits on the way to `wanted` that `live` has already."""
    if same(old, wanted) or same(wanted, live):
        return wanted
    if all(map(_is_named_list, (old, wanted, live))):
        live_items = _by_name(live)
        items = as_far_as_applied(_by_name(old), _by_name(wanted), live_items)
        # Another order would make another pod template, so the live one comes first.
        return [items[name] for name in live_items | items if name in items]
    if not all(isinstance(side, dict) for side in (old, wanted, live)):
        return old
    fields = {
        key: as_far_as_applied(old.get(key), wanted.get(key), live.get(key)) for key in old | wanted
    }
    return {key: value for key, value in fields.items() if value is not None}


def _by_name(items: list[Json]) -> Json:
    return {item["name"]: item for item in items}


def _is_named_list(value: Any) -> bool:
    if not isinstance(value, list):
        return False
    names = {str(dig(item, "name")) for item in value if dig(item, "name")}
    return len(names) == len(value)


def same(left: Any, right: Any) -> bool:
    """Equality that tells `true` from `1`, which Python's does not."""
    if left != right:
        return False
    if isinstance(left, dict):
        return all(same(value, right[key]) for key, value in left.items())
    if isinstance(left, list):
        return all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool)


def _items_between(base: list[Json], target: list[Json], identity: str) -> list[Json]:
    old = {item[identity]: item for item in base}
    kept = {item[identity] for item in target}
    changed = [
        {identity: item[identity]} | patch_between(old.get(item[identity]), item)
        for item in target
        if not same(old.get(item[identity]), item)
    ]
    return changed + [{identity: name, DIRECTIVE: "delete"} for name in old if name not in kept]


def operations(base: Any, target: Any, pointer: str = "") -> Iterator[Json]:
    """Karmada's `plaintext` overriders that turn `base` into `target`.

    They name override policies, so their form is stored data and must not follow a library's.
    """
    if isinstance(base, dict) and isinstance(target, dict):
        for key in sorted(base.keys() | target.keys()):
            path = f"{pointer}/{jsonpointer.escape(key)}"
            if key not in target:
                yield {"operator": "remove", "path": path}
            elif key not in base:
                yield {"operator": "add", "path": path, "value": target[key]}
            else:
                yield from operations(base[key], target[key], path)
    elif isinstance(base, list) and isinstance(target, list) and _aligned(base, target):
        for index, (old, new) in enumerate(zip(base, target, strict=True)):
            yield from operations(old, new, f"{pointer}/{index}")
    elif not same(base, target):
        yield {"operator": "replace", "path": pointer, "value": target}


def _aligned(base: list[Any], target: list[Any]) -> bool:
    return [dig(item, "name") for item in base] == [dig(item, "name") for item in target]
