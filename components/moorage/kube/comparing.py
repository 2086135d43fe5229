"""Whether two objects mean the same to the API server, and if not, in which fields."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal

from moorage.base.document import KeyPath
from moorage.base.problems import Json
from moorage.base.secrecy import MASK
from moorage.kube import marks
from moorage.kube.cleaning import content, has_node_ports
from moorage.kube.defaults import with_defaults
from moorage.kube.objects import built_in_kind, copied, dig, labels, maps_at, with_metadata
from moorage.kube.patching import same
from moorage.kube.showing import shown, without_secrets

# The server drops these when they are empty. Any other `{}` counts: it changes a pod's hash.
_MAPS = frozenset(
    {"annotations", "binaryData", "data", "labels", "limits", "matchLabels", "metadata"}
    | {"nodeSelector", "parameters", "requests", "volumeAttributes"}
)
_ZERO_IS_ABSENT = frozenset(
    {"apiGroup", "effect", "host", "hostIPC", "hostNetwork", "hostPID", "hostPort", "key"}
    | {"initialDelaySeconds", "medium", "minReadySeconds", "name", "nodePort", "paused"}
    | {"priorityClassName", "publishNotReadyAddresses", "readOnly", "serviceName", "stdin"}
    | {"stdinOnce", "subPath", "tty", "value", "workingDir", "healthCheckNodePort"}
)
# Under these parents the server keeps a zero, and it makes another pod template.
_ZERO_COUNTS = frozenset(
    {("csi", "readOnly"), ("options[]", "value")}
    | {("dataSource", "apiGroup"), ("dataSourceRef", "apiGroup")}
)
_QUANTITY = re.compile(
    r"([0-9]+\.?[0-9]*|\.[0-9]+)(?:([eE][-+]?[0-9]{1,2})|([KMGTPE]i|[numkMGTPE]))?"
)
_MAPS_OF_QUANTITIES = frozenset(
    {"capacity", "default", "defaultRequest", "hard", "limits", "max", "maxLimitRequestRatio"}
    | {"min", "overhead", "requests"}
)
_POWERS = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
# Fields that the cluster fills in and keeps when the files leave them out.
_LEFT_TO_THE_CLUSTER = {
    "Service": ("clusterIP", "clusterIPs", "ipFamilies"),
    "PersistentVolumeClaim": ("volumeName", "storageClassName"),
    "Pod": ("nodeName", "priority"),
    "HorizontalPodAutoscaler": ("metrics",),
}
NULL = ...
"""A null that only one side has. In a custom resource, that is not the same as absent."""
_SHOWN_DIFFERENCES = 8


@dataclass(frozen=True)
class Difference:
    path: KeyPath
    field: str
    """The path as people read it, with list items by name."""
    wanted: Any
    found: Any
    secret: bool = False
    reordered: bool = False
    """A list has the same items in another order."""
    in_files: Literal["wanted", "both", "neither"] = dataclasses.field(
        default="wanted", compare=False
    )
    """Which values are, or were, in the files. The others may be secrets."""

    @property
    def extra(self) -> bool:
        """Only the found object has this field."""
        return self.wanted is None

    @property
    def in_metadata(self) -> bool:
        return self.path[0] == "metadata"

    @property
    def is_private(self) -> bool:
        """Whether a report leaves out some of its values."""
        sides = zip((self.wanted, self.found), self._known, strict=True)
        return self.secret or any(without_secrets(v, self.path, known) != v for v, known in sides)

    @property
    def wanted_text(self) -> str:
        return self._show(self.wanted, self._known[0])

    @property
    def found_text(self) -> str:
        return self._show(self.found, self._known[1])

    def describe(self, wanted: str = "in the files", found: str = "live") -> str:
        return f"{self.field} is {self.wanted_text} {wanted} and {self.found_text} {found}"

    @property
    def _known(self) -> tuple[bool, bool]:
        # A change of order shows names only.
        return (
            self.reordered or self.in_files != "neither",
            self.reordered or self.in_files == "both",
        )

    def _show(self, value: Any, in_files: bool) -> str:
        if value is None or value is NULL:
            return "absent" if value is None else "null"
        return MASK if self.secret else shown(value, self.path, in_files)


def between_live(found: Iterable[Difference]) -> list[Difference]:
    """For differences in which the wanted side does not come from the files either."""
    return [replace(each, in_files="neither") for each in found]


def differences(wanted: Json, found: Json) -> list[Difference]:
    """Every field in which `found` is not what `wanted` asks for."""
    # The usual case in a large fleet, and much cheaper than the full comparison.
    if _is_equal(wanted, found):
        return []
    left, right = canonical(filled_from(wanted, found)), canonical(found)
    kind = built_in_kind(wanted)
    return [
        replace(each, secret=True) if kind == "Secret" else each
        for each in _walk(left, right, (), "")
        if not _same_quantity(kind, each.path, each.wanted, each.found)
    ]


def _is_equal(wanted: Json, found: Json) -> bool:
    """Only a custom resource can have `true` in a field that also takes `1`."""
    return wanted == found if built_in_kind(wanted) else same(wanted, found)


def added_nulls(wanted: Json, found: Json) -> list[Difference]:
    """The nulls of a custom resource that `found` lacks. `differences` overlooks them."""
    backwards = () if built_in_kind(wanted) else differences(found, wanted)
    return [replace(each, wanted=NULL, found=None) for each in backwards if each.found is NULL]


def canonical(body: Json) -> Json:
    result = with_defaults(content(body))
    # Set on a template whenever an autoscaler is found, so it says nothing of the content.
    labels(result).pop(marks.RETAIN_REPLICAS, None)
    if built_in_kind(body) not in (None, "CustomResourceDefinition"):
        result = _tidy(result)
    result["metadata"] = {"labels": {}, "annotations": {}, **result["metadata"]}
    return result


def filled_from(wanted: Json, live: Json) -> Json:
    """`wanted`, with the live value of each field that it leaves to the cluster."""
    kind = built_in_kind(wanted)
    if kind == "ServiceAccount" and "secrets" in live:
        return {"secrets": live["secrets"], **wanted}
    if kind == "Job":
        return _job_filled_from(wanted, live)
    if kind not in _LEFT_TO_THE_CLUSTER or not isinstance(wanted.get("spec"), dict):
        return wanted
    spec, running = copied(wanted["spec"]), live.get("spec") or {}
    keys = list(_LEFT_TO_THE_CLUSTER[kind]) if spec.get("type") != "ExternalName" else []
    if running.get("clusterIP") == "None" != spec.get("clusterIP"):
        keys = ["ipFamilies"]
    if spec.get("type") == "LoadBalancer" and spec.get("externalTrafficPolicy") == "Local":
        keys.append("healthCheckNodePort")
    spec |= {key: running[key] for key in keys if spec.get(key) is None and key in running}
    if has_node_ports(wanted):
        taken = {port.get("name"): port.get("nodePort") for port in maps_at(running, "ports")}
        for port in maps_at(spec, "ports"):
            if not port.get("nodePort") and taken.get(port.get("name")):
                port["nodePort"] = taken[port.get("name")]
    return {**wanted, "spec": spec}


def _job_filled_from(wanted: Json, live: Json) -> Json:
    if not labels(content(wanted)):
        # A Job that is created without labels gets those of its pods.
        given = labels(dig(wanted, "spec", "template")).items() & labels(live).items()
        wanted = with_metadata(wanted, labels=dict(sorted(given)))
    if dig(wanted, "spec", "backoffLimitPerIndex") is None:
        return wanted
    # Format 1 sent a 6 here, which such a Job keeps.
    return {**wanted, "spec": {"backoffLimit": dig(live, "spec", "backoffLimit"), **wanted["spec"]}}


def quantity(value: object) -> Decimal | None:
    """The amount that `500m` or `1Gi` stands for."""
    if not (match := _QUANTITY.fullmatch(str(value))):
        return None
    number, exponent, suffix = match.groups("")
    if suffix.endswith("i"):
        return Decimal(number) * Decimal(1024) ** ("KMGTPE".index(suffix[0]) + 1)
    return Decimal(number + exponent).scaleb(_POWERS.get(suffix, 0))


def _tidy(value: Any, key: str = "") -> Any:
    if isinstance(value, list):
        return [_tidy(item, f"{key}[]") for item in value]
    if not isinstance(value, dict) or (key in _MAPS and key != "metadata"):
        return value
    result = {}
    for name, item in value.items():
        tidy = _tidy(item, name)
        dropped = name in _MAPS or (name in _ZERO_IS_ABSENT and (key, name) not in _ZERO_COUNTS)
        if not (tidy is None or tidy == [] or (dropped and not tidy)):
            result[name] = tidy
    return result


def _walk(left: Any, right: Any, path: KeyPath, field: str) -> Iterator[Difference]:
    if same(left, right):
        return
    if isinstance(left, dict) and isinstance(right, dict):
        for key in {**left, **right}:
            step = f".{key}" if key.isidentifier() else f'["{key}"]'
            found = NULL if key not in left and right[key] is None else right.get(key)
            yield from _walk(left.get(key), found, (*path, key), field + step)
    elif isinstance(left, list) and isinstance(right, list):
        yield from _walk_lists(left, right, path, field)
    else:
        yield Difference(path, field.lstrip("."), left, right)


def _walk_lists(
    left: list[Any], right: list[Any], path: KeyPath, field: str
) -> Iterator[Difference]:
    ours, theirs = _names(left), _names(right)
    if ours is not None and theirs is not None:
        shared = [name for name in ours if name in theirs]
        if shared != [name for name in theirs if name in ours]:
            order = f"the order of {field.lstrip('.')}"
            yield Difference(path, order, list(ours), list(theirs), reordered=True)
        for name, index in (theirs | ours).items():
            a = dig(left, ours[name]) if name in ours else None
            b = dig(right, theirs[name]) if name in theirs else None
            yield from _walk(a, b, (*path, index), f"{field}[{name}]")
    elif len(left) == len(right):
        for index, (a, b) in enumerate(zip(left, right, strict=True)):
            yield from _walk(a, b, (*path, index), f"{field}[{index}]")
    else:
        yield Difference(path, field.lstrip("."), left, right)


def _names(items: list[Any]) -> dict[str, int] | None:
    names = {
        dig(item, "name"): index
        for index, item in enumerate(items)
        if isinstance(dig(item, "name"), str)
    }
    return names if len(names) == len(items) else None


def _same_quantity(kind: str | None, path: KeyPath, left: Any, right: Any) -> bool:
    amounts = path[0] == "spec" and (
        path[-1] in ("sizeLimit", "divisor", "averageValue")
        or not _MAPS_OF_QUANTITIES.isdisjoint(path[-2:-1])
    )
    if not amounts or quantity(left) is None or quantity(left) != quantity(right):
        return False
    # A StatefulSet compares its templates as text, so 1Mi for 1048576 restarts its pods.
    as_text = kind == "StatefulSet" and path[:2] == ("spec", "template")
    return not as_text or _notation(left) == _notation(right)


def _notation(value: object) -> str:
    """The server respells a quantity, but stays in its notation wherever that needs a suffix."""
    text, amount = str(value), Fraction(quantity(value) or 0)
    if amount and text.endswith("i") and amount % 1024 == 0:
        return "binary"
    if amount and re.search(r"[eE][-+]?[0-9]", text) and (amount % 1000 == 0 or amount % 1):
        return "exponent"
    return "decimal"


def listed(changes: Sequence[Difference], wanted: str = "in the files", found: str = "live") -> str:
    """The first few differences in words, and the field of every other: a word covers them all."""
    first = [each.describe(wanted, found) for each in changes[:_SHOWN_DIFFERENCES]]
    more = ", ".join(each.field for each in changes[_SHOWN_DIFFERENCES:])
    return "; ".join([*first, f"and {more} differ too"] if more else first)
