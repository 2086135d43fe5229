"""Take the found side of some differences into an object."""

from collections.abc import Iterable
from typing import Any

from moorage.base.problems import Json
from moorage.kube.comparing import NULL, Difference
from moorage.kube.objects import copied


def with_found(body: Json, changes: Iterable[Difference]) -> Json:
    """`body` is the wanted side of the differences."""
    result: Json = copied(body)
    found = list(changes)
    values = [each for each in found if not each.reordered]
    # Paths count the items of the wanted list, apart from that of an item which it lacks.
    inserted = [each for each in values if each.extra and isinstance(each.path[-1], int)]
    for each in (e for e in values if e.found is not None and e not in inserted):
        _holder(result, each)[each.path[-1]] = None if each.found is NULL else each.found
    removed = (each for each in values if each.found is None)
    for each in sorted(removed, key=lambda each: (len(each.path), _position(each)), reverse=True):
        holder, key = _holder(result, each), each.path[-1]
        if isinstance(key, int) or key in holder:
            del holder[key]
    for each in sorted(inserted, key=_position):
        _holder(result, each).insert(each.path[-1], each.found)
    for each in (each for each in found if each.reordered):
        _sort_by_name(_holder(result, each)[each.path[-1]], each.found)
    return result


def _holder(body: Json, change: Difference) -> Any:
    holder: Any = body
    for key, below in zip(change.path, change.path[1:], strict=False):
        if isinstance(holder, dict) and holder.get(key) is None:
            holder[key] = [] if isinstance(below, int) else {}
        holder = holder[key]
    return holder


def _position(change: Difference) -> int:
    return change.path[-1] if isinstance(change.path[-1], int) else 0


def _sort_by_name(items: list[Json], names: list[str]) -> None:
    order = {name: index for index, name in enumerate(names)}
    items.sort(key=lambda item: order.get(item["name"], len(order)))
