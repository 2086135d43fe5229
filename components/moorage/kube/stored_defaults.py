"""Carry over the defaults that a server has stored, so that a write neither sets nor drops one."""

from typing import Any

from moorage.base.problems import Json
from moorage.kube.defaults import with_defaults
from moorage.kube.objects import dig
from moorage.kube.patching import same


def with_stored_defaults(body: Json, live: Json) -> Json:
    """`body`, with each default that the live object has already. Any other is the server's."""
    result: Json = _carried(body, with_defaults(body), live)
    return result


def _carried(given: Any, expected: Any, live: Any) -> Any:
    if same(expected, live):
        return expected
    if isinstance(expected, dict) and isinstance(live, dict):
        own = given or {}
        found = {key: _carried(own.get(key), expected[key], live.get(key)) for key in expected}
        kept = {key: item for key, item in found.items() if item is not None or key in own}
        return kept or given
    if isinstance(given, list) and isinstance(live, list):
        # A bare Pod's defaults include list items.
        added = [item for item in expected[len(given) :] if item in live]
        pairs = enumerate(zip(given, expected, strict=False))
        return [_carried(own, full, _twin(own, at, live)) for at, (own, full) in pairs] + added
    return given


def _twin(item: Any, index: int, live: list[Any]) -> Any:
    if (name := dig(item, "name")) is None:
        return dig(live, index)
    return next((each for each in live if dig(each, "name") == name), None)
