"""Dry runs: what an API server would reject or drop is found before anything is written."""

from collections.abc import Iterator, Mapping

from moorage.base.findings import Finding, NotChecked
from moorage.base.problems import Json, Problem, fingerprint
from moorage.kube.comparing import differences, listed
from moorage.kube.defaults import with_defaults
from moorage.kube.objects import Ref
from moorage.live.client import ApiError, Client
from moorage.live.parallel import in_parallel
from moorage.live.workloads.write import edited
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.causes import place_of
from moorage.plan.workloads.steps import WRITING, CopyStep, Plan

_INVALID = (400, 422)
_PROBE = "moorage-probe"


def rehearse(plan: Plan, clients: Mapping[str, Client]) -> Iterator[Finding]:
    """Send each write as a dry run, and yield what a server rejects or drops."""
    steps = [s for s in plan.steps if isinstance(s, CopyStep) and s.action in WRITING]
    missing = {(w.cluster, w.ref.name) for w in plan.writes if w.ref.kind == "Namespace"}

    def in_member(name: str) -> list[Finding]:
        found: list[Finding] = []
        for step in (each for each in steps if each.cluster == name):
            found += _rehearse(step, clients[name], (name, step.ref.namespace) in missing)
            if found and isinstance(found[-1], NotChecked):
                break
        return found

    for found in in_parallel({step.cluster for step in steps}, in_member).values():
        yield from found
    if CONTROL_PLANE in clients:
        yield from dropped_fields(plan, clients[CONTROL_PLANE])
    elif plan.barrier:
        yield NotChecked("templates and policies against the control plane, which is not there yet")


def _rehearse(step: CopyStep, client: Client, lacks_namespace: bool) -> Iterator[Finding]:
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
            message = f"{step.cluster} rejects {step.ref}.{reason}"
            yield step.refusal("rejected", place, message, "Correct it.")
        elif error.status == 403 and " cannot " in error.problems[0].message:
            yield NotChecked(f"whether {step.cluster} accepts the changes: a dry run is forbidden")


def dropped_fields(plan: Plan, control_plane: Client) -> Iterator[Problem]:
    """A control plane older than a member drops what it does not know, and the pods would roll."""
    declared = {step.ref: step.declared for step in plan.steps if step.declared}
    seen = set()
    for each in plan.resources:
        if (
            each.cluster != CONTROL_PLANE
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
                yield Problem(
                    "rejected",
                    str(each.ref),
                    source.at(),
                    message,
                    "Correct it, or upgrade the control plane.",
                )
            continue
        if lost := [one for one in found if one.found is None and one.wanted]:
            message = (
                f"The control plane would drop part of {each.ref}: {listed(lost, found='there')}."
            )
            yield Problem(
                "field-dropped",
                str(each.ref),
                source.at(*lost[0].path),
                message,
                "Upgrade its API server, or keep this `managed`.",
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
