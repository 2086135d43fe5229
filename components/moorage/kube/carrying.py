"""The values that Pulumi, or server-side apply, would alter on their way to a cluster."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from moorage.base.document import KeyPath
from moorage.base.problems import Json
from moorage.kube.objects import built_in_kind, containers, copied, dig, maps_at, pod_spec

_EXACT_AS_FLOAT = 2**53
# An API server reads an applied body as YAML, which takes these for line breaks or rejects them.
_NOT_PLAIN_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def pulumi_can_carry(body: Json) -> bool:
    """Whether the provider would send this object exactly. If not, moorage writes it itself."""
    nulls_count = not built_in_kind(body)
    return not any(repeated_variables(body)) and not any(
        (value is None and nulls_count)
        or (type(value) is int and abs(value) > _EXACT_AS_FLOAT)
        or (isinstance(value, str) and _NOT_PLAIN_IN_YAML.search(value))
        # Pulumi keeps such keys for itself.
        or str(path[-1]).startswith("__")
        for path, value in values_in(body)
    )


def never_carried(body: Json) -> Iterator[KeyPath]:
    """The whole numbers that no API server stores exactly."""
    return (
        path
        for path, value in values_in(body)
        if type(value) is int and not -(2**63) <= value < 2**63
    )


def repeated_variables(body: Json) -> Iterator[str]:
    """The names that one container's `env` has twice. Patches and apply go by that name."""
    for container in containers(pod_spec(body)):
        names = Counter(str(each.get("name")) for each in maps_at(container, "env"))
        yield from (name for name, count in names.items() if count > 1)


def values_in(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Every value below `value`, with its path. Maps and lists come too, before their items."""
    items = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for key, item in items:
        yield (*path, key), item
        yield from values_in(item, (*path, key))


def with_nulls_of(source: Json, body: Json) -> Json:
    """`body` with the nulls of the custom resource `source`, which a merge takes for removals."""
    if built_in_kind(source):
        return body
    result: Json = copied(body)
    for path, value in values_in(source):
        if (
            value is None
            and path[0] != "metadata"
            and isinstance(holder := dig(result, *path[:-1]), dict)
        ):
            holder.setdefault(path[-1], None)
    return result
