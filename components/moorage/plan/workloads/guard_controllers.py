"""The files and Karmada do not fight another controller over a field."""

from collections.abc import Iterator, Sequence

from moorage.base.findings import Finding
from moorage.base.problems import Json, Problem, warning
from moorage.kube.comparing import Difference
from moorage.kube.field_paths import positions, value_at
from moorage.kube.retention import retained
from moorage.kube.writers import ControllerField, controller_fields
from moorage.plan.workloads.causes import place_of
from moorage.plan.workloads.controlled import controlled, erased
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.steps import CopyStep


def guard_controllers(inputs: Inputs, step: CopyStep) -> Iterator[Finding]:
    if step.route == "takeover" and (fields := erased(step)):
        yield _erasure(step, fields)
    elif step.route in ("managed", "takeover", "follows Karmada"):
        yield from _pinned(inputs, step)
    if step.mode == "federated" and step.live and step.route != "held":
        yield from _merged_back(step, step.live)


def _merged_back(step: CopyStep, live: Json) -> Iterator[Problem]:
    """Refuse to take an item out of a list that Karmada merges with the member's."""
    for each in step.changes:
        if (
            each.extra
            and isinstance(live.get(str(each.path[0])), list)
            and retained(live, (str(each.path[0]),))
        ):
            message = f"Karmada keeps {each.field} of {step.label}, so its removal never arrives."
            place = place_of(step.declared, step.cluster, each)
            yield step.refusal(
                "removal-never-arrives", place, message, "Make this change under `mode: managed`."
            )


def _erasure(step: CopyStep, fields: Sequence[ControllerField]) -> Finding:
    named = [f"{each.field}, which {each.writer} writes" for each in fields]
    message = f"Karmada writes all of {step.label}, and would erase or undo {'; '.join(named)}."
    fix = "Keep it `managed`, or stop that controller from writing this object first."
    workload = step.declared.workload
    problem = step.refusal("erases-field", workload.entry.at("mode"), message, fix)
    return workload.allow.judge("other-owner", [step.cluster, str(step.ref), named], problem)


def _pinned(inputs: Inputs, step: CopyStep) -> Iterator[Problem]:
    # As the files have it, without the values that a Secret takes from the live object.
    declared = inputs.stack.objects[step.ref]
    files = declared.variants.get(step.cluster, declared.template)
    for each in controlled(step) if step.live else controller_fields(files):
        if value_at(files, each.path) is None:
            continue
        message = f"The files set {each.field} of {step.ref}, which {each.writer} writes."
        if step.mode == "federated":
            fix = "Karmada keeps setting it back. Use `mode: managed`."
        elif each.added:
            fix = "Take it out of the files. Its live value stays, unless you edit it there."
        else:
            fix = "Its live value stays, unless you edit it in the files."
        cause = Difference(positions(files, each.path), each.field, None, None)
        place = place_of(declared, step.cluster, cause)
        yield warning("left-to-controller", str(step.ref), place, message, fix)
