"""Plan one object in each cluster that is to hold it."""

from dataclasses import replace

from moorage.base.problems import Problem
from moorage.kube import marks
from moorage.kube.comparing import differences, filled_from
from moorage.kube.mutability import needs_replacement
from moorage.kube.objects import dig, labels, replicas
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads import drift
from moorage.plan.workloads.inputs import Context, essence, listed, place_of
from moorage.plan.workloads.record import RecordedCopy, version_of
from moorage.plan.workloads.steps import Phase, Step
from moorage.plan.workloads.wanted import Wanted


def plan_copies(cx: Context, wanted: Wanted, rewritten: bool) -> list[Step]:
    """`rewritten` says that this run changes what the control plane sends for the object."""
    declared, steps = wanted.declared, []
    for cluster, (body, counts) in wanted.recorded.items():
        if declared.mode != "observed":
            before = cx.recorded[declared.ref].get(cluster)
            cx.plan.record.copies[cluster, declared.ref] = RecordedCopy(
                body,
                declared.mode,
                declared.workload.key,
                counts,
                unwritten=before.unwritten if before else "",
                deletable=declared.deletable,
            )
    for cluster, body in wanted.copies.items():
        live = cx.facts.live(cluster, declared.ref)
        free = wanted.autoscaled or (wanted.uncertain and declared.schedule.weights is not None)
        step = Step(
            cluster,
            declared.ref,
            declared.workload.key,
            declared.mode,
            "keep",
            live,
            drift.aligned(body, live, free) if live else body,
            declared,
            autoscaled=wanted.autoscaled,
            uncertain=wanted.uncertain,
            phase=Phase.of(body),
        )
        _plan_copy(cx, wanted, step, rewritten)
        steps.append(step)
    return steps


def _plan_copy(cx: Context, wanted: Wanted, step: Step, rewritten: bool) -> None:
    applied = cx.recorded[step.ref].get(step.cluster)
    if step.mode == "observed":
        _observe(cx, step)
    elif step.cluster in wanted.declared.held:
        _hold(cx, step, applied)
    elif wanted.federated:
        _federate(cx, step, applied, wanted.federated.revision, rewritten)
    else:
        _manage(cx, step, applied)
    if step.live and step.changes and step.action != "hold":
        _judge_replacement(cx, step)
        key = (step.cluster, step.ref)
        if step.mode == "managed" or not _follows_template(cx, step, applied):
            due = replace(cx.plan.record.copies[key], unwritten=version_of(step.live))
            cx.plan.record.copies[key] = due


def _observe(cx: Context, step: Step) -> None:
    assert step.declared and step.target
    step.action = "observe"
    if step.cluster not in cx.facts.clusters:
        return
    if step.live is None:
        cx.drifted(step.declared.place, f"{step.ref} is observed, and is not in {step.cluster}.")
    elif drift := differences(step.target, step.live):
        step.drift = drift
        place = place_of(step.declared, step.cluster, drift[0])
        cx.drifted(
            place, f"{step.ref} in {step.cluster} is observed, and differs: {listed(drift)}."
        )


def _hold(cx: Context, step: Step, applied: RecordedCopy | None) -> None:
    assert step.target
    step.action = "hold"
    key = (step.cluster, step.ref)
    if applied:
        mine = cx.plan.record.copies[key]
        cx.plan.record.copies[key] = replace(applied, mode=mine.mode, held=True)
    else:
        del cx.plan.record.copies[key]
    if step.live:
        step.changes = differences(step.target, step.live)
        step.drift = differences(drift.baseline(applied, step), step.live) if applied else []


def _manage(cx: Context, step: Step, applied: RecordedCopy | None) -> None:
    assert step.declared
    tracked = cx.state.entry(step.cluster, step.ref) is not None
    if step.live is None:
        step.action, step.awaited = "create", True
        if tracked:
            drift.ask_to_restore(cx, step.declared, step.cluster)
        return
    if applied is None:
        drift.check_owner(cx, step)
    drift.pass_gate(cx, step, applied, keeps_extras=True)
    if step.changes:
        step.action, step.awaited = "update", True
    elif applied is None or applied.left or applied.mode != step.mode:
        step.action = "adopt"


