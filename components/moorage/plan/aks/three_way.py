"""The three-way comparison of the last applied spec, the spec, and the live settings."""

import copy
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from moorage.base.document import KeyPath
from moorage.base.problems import Json
from moorage.model.aks.shape import Shape, dotted
from moorage.model.aks.spec import CASELESS_MAPS

Cause = Literal["edit", "drift", "conflict", "dropped"]
"""The spec changed; Azure changed; both did; or the spec no longer names the setting."""

_ENTRY_BY_ENTRY = (("tags",), ("nodeLabels",))
_ITEM_BY_ITEM = (("nodeTaints",), ("httpProxyConfig", "noProxy"))
_CASELESS_VALUES = (("vmSize",), ("location",), ("nodeResourceGroup",))
_AKS_PREFIX = "kubernetes.azure.com/"


@dataclass(frozen=True)
class SettingDifference:
    cause: Cause
    path: KeyPath
    """With map keys in Azure's letter case."""
    live: Any
    wanted: Any
    """What a write would set; None takes the entry out of its map."""

    @property
    def field(self) -> str:
        return dotted(self.path)

    @property
    def live_text(self) -> str:
        return self._show(self.live)

    @property
    def wanted_text(self) -> str:
        return self._show(self.wanted)

    def under(self, prefix: KeyPath) -> bool:
        return self.path[: len(prefix)] == prefix

    def _show(self, value: Any) -> str:
        if value is None:
            return "not set"
        text = json.dumps(value, ensure_ascii=False)
        if self.path[0] == "httpProxyConfig" and "@" in text:
            return "a URL with a credential"
        return text if len(text) <= 600 else f"{text[:300]} ... {text[-300:]}"


def compare(
    applied: Any, wanted: Any, live: Any, shape: Shape, path: KeyPath = ()
) -> Iterator[SettingDifference]:
    """Every setting that the spec names, or used to name, and that is otherwise in Azure."""
    if path == ("autoScalerProfile",) and wanted == {} != applied and live:
        yield SettingDifference("edit", path, live, {})
    elif shape.kind in ("object", "map"):
        yield from _compare_keys(applied, wanted, live or {}, shape, path)
    elif path in _ITEM_BY_ITEM:
        yield from _compare_items(applied, wanted, live or [], path)
    elif not _covers(live, wanted, shape, path):
        if _covers(applied, wanted, shape, path) and _covers(wanted, applied, shape, path):
            yield SettingDifference("drift", path, live, wanted)
        elif applied is None or _covers(live, applied, shape, path):
            yield SettingDifference("edit", path, live, wanted)
        else:
            yield SettingDifference("conflict", path, live, wanted)


def against_any(by_base: Iterable[list[SettingDifference]]) -> list[SettingDifference]:
    """Merge the comparisons with several specs of which Azure may hold parts, oldest first.

    A value that one of them explains is ours to edit, and no drift.
    """
    chosen: dict[KeyPath, list[SettingDifference]] = {}
    for found in by_base:
        for path in dict.fromkeys(each.path for each in found):
            own = [each for each in found if each.path == path]
            if _edits(own) or not _edits(chosen.get(path, [])):
                chosen[path] = own
    return [each for own in chosen.values() for each in own]


def _edits(found: list[SettingDifference]) -> bool:
    return any(each.cause == "edit" for each in found)


def overlay(live: Json, changes: Iterable[SettingDifference]) -> Json:
    """Azure replaces what a request holds, so a request is all of live plus the changes."""
    body = copy.deepcopy(live)
    for change in changes:
        parent: Any = body
        for key in change.path[:-1]:
            parent = parent.setdefault(key, {})
        if change.wanted is None:
            parent.pop(change.path[-1], None)
        else:
            parent[change.path[-1]] = change.wanted
    return body


def _compare_keys(
    applied: Json | None, wanted: Json, live: Json, shape: Shape, path: KeyPath
) -> Iterator[SettingDifference]:
    if path in _ENTRY_BY_ENTRY and applied is None and not wanted:
        applied = live
    before = applied or {}
    if shape.kind == "map" and path[-1] in CASELESS_MAPS:
        spelling = {key.lower(): key for key in (*before, *wanted, *live)}
        before, wanted = (
            {spelling[key.lower()]: value for key, value in each.items()}
            for each in (before, wanted)
        )
    for key, value in wanted.items():
        yield from compare(before.get(key), value, live.get(key), shape.child(key), (*path, key))
    for key, value in before.items():
        if key in wanted or key not in live:
            continue
        if path not in _ENTRY_BY_ENTRY:
            yield SettingDifference("dropped", (*path, key), live[key], None)
        elif not key.startswith(_AKS_PREFIX):
            cause: Cause = "edit" if value == live[key] else "conflict"
            yield SettingDifference(cause, (*path, key), live[key], None)


def _compare_items(
    applied: list[str] | None, wanted: list[str], live: list[str], path: KeyPath
) -> Iterator[SettingDifference]:
    """For the lists to which AKS adds entries of its own, in an order of its own."""
    is_taints = path == ("nodeTaints",)
    marks = {item for item in live if item.startswith(_AKS_PREFIX)}
    before = applied if applied is not None else live if is_taints else []
    removed = set(before) - set(wanted) - marks
    edited = [item for item in live if item not in removed]
    edited += [item for item in dict.fromkeys(wanted) if item not in (*before, *live)]
    if edited != live:
        yield SettingDifference("edit", path, live, edited)
    restored = [item for item in edited if item in wanted or item in marks or not is_taints]
    restored += [item for item in dict.fromkeys(wanted) if item not in edited]
    if restored != edited:
        yield SettingDifference("drift", path, live, restored)


def _covers(actual: Any, wanted: Any, shape: Shape, path: KeyPath) -> bool:
    """Whether `actual` is `wanted`, but for letter case, order and what Azure filled in."""
    if actual is None or wanted is None:
        other = wanted if actual is None else actual
        # Of the switches that Azure may leave out, only the storage drivers are on by default.
        return other in (None, "", [], {}) or (other is False and path[0] != "storageProfile")
    if shape.kind in ("object", "map"):
        return all(_covers(actual.get(k), v, shape.child(k), path) for k, v in wanted.items())
    if shape.kind == "list":
        item = shape.child(0)
        return len(actual) == len(wanted) and (
            all(any(_covers(one, other, item, path) for one in actual) for other in wanted)
            and all(any(_covers(one, other, item, path) for other in wanted) for one in actual)
        )
    if shape.kind != "text":
        return bool(actual == wanted)
    return _comparable(actual, shape, path) == _comparable(wanted, shape, path)


def _comparable(text: str, shape: Shape, path: KeyPath) -> str:
    if path[:1] in _ENTRY_BY_ENTRY:
        return text
    if shape.choices or path in _CASELESS_VALUES or text.lower().startswith("/subscriptions/"):
        return text.lower().replace(" ", "")
    return text.strip()
