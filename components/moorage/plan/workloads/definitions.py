"""Letting go of a CRD deletes its template, and with that every template of its kind."""

from collections.abc import Iterable, Iterator

from moorage.base.problems import Json, Problem, abridged
from moorage.kube.objects import Ref, defined_kind, dig, maps_at
from moorage.model.stack import Stack
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.last_run import LastRun


def served_kind(definition: Json) -> tuple[str, str] | None:
    """An API version and a kind under which a CRD's objects can be listed."""
    versions = [each["name"] for each in maps_at(definition, "spec", "versions") if each["served"]]
    if not (versions and (defined := defined_kind(definition))):
        return None
    return f"{defined[0]}/{versions[0]}", defined[1]


def leaving_definitions(stack: Stack, last_run: LastRun) -> dict[Ref, tuple[str, str]]:
    """The CRDs whose templates this run deletes, each with the kind that it serves."""
    return {
        ref: kind
        for barrier in last_run.barriers
        for ref in barrier.templates
        if ref.kind == "CustomResourceDefinition" and not _is_federated(stack, ref)
        if (entry := last_run.entry(CONTROL_PLANE, ref)) and (kind := served_kind(entry.outputs))
    }


def lasting(bodies: Iterable[Json]) -> set[Ref]:
    """Those that nobody has deleted."""
    return {Ref.of(each) for each in bodies if not dig(each, "metadata", "deletionTimestamp")}


def deletes_with_it(definition: Ref, templates: Iterable[Ref]) -> str:
    """Say which templates would go with a CRD's."""
    names = abridged([*map(str, sorted(templates))])
    return (
        f"Letting go of {definition} would delete {names} from the control plane, "
        "and Karmada may then delete their copies."
    )


def guard_definitions(inputs: Inputs) -> Iterator[Problem]:
    """Refuse to let go of a CRD while a template of its kind stays, this stack's or another's."""
    stack, last_run = inputs.stack, inputs.last_run
    for ref, (api_version, kind) in leaving_definitions(stack, last_run).items():
        live = lasting(inputs.facts.plane.of_kind(kind))
        others = (each for each in live if not last_run.has_template(each))
        own = (each for each in stack.objects if _is_federated(stack, each))
        typed = Ref.named(kind, "", "", api_version).typed
        if staying := {each for each in (*others, *own) if each.typed == typed}:
            declared = stack.objects.get(ref)
            place = declared.workload.entry.at("mode") if declared else stack.at("workloads")
            fix = "Keep the CRD federated for as long as they are."
            yield Problem("unasked-deletion", str(ref), place, deletes_with_it(ref, staying), fix)


def _is_federated(stack: Stack, ref: Ref) -> bool:
    return ref in stack.objects and stack.objects[ref].mode == "federated"