def _follows_template(cx: Context, step: Step, applied: RecordedCopy | None) -> bool:
    """Whether Karmada writes this copy already, so that it undoes any edit by itself."""
    return (
        labels(step.live).get(marks.KARMADA_MANAGED) == "true"
        and cx.facts.live(CONTROL_PLANE, step.ref) is not None
        and applied is not None
        and not applied.held
    )


def _federate(
    cx: Context, step: Step, applied: RecordedCopy | None, revision: str, rewritten: bool
) -> None:
    assert step.declared and step.target
    step.revision, live = revision, step.live
    if live is None:
        if rewritten or not step.uncertain:
            step.action, step.awaited = "create", True
        return
    if not _follows_template(cx, step, applied):
        if step.uncertain and applied and applied.mode == step.mode and not rewritten:
            return
        _take_over(cx, step, applied)
        return
    assert applied
    step.awaited = rewritten or labels(live).get(marks.REVISION) != revision
    if not (changes := differences(step.target, live)):
        return
    base = drift.baseline(applied, step)
    step.drift = differences(base, live)
    if not step.awaited:
        message = f"{step.ref} in {step.cluster} is not what Karmada sends: {listed(changes)}."
        fix = "Look for an admission webhook, or an override that the stack does not list."
        cx.drifted(place_of(step.declared, step.cluster, changes[0]), message, fix)
        return
    # What a webhook adds in the member, it adds again after this write.
    added = all(each.extra for each in step.drift)
    step.changes = differences(step.target, filled_from(base, live)) if added else changes
    step.action = "update" if step.changes else "keep"


def _take_over(cx: Context, step: Step, applied: RecordedCopy | None) -> None:
    assert step.declared and step.live and step.target
    declared, subject = step.declared, f"{step.ref} in {step.cluster}"
    if applied is None:
        drift.check_owner(cx, step)
    drift.pass_gate(cx, step, applied, keeps_extras=False)
    step.action, step.awaited = "update" if step.changes else "take over", True
    class_name = dig(step.live, "spec", "storageClassName")
    if step.ref.kind == "PersistentVolumeClaim" and class_name != dig(
        step.target, "spec", "storageClassName"
    ):
        message = f"Karmada would drop the storageClassName of {subject}, which cannot change."
        cx.refuse(declared.source.at("spec"), message, f"Write `storageClassName: {class_name}`.")
    reason = declared.schedule.open_reason
    new_template = cx.facts.live(CONTROL_PLANE, step.ref) is None
    if reason and declared.policy and new_template and replicas(step.live):
        message = f"The takeover of {step.ref} can move its running pods, since {reason}."
        fix = "Take it over with weights that equal its replicas, and edit the policy afterwards."
        problem = Problem(declared.policy.at("spec", "placement"), message, fix)
        cx.allows(declared, "overwrite", [str(step.ref), declared.policy.data["spec"]], problem)


def _judge_replacement(cx: Context, step: Step) -> None:
    assert step.declared and step.live
    if not (fixed := [each for each in step.changes if needs_replacement(step.live, each)]):
        return
    step.action, place = "replace", place_of(step.declared, step.cluster, fixed[0])
    loss = ", with its data" if step.ref.kind == "PersistentVolumeClaim" else ""
    message = (
        f"{step.ref} in {step.cluster} would be deleted{loss} and created again, since this "
        f"cannot change in place: {listed(fixed)}."
    )
    if step.mode == "federated":
        cx.refuse(
            place, message, "Karmada replaces nothing. Make this change under `mode: managed`."
        )
    else:
        problem = Problem(place, message, "Put it back, or declare a new object beside this one.")
        change = [step.cluster, str(step.ref), essence(fixed)]
        cx.allows(step.declared, "replace", change, problem)
