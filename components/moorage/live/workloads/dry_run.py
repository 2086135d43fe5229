"""Dry runs: what an API server would reject or drop is found before anything is written."""

from collections.abc import Iterator, Mapping

from moorage.base.problems import Json, Problem, fingerprint
from moorage.kube.comparing import differences
from moorage.kube.defaults import with_defaults
from moorage.kube.objects import Ref
from moorage.live.client import ApiError, Client
from moorage.live.parallel import in_parallel
from moorage.live.workloads.write import edited
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.inputs import listed, place_of
from moorage.plan.workloads.steps import Plan, Step

_INVALID = (400, 422)
_PROBE = "moorage-probe"


def rehearse(plan: Plan, clients: Mapping[str, Client]) -> None:
    steps = [step for step in plan.steps if step.action in ("create", "update", "replace")]
    missing = {(w.cluster, w.ref.name) for w in plan.writes if w.ref.kind == "Namespace"}

    def in_member(name: str) -> None:
        for step in (each for each in steps if each.cluster == name):
            if not _rehearse(plan, step, clients[name], (name, step.ref.namespace) in missing):
                plan.unchecked.append(f"whether {name} accepts the changes: a dry run is forbidden")
                return

    in_parallel({step.cluster for step in steps}, in_member)
    if CONTROL_PLANE in clients:
        plan.problems += dropped_fields(plan, clients[CONTROL_PLANE])
    elif plan.gate:
        plan.unchecked.append(
            "templates and policies against the control plane, which is not there yet"
        )


def _rehearse(plan: Plan, step: Step, client: Client, lacks_namespace: bool) -> bool:
    """False if this identity may not write."""
    assert step.target and step.declared
    target = with_defaults(step.target)
    try:
        if step.live and step.action == "update":
            client.replace(edited(step.live, target), dry_run=True)
        elif step.live or lacks_namespace:
            # Its own name is taken, or its namespace is yet to come.
            if step.ref.kind != "Service":
                client.create(_probe(target), dry_run=True)
        else:
            client.create(target, dry_run=True)
    except ApiError as error:
        if error.status in _INVALID:
            place = place_of(step.declared, step.cluster, next(iter(step.changes), None))
            reason = "" if step.ref.kind == "Secret" else f" {error.problems[0].message}"
            plan.problems.append(
                Problem(place, f"{step.cluster} rejects {step.ref}.{reason}", "Correct it.")
            )
        return not (error.status == 403 and " cannot " in error.problems[0].message)
    return True


def dropped_fields(plan: Plan, control_plane: Client) -> Iterator[Problem]:
    """A control plane older than a member drops what it does not know, and the pods would roll."""
    declared = {step.ref: step.declared for step in plan.steps if step.declared}
    seen = set()
    for each in plan.resources:
        if (
            each.cluster
            or each.how == "keep"
            or each.ref not in declared
            or each.ref.kind == "Secret"
        ):
            continue
        shape = fingerprint([each.ref.kind, _shape(each.body)], 16)
        if shape in seen or not control_plane.serves(each.ref.api_version, each.ref.kind):
            continue
        seen.add(shape)
        probe, source = _probe(each.body), declared[each.ref].source
        try:
            found = differences(probe, control_plane.create(probe, dry_run=True))
        except ApiError as error:
            if error.status in _INVALID and each.ref.kind != "CustomResourceDefinition":
                message = f"The control plane rejects {each.ref}. {error.problems[0].message}"
                yield Problem(source.at(), message, "Correct it, or upgrade the control plane.")
            continue
        if lost := [one for one in found if one.found is None and one.wanted]:
            message = (
                f"The control plane would drop part of {each.ref}: "
                f"{listed(lost).replace(' live', ' there')}."
            )
            yield Problem(
                source.at(*lost[0].path), message, "Upgrade its API server, or keep this `managed`."
            )


def _probe(body: Json) -> Json:
    ref = Ref.of(body)
    scope = {"namespace": "default"} if ref.namespace else {}
    name = ref.name if ref.kind == "CustomResourceDefinition" else _PROBE
    return {**body, "metadata": {**body["metadata"], "name": name, **scope}}


def _shape(value: object, key: str = "") -> object:
    """The fields without their values, so that a thousand alike need one request."""
    if isinstance(value, dict) and key not in (
        "labels",
        "annotations",
        "matchLabels",
        "data",
        "selector",
    ):
        return {name: _shape(item, name) for name, item in value.items()}
    return (
        sorted({fingerprint(_shape(item)) for item in value}) if isinstance(value, list) else None
    )
