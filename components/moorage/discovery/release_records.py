"""What discovery learns from a release's last record, with its secrets taken out at once."""

import base64
import binascii
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jsonpatch
from jsonpointer import JsonPointer

from moorage.base.document import KeyPath
from moorage.base.problems import Json
from moorage.kube import helm
from moorage.kube.cleaning import without_nulls
from moorage.kube.credentials import credential_paths
from moorage.kube.objects import Ref, built_in_kind, dig, labels, maps_at
from moorage.kube.writers import Owner

# A shorter text turns up inside a Secret's value by chance.
_SHORTEST_PART = 5


@dataclass(frozen=True)
class RecordedRelease:
    """A release in one cluster."""

    id: helm.ReleaseId
    revision: int
    status: str
    chart: str
    version: str
    values: Json = field(repr=False)
    secret_values: list[str]
    manifest: list[Json] = field(repr=False)
    """Without its Secrets."""
    hooks: list[Ref]
    crds: dict[str, str]
    kube_version: str = ""
    objects: dict[Ref, Json] = field(default_factory=dict, repr=False)
    """The entries of the manifest that run, with their namespaces."""
    drivers: frozenset[Owner] = frozenset()
    """The tools that run Helm for it."""


def last_records(secrets: Iterable[Json]) -> Iterator[Json]:
    """The last record of each release that is installed."""
    for *_, last in helm.histories(secrets).values():
        if helm.revision_of(last) and labels(last).get("status") != "uninstalled":
            yield last


def recorded_release(record: Json) -> RecordedRelease:
    release, label = helm.unpack(record), str(Ref.of(record))
    manifest = _objects(release.get("manifest"), label)
    secrets = [each for each in manifest if built_in_kind(each) == "Secret"]
    others = [each for each in manifest if built_in_kind(each) != "Secret"]
    hooks = [e for hook in maps_at(release, "hooks") for e in _objects(hook.get("manifest"), label)]
    definitions = (
        body
        for each in maps_at(release, "chart", "files")
        if each["name"].startswith("crds/") and each["name"].endswith((".yaml", ".yml", ".json"))
        for body in _objects(
            base64.b64decode(each.get("data") or "").decode(errors="replace"), label
        )
    )
    values = release.get("config") or {}
    secret = _secret_pointers(values, [*secrets, *hooks], others)
    removals = [{"op": "remove", "path": each} for each in reversed(secret)]
    return RecordedRelease(
        id=(Ref.of(record).namespace, labels(record)["name"]),
        revision=helm.revision_of(record),
        status=labels(record).get("status", "unknown"),
        chart=str(dig(release, "chart", "metadata", "name") or ""),
        version=str(dig(release, "chart", "metadata", "version") or ""),
        values=jsonpatch.apply_patch(values, removals),
        secret_values=secret,
        manifest=others,
        hooks=[Ref.of(each) for each in hooks],
        crds=helm.definition_digests(definitions),
    )


def _objects(manifest: str | None, label: str) -> list[Json]:
    bodies = (each.data for each in helm.documents_in(manifest or "", label))
    return [without_nulls(each) for each in bodies if dig(each, "metadata", "name")]


def _secret_pointers(values: Json, holders: list[Json], others: list[Json]) -> list[str]:
    """The values that look like a credential, or that the chart puts into Secrets alone."""
    as_text = json.loads(json.dumps(values), parse_int=str)
    named = set(credential_paths(as_text))
    hidden = [t for each in holders if built_in_kind(each) == "Secret" for t in _texts_in(each)]
    public = "\n".join(text for _, text in _leaves(others))

    def is_hidden(text: str) -> bool:
        inside = len(text) >= _SHORTEST_PART and any(text.strip() in each for each in hidden)
        return bool(text.strip()) and (inside or text in hidden) and text not in public

    return [
        JsonPointer.from_parts(path).path
        for path, text in _leaves(as_text)
        if path in named or is_hidden(text)
    ]


def _texts_in(secret: Json) -> Iterator[str]:
    """A Secret's values, also encoded: some charts are given them in base64."""
    yield from (text for _, text in _leaves(secret.get("stringData")))
    for _, encoded in _leaves(secret.get("data")):
        yield encoded
        try:
            yield base64.b64decode(encoded).decode(errors="replace")
        except (binascii.Error, ValueError):
            continue


def _leaves(data: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(data, str):
        yield path, data
    elif isinstance(data, dict | list):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _leaves(item, (*path, key))
