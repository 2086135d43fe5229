"""One stack writes an object. Each write leaves the stack's name on it, and adopting does not."""

from collections.abc import Iterator

from moorage.base.findings import Finding
from moorage.base.problems import Json, Place, Problem, warning
from moorage.kube import marks
from moorage.kube.objects import Ref, annotations, labels, with_metadata
from moorage.model.policies.selection import OVERRIDE_KINDS, PROPAGATION_KINDS
from moorage.model.stack import Declared, Stack
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.last_run import LastRun
from moorage.plan.workloads.steps import WRITING, CopyStep, Step

_FIX = "Keep it in one of the two stacks."


def signed_copy(inputs: Inputs, step: CopyStep, body: Json) -> Json:
    """A managed copy as it is sent: in this stack's name if its content is written."""
    last = annotations(step.live).get(marks.MANAGED_BY_STACK)
    name = inputs.stack_name if step.action in WRITING else last
    return with_metadata(body, annotations={marks.MANAGED_BY_STACK: name} if name else {})


def signed_for_plane(inputs: Inputs, body: Json) -> Json:
    return with_metadata(body, annotations={marks.FEDERATED_BY_STACK: inputs.stack_name})


def gives_up_its_mark(step: Step, stack: str) -> bool:
    """Whether a step lets go of a copy that has this stack's name on it."""
    lets_go = step.action in ("release", "drain") or (step.action == "observe" and step.recorded)
    return bool(lets_go) and annotations(step.live).get(marks.MANAGED_BY_STACK) == stack


def guard_copy_owner(inputs: Inputs, step: Step) -> Iterator[Finding]:
    """Refuse to write a copy that another stack wrote last, and warn when one is adopted."""
    by_karmada = marks.KARMADA_MANAGED in labels(step.live)
    mark = marks.FEDERATED_BY_STACK if by_karmada else marks.MANAGED_BY_STACK
    other = annotations(step.live).get(mark, inputs.stack_name)
    # Where this stack has the template, the template is asked.
    if other == inputs.stack_name or (by_karmada and inputs.last_run.has_template(step.ref)):
        return
    place = step.declared.place if step.declared else inputs.stack.at("workloads")
    if step.action in (*WRITING, "take over", "drain", "delete") or (
        by_karmada and step.action == "adopt"
    ):
        yield _refusal(step.ref, step.cluster, other, place, step.declared)
    elif step.action == "adopt":
        message = f"The stack {other} last wrote {step.label}, so writing it will need a word."
        yield warning("other-stack", str(step.ref), place, message, _FIX)


def guard_plane_owner(
    inputs: Inputs, live: Json | None, place: Place, user: Declared | None
) -> Iterator[Finding]:
    """Refuse a template or policy of another stack's: each would delete it when it lets go."""
    other = annotations(live).get(marks.FEDERATED_BY_STACK, inputs.stack_name)
    if live and other != inputs.stack_name:
        yield _refusal(Ref.of(live), "the control plane", other, place, user)


def is_forgotten(stack: Stack, last_run: LastRun, live: Json) -> bool:
    """Whether this stack federated an object, and neither its state nor its files say so."""
    signer = annotations(live).get(marks.FEDERATED_BY_STACK)
    if signer is None or live["kind"] in (*PROPAGATION_KINDS, *OVERRIDE_KINDS):
        return False
    if live["metadata"].get("deletionTimestamp"):
        return False
    declared = stack.objects.get(ref := Ref.of(live))
    wanted = declared is not None and declared.mode == "federated"
    return signer == last_run.stack_name and not (wanted or last_run.has_template(ref))


def guard_forgotten_templates(inputs: Inputs) -> Iterator[Problem]:
    """Refuse to leave an object with Karmada after a killed takeover. No run would let it go."""
    stack = inputs.stack
    in_plane = inputs.facts.plane.objects
    forgotten = [
        ref for ref, live in in_plane.items() if is_forgotten(stack, inputs.last_run, live)
    ]
    for ref in sorted(forgotten):
        message = f"A run handed {ref} to Karmada, and was killed before it saved that."
        if ref in stack.objects:
            place = stack.objects[ref].workload.entry.at()
            remedy = "run `up` once with `mode: federated`"
        else:
            place = stack.at("workloads")
            remedy = "put its workload back, with `mode: federated`, and run `up` once"
        fix = f"Finish it: {remedy}. Then make this change."
        yield Problem("unsaved-takeover", str(ref), place, message, fix)


def _refusal(ref: Ref, where: str, other: str, place: Place, user: Declared | None) -> Finding:
    message = f"The stack {other} writes {ref} in {where}, and two stacks would undo each other."
    problem = Problem("other-stack", str(ref), place, message, _FIX)
    change = [where, str(ref), other]
    return user.workload.allow.judge("other-owner", change, problem) if user else problem
