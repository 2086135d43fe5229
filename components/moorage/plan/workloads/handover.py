"""What a parked release needs on its way back to Helm. `pulumi destroy` has nothing else."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Self

import jsonpointer

from moorage.base.problems import Json
from moorage.base.yaml_output import as_yaml
from moorage.kube import helm
from moorage.kube.comparing import canonical, differences
from moorage.kube.objects import Ref
from moorage.kube.patching import merge, patch_between
from moorage.model.chart_values import with_value


@dataclass(frozen=True)
class Handover:
    """Its field names are stored data."""

    revision: int
    """Helm's last one."""
    first: list[Json] = field(repr=False)
    """The release's objects, as the files had them when it was parked."""
    today: list[Json] = field(repr=False)
    changed: bool = False
    """They differed at some time, so Helm no longer owns all of their fields."""
    version: str = ""
    values: Json | None = field(default=None, repr=False)
    secret_values: list[str] = field(default_factory=list)

    def as_text(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def noting_changes(self) -> Self:
        before, now = _by_ref(self.first), _by_ref(self.today)
        same = before.keys() == now.keys() and not any(differences(before[r], now[r]) for r in now)
        return replace(self, changed=self.changed or not same)


def next_revision(last: Json, handover: Handover) -> Json:
    """The revision from which Helm's next upgrade finds what to change and what to remove."""
    chart = last.get("chart") or {}
    version = {"version": handover.version} if handover.version else {}
    return last | {
        "version": last["version"] + 1,
        "manifest": as_yaml(*_todays_manifest(last, handover)),
        "config": _todays_values(last.get("config") or {}, handover),
        "chart": chart | {"metadata": (chart.get("metadata") or {}) | version},
        # Helm 4 follows the last revision. Its server-side apply would stop at moorage's fields.
        "apply_method": "csa",
    }


def is_listed_as(ref: Ref, listed: Ref, namespace: str) -> bool:
    """Whether an entry of a manifest, which may leave out its namespace, is this object."""
    named = (ref.group, ref.kind, ref.name) == (listed.group, listed.kind, listed.name)
    return named and ref.namespace in ("", listed.namespace or namespace)


def _todays_manifest(last: Json, handover: Handover) -> Iterator[Json]:
    """Helm's own manifest with our edits. A field that only ran there must not enter it.

    Helm would remove that field at its next upgrade, and so restart pods.
    """
    first, today = _by_ref(handover.first), _by_ref(handover.today)
    known = set()
    for document in helm.documents_in(last.get("manifest") or "", "the release's manifest"):
        body, listed = document.data, Ref.of(document.data)
        ref = next((r for r in first | today if is_listed_as(r, listed, last["namespace"])), None)
        known.add(ref)
        if ref is None or ref not in first:
            yield today.get(ref, body) if ref else body
        elif ref in today:
            yield merge(body, patch_between(canonical(first[ref]), canonical(today[ref])))
    yield from (body for ref, body in today.items() if ref not in known and ref not in first)


def _todays_values(last: Json, handover: Handover) -> Json:
    """Those of the files, and the secret ones that only the release has."""
    if handover.values is None:
        return last
    values = handover.values
    for pointer in handover.secret_values:
        if (secret := jsonpointer.resolve_pointer(last, pointer, None)) is not None:
            values = with_value(values, pointer, secret)
    return values


def _by_ref(bodies: list[Json]) -> dict[Ref, Json]:
    return {Ref.of(each): each for each in bodies}
