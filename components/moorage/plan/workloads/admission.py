"""What the clusters' answers to dry runs mean for the plan.

Admission webhooks and defaults can store something else than was sent. So a step changes what
the answer shows, and not what the files and the live object differ in.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from moorage.base.findings import Finding, NotChecked
from moorage.base.problems import Json, Place, Problem, fingerprint
from moorage.kube import marks
from moorage.kube.cleaning import content
from moorage.kube.comparing import Difference, added_nulls, between_live, differences, listed
from moorage.kube.defaults import with_defaults
from moorage.kube.mutability import needing_replacement
from moorage.kube.objects import Ref, labels, with_metadata
from moorage.model.stack import Stack
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.causes import place_of
from moorage.plan.workloads.drift import overlapping, with_foreign_metadata
from moorage.plan.workloads.facts import Answer
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.steps import CopyStep, Plan, Step, Verb, Write

AnyStep = TypeVar("AnyStep", bound=Step)


def rehearsals(inputs: Inputs, plan: Plan) -> Iterator[Write]:
    """Every write that a run would cause in a member, Karmada's own included."""
    for step in plan.steps:
        if step.live and _karmada_lets_go(inputs, step):
            yield Write(step.cluster, step.ref, "update", step.phase, content(step.live), step.live)
        elif isinstance(step, CopyStep) and step.awaited and not step.left:
            verb: Verb = "update" if step.live else "create"
            yield Write(step.cluster, step.ref, verb, step.phase, _as_sent(step), step.live)
        elif step.live and step.action in ("drain", "delete"):
            verb = "update" if step.target else "delete"
            yield Write(step.cluster, step.ref, verb, step.phase, step.target or {}, step.live)


def is_news(write: Write, answer: Answer) -> bool:
    """Whether an answer makes the step another than the draft has."""
    if write.live and write.verb == "update":
        fixed = bool(needing_replacement(write.live, differences(write.body, write.live)))
        if answer.immutable != fixed:
            return True
    stored = answer.stored
    return bool(stored and (differences(write.body, stored) or added_nulls(write.body, stored)))


def as_stored(step: AnyStep, answer: Answer) -> AnyStep:
    """Keep of a step's changes those that would be stored, and add what admission would do."""
    if answer.immutable or not (answer.stored and step.live):
        return replace(step, stored=answer.stored, immutable=answer.immutable or None)
    real = differences(answer.stored, step.live) + added_nulls(answer.stored, step.live)
    asked = overlapping(real, step.changes)
    step = replace(
        step,
        stored=answer.stored,
        immutable=False,
        changes=overlapping(step.changes, real),
        admitted=between_live(e for e in real if e not in asked and not e.in_metadata),
    )
    if isinstance(step, CopyStep):
        return replace(step, overwrites=overlapping(step.overwrites, real), extras=_others(step))
    return step


def less_admitted(step: CopyStep, edited: bool) -> CopyStep:
    """Leave out the differences that admission made at an earlier write. They are no drift."""
    if not (step.recorded and (known := step.recorded.admitted)):
        return step

    def others(found: Sequence[Difference]) -> list[Difference]:
        # What admission adds can differ from write to write, as a time does.
        return [
            each
            for each in found
            if not (each.field in known and (each.extra or known[each.field] == _digest(each)))
        ]

    return replace(
        step,
        changes=step.changes if edited else others(step.changes),
        drift=others(step.drift),
        overwrites=others(step.overwrites),
        extras=others(step.extras),
        unexpected=others(step.unexpected),
    )


def admitted_fields(step: CopyStep) -> dict[str, str]:
    """For the record: where the cluster stores something else than it is sent."""
    found = differences(step.target, step.stored) if step.stored else ()
    known = step.recorded.admitted if step.recorded else {}
    return known | {each.field: _digest(each) for each in found}


def guard_answer(step: Step, answer: Answer | None) -> Iterator[Finding]:
    """Refuse what a cluster denies, and a change to pods that only its admission would make."""
    declared, cause = step.declared, step.verdict.cause
    if answer and answer.unchecked:
        yield NotChecked(f"whether {step.cluster} accepts the changes: {answer.unchecked}")
    if answer and answer.denial:
        place = (
            place_of(declared, step.cluster, next(iter(step.changes), None)) if declared else None
        )
        yield rejection(step.cluster, step.ref, place, answer.denial)
    if cause and cause in step.admitted and step.verdict.effect != "unchanged":
        message = (
            f"Admission in {step.cluster} would change {step.ref} at this write, and with it its "
            f"pods: {listed(step.admitted, 'after admission')}."
        )
        fix = "Write that value into the files and let it roll first, or exempt the object."
        problem = step.refusal("admission-restarts", step.verdict.place, message, fix)
        change = [step.cluster, str(step.ref), "admission", [each.field for each in step.admitted]]
        yield declared.workload.allow.judge("outage", change, problem) if declared else problem


def guard_plane_answers(stack: Stack, sent: Iterable[tuple[Json, Answer]]) -> Iterator[Finding]:
    """Refuse a template or policy that the control plane denies, or would store otherwise."""
    documents = {Ref.of(each.data): each for each in stack.policies}
    for body, answer in sent:
        ref = Ref.of(body)
        declared = stack.objects.get(ref)
        source = declared.source if declared else documents.get(ref)
        if answer.unchecked:
            yield NotChecked(f"whether {CONTROL_PLANE} accepts the changes: {answer.unchecked}")
        if answer.denial:
            place = source.at() if source else stack.at("controlPlane")
            problem = rejection(CONTROL_PLANE, ref, place, answer.denial)
            yield (
                replace(problem, fix="Correct it, or use `mode: managed`.") if declared else problem
            )
        # The dry run may have been in another namespace.
        found = (
            differences(body, {**answer.stored, "metadata": body["metadata"]})
            if answer.stored
            else []
        )
        if declared and (lost := [each for each in found if each.wanted]):
            message = (
                f"The control plane would not keep {ref} as it is: {listed(lost, found='there')}."
            )
            fix = "Upgrade its API server, or keep this `managed`."
            yield Problem(
                "field-dropped", str(ref), declared.source.at(*lost[0].path), message, fix
            )


def rejection(cluster: str, ref: Ref, place: Place | None, denial: str) -> Problem:
    # A server may quote the value that it rejects.
    reason = "" if ref.kind == "Secret" else f": {denial.rstrip('.')}"
    return Problem("rejected", str(ref), place, f"{cluster} rejects {ref}{reason}.", "Correct it.")


def _karmada_lets_go(inputs: Inputs, step: Step) -> bool:
    """Whether Karmada writes this copy one last time, to take its marks off."""
    lets_go = (
        step.action == "release"
        or (step.mode != "federated" and step.quiet)
        or step.action == "adopt"
    )
    written = marks.KARMADA_MANAGED in labels(step.live) and inputs.last_run.has_template(step.ref)
    return lets_go and written and step.action != "hold"


def _as_sent(step: CopyStep) -> Json:
    """The target as its writer sends it. Karmada adds its marks, and keeps those of others."""
    if not step.revision:
        return step.target
    body = step.target
    if step.live:
        body = with_foreign_metadata(body, step.recorded.body if step.recorded else body, step.live)
    own = {marks.KARMADA_MANAGED: "true", marks.REVISION: step.revision}
    return with_metadata(with_defaults(body), labels=own)


def _others(step: CopyStep) -> list[Difference]:
    return [each for each in step.extras if each.field not in admitted_fields(step)]


def _digest(each: Difference) -> str:
    return fingerprint(each.found, 12)
