"""A cluster's spec file: ARM's property names without the `properties` level, plus `pools`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from moorage.base.document import Document, KeyPath, WrittenFloat
from moorage.base.problems import Json, Problem, closest, in_file, refuse_if_any, suggest
from moorage.model.aks import kubernetes_versions
from moorage.model.aks.sdk_types import API_VERSION, POOL_LIST, pool_shape, settings_shape
from moorage.model.aks.sensitive import credentials_in
from moorage.model.aks.shape import KIND_IN_WORDS, Shape, dotted, folded

VERSION_KEYS = ("kubernetesVersion", "orchestratorVersion")
CASELESS_MAPS = ("addonProfiles", "config", "identityProfile", "tags")
"""Azure takes the keys of these maps in any letter case."""

_POLICY = Shape("text", choices=("retain", "delete"))


@dataclass(frozen=True)
class PoolSpec:
    settings: Json
    """With the control plane's version filled in, if the pool follows it."""
    follows_control_plane: bool
    deletes: bool


@dataclass(frozen=True)
class Spec:
    settings: Json
    pools: dict[str, PoolSpec]
    unknown_settings: tuple[str, ...]
    """Set in Azure, but not part of the provider's API version."""
    document: Document


def parse_spec(document: Document) -> Spec:
    """Checks names and types only: what Azure already runs is valid, however odd."""
    refuse_if_any(sorted(_problems(document), key=lambda problem: problem.place or document.at()))
    settings = dict(document.data)
    unknown = tuple(settings.pop("unknownSettings", ()))
    version = settings.get("kubernetesVersion")
    pools = {name: _pool(pool, version) for name, pool in settings.pop("pools", {}).items()}
    return Spec(settings, pools, unknown, document)


def _pool(written: Json, control_plane_version: str | None) -> PoolSpec:
    settings = dict(written)
    deletes = settings.pop("deletionPolicy", "retain") == "delete"
    follows = "orchestratorVersion" not in settings
    if follows and control_plane_version:
        settings["orchestratorVersion"] = control_plane_version
    return PoolSpec(settings, follows, deletes)


def _problems(document: Document) -> Iterator[Problem]:
    if not isinstance(document.data, dict) or not document.data:
        fix = "`moorage discover --aks` writes one."
        yield in_file("invalid-value", document.at(), "This is not a cluster spec.", fix)
        return
    pool = replace(pool_shape(), fields={**pool_shape().fields, "deletionPolicy": _POLICY})
    own = {"pools": Shape("map", item=pool), "unknownSettings": Shape("list", item=Shape("text"))}
    shape = replace(settings_shape(), fields={**settings_shape().fields, **own})
    yield from _check(document, shape, ())
    for path in credentials_in(document.data):
        fix = "Remove the line: Azure keeps the value. Change it with the Azure CLI."
        yield in_file(
            "secret-in-clear", document.at(*path), f"{dotted(path)} holds a credential.", fix
        )


def _check(document: Document, shape: Shape, path: KeyPath) -> Iterator[Problem]:
    value, place, name = document.data, document.at(), dotted(path)
    if not shape.fits(value):
        yield in_file("invalid-value", place, *_mismatch(value, shape, name))
    elif shape.kind == "list":
        for index in range(len(value)):
            yield from _check(document.child(index), shape.child(index), (*path, index))
    elif shape.kind in ("map", "object"):
        yield from _check_keys(document, shape, path)
    elif path[-1] in VERSION_KEYS and not kubernetes_versions.is_version(value):
        yield in_file(
            "invalid-value",
            place,
            f'{name} cannot be "{value}".',
            'Write it like "1.33" or "1.33.2".',
        )
    elif shape is _POLICY and value not in shape.choices:
        yield in_file(
            "invalid-value", place, f'{name} cannot be "{value}".', "Use retain or delete."
        )


def _check_keys(document: Document, shape: Shape, path: KeyPath) -> Iterator[Problem]:
    seen: dict[str, str] = {}
    for key in document.data:
        if shape.kind == "object" and key not in shape.fields:
            yield in_file("unknown-key", document.at(key), *_unknown_key(key, shape, path))
            continue
        first = seen.setdefault(key.lower(), key)
        if first != key and path and path[-1] in CASELESS_MAPS:
            message = f'{dotted(path)} has both "{first}" and "{key}", which Azure takes for one.'
            yield in_file("duplicate-key", document.at(key), message, "Keep one of the two.")
        yield from _check(document.child(key), shape.child(key), (*path, key))


def _unknown_key(key: str, shape: Shape, path: KeyPath) -> tuple[str, str]:
    if key in shape.read_only:
        return f"{dotted((*path, key))} is set by Azure.", "Remove the line."
    message = f'{dotted(path) or "The spec"} has no property "{key}".'
    if key == POOL_LIST:
        return message, 'Put each pool under "pools", by its name.'
    if key == "properties":
        return message, "Move what it holds up one level."
    respelt = [name for name in shape.fields if folded(name) == folded(key)]
    meant = respelt[0] if respelt else key
    fix = suggest(meant, shape.fields)
    if not closest(meant, shape.fields):
        fix = f"Use a property of AKS API version {API_VERSION}. {fix}"
    return message, fix


def _mismatch(value: Any, shape: Shape, name: str) -> tuple[str, str]:
    if value is None:
        empty = {"map": ", {} to empty it,", "list": ", [] to empty it,"}.get(shape.kind, ",")
        return f"{name} has no value.", f"Give it one{empty} or remove the line to leave it as is."
    if shape.kind == "text" and isinstance(value, bool):
        return f"{name} was read as {str(value).lower()}, not as text.", "Put the value in quotes."
    if shape.kind == "text" and isinstance(value, int | float):
        written = value.text if isinstance(value, WrittenFloat) else value
        return f"{name} was read as the number {value}.", f'Write "{written}" in quotes.'
    return f"{name} is not valid.", f"It should be {KIND_IN_WORDS[shape.kind]}."
