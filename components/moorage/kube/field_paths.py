"""Paths as `managedFields` has them: a list item is found by its keys, not by its position."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from moorage.base.document import KeyPath
from moorage.kube.objects import dig


@dataclass(frozen=True)
class Item:
    """An item of a list."""

    identity: str
    """As JSON: its keys, or in a list of plain values the value."""

    @classmethod
    def named(cls, name: object) -> "Item":
        return cls(json.dumps({"name": name}, separators=(",", ":")))

    def index_in(self, items: Any) -> int | None:
        wanted = json.loads(self.identity)
        found = enumerate(items if isinstance(items, list) else ())
        return next((index for index, item in found if _is(item, wanted)), None)


FieldPath = tuple[str | Item, ...]


def paths_in(fields: Any, above: FieldPath = ()) -> Iterator[FieldPath]:
    """Every path that a `fieldsV1` holds, parents first."""
    for key, below in fields.items() if isinstance(fields, dict) else ():
        if (step := _step(str(key))) is not None:
            if not below or dig(below, ".") is not None:
                yield (*above, step)
            yield from paths_in(below, (*above, step))


def within(path: FieldPath, outer: FieldPath) -> bool:
    return path[: len(outer)] == outer


def value_at(data: Any, path: FieldPath) -> Any:
    """The value at a path, or None."""
    for step in path:
        key = step.index_in(data) if isinstance(step, Item) else step
        data = None if key is None else dig(data, key)
    return data


def positions(data: Any, path: FieldPath) -> KeyPath:
    """The path with each list item by its position in `data`."""
    return tuple(
        step if isinstance(step, str) else step.index_in(value_at(data, path[:at])) or 0
        for at, step in enumerate(path)
    )


def readable(data: Any, path: FieldPath) -> str:
    """The path as a `Difference` spells it."""
    text = ""
    for step in path:
        below = value_at(data, (step,))
        if isinstance(step, Item):
            text += f"[{dig(below, 'name') or step.index_in(data)}]"
        else:
            text += f".{step}" if step.isidentifier() else f'["{step}"]'
        data = below
    return text.lstrip(".")


def without(data: Any, path: FieldPath) -> Any:
    """A copy without a field, and without the maps and lists that held nothing else."""
    if value_at(data, path) is None:
        return data
    step, rest = path[0], path[1:]
    left = without(value_at(data, (step,)), rest) if rest else None
    if isinstance(step, Item):
        at = step.index_in(data) or 0
        return [*data[:at], *([left] if left else []), *data[at + 1 :]]
    return {**data, step: left} if left else {k: v for k, v in data.items() if k != step}


def with_value_of(data: Any, source: Any, path: FieldPath) -> Any:
    """A copy with the value that `source` has at a path, unless it lacks an item on the way."""
    if not path:
        return source
    step, rest = path[0], path[1:]
    own, theirs = value_at(data, (step,)), value_at(source, (step,))
    if theirs is None or (own is None and rest and isinstance(step, Item)):
        return data
    if (value := with_value_of(own, theirs, rest)) is None:
        return data
    if not isinstance(step, Item):
        return {**(data if isinstance(data, dict) else {}), step: value}
    items = list(data) if isinstance(data, list) else []
    if (at := step.index_in(items)) is not None:
        items[at] = value
    else:
        items.insert(_place(items, source, step), value)
    return items


def _place(items: list[Any], source: list[Any], item: Item) -> int:
    """Behind the item that it follows in `source`: another order makes another pod template."""
    keys = json.loads(item.identity)
    for earlier in reversed(source[: item.index_in(source)]):
        identity = {key: dig(earlier, key) for key in keys} if isinstance(keys, dict) else earlier
        if (at := Item(json.dumps(identity)).index_in(items)) is not None:
            return at + 1
    return 0


def _is(item: Any, identity: Any) -> bool:
    if not (isinstance(item, dict) and isinstance(identity, dict)):
        return bool(item == identity)
    # Files leave out a key that has a default, such as a port's protocol.
    given = identity.keys() & item.keys()
    return bool(given) and all(item[key] == identity[key] for key in given)


def _step(key: str) -> str | Item | None:
    if key.startswith("f:"):
        return key[2:]
    if not key.startswith(("k:", "v:")):
        return None
    try:
        return Item(json.dumps(json.loads(key[2:]), separators=(",", ":"), sort_keys=True))
    except ValueError:
        return None
