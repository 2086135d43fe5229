"""Plan an object's copy in each cluster that is to hold it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.comparing import differences, filled_from
from moorage.kube.mutability import needing_replacement
from moorage.kube.objects import labels
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.admission import as_stored
from moorage.plan.workloads.drift import aligned, baseline, compared
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.record import Key, RecordedCopy, version_of
from moorage.plan.workloads.steps import WRITING, Action, CopyStep, Phase, Route
from moorage.plan.workloads.wanted import Wanted


def plan_copy(inputs: Inputs, wanted: Wanted, cluster: str, resent: bool) -> CopyStep:
    """`resent` says that this run changes what the control plane sends for the object."""
    declared, body = wanted.declared, wanted.copies[cluster]
    live = inputs.facts.live(cluster, declared.ref)
    route = _route(inputs, wanted, cluster, resent)
    free = wanted.autoscaled or (wanted.uncertain and declared.schedule.weights is not None)
    step = CopyStep(
        cluster=cluster,
        ref=declared.ref,
        workload=declared.workload.key,
        mode=declared.mode,
        route=route,
        action="keep",
        phase=Phase.of(body),
        live=live,
        target=aligned(body, live, free) if live else body,
        declared=declared,
        recorded=inputs.recorded(declared.ref).get(cluster),
        autoscaled=wanted.autoscaled,
        uncertain=wanted.uncertain,
        revision=wanted.federated.revision if wanted.federated and route != "held" else None,
    )
    step = _with_differences(step, live, resent) if live else step
    if answer := inputs.facts.answers.get((cluster, declared.ref)):
        step = as_stored(step, answer)
    action = _action(step)
    return replace(step, action=action, awaited=step.awaited or action in (*WRITING, "take over"))


def record_copies(
    inputs: Inputs, wanted: Wanted, steps: Iterable[CopyStep]
) -> Iterator[tuple[Key, RecordedCopy]]:
    """What the record is to say of each copy."""
    declared, planned = wanted.declared, {step.cluster: step for step in steps}
    for cluster, body in wanted.by_files.items() if declared.mode != "observed" else ():
        before, step = inputs.recorded(declared.ref).get(cluster), planned.get(cluster)
        key, unwritten = (cluster, declared.ref), before.unwritten if before else None
        if step and step.route == "held":
            if before:
                yield key, replace(before, mode=declared.mode, held=True)
            continue
        if step and step.live and step.changes and step.route != "follows Karmada":
            unwritten = version_of(step.live)
        counts = [each.get(cluster, 0) for each in wanted.ties]
        copy = RecordedCopy(body, declared.mode, declared.workload.key, counts, unwritten)
        yield key, replace(copy, deletable=declared.deletable)


def _route(inputs: Inputs, wanted: Wanted, cluster: str, resent: bool) -> Route:
    declared = wanted.declared
    if declared.mode == "observed":
        return "observed"
    if cluster in declared.held:
        return "held"
    if declared.mode == "managed":
        return "managed"
    live = inputs.facts.live(cluster, declared.ref)
    recorded = inputs.recorded(declared.ref).get(cluster)
    by_karmada = labels(live).get(marks.KARMADA_MANAGED) == "true"
    if (
        by_karmada
        and inputs.facts.live(CONTROL_PLANE, declared.ref)
        and recorded
        and not recorded.held
    ):
        return "follows Karmada"
    known = live is None or (recorded and recorded.mode == "federated")
    return "not chosen" if wanted.uncertain and known and not resent else "takeover"


def _with_differences(step: CopyStep, live: Json, resent: bool) -> CopyStep:
    """Compare with the live object, in the way that the step's route calls for."""
    if step.route in ("managed", "takeover"):
        return compared(step, live)
    if step.route == "not chosen":
        return step
    changes = differences(step.target, live)
    if step.route == "observed":
        return replace(step, drift=changes)
    # Karmada undoes any edit of a copy that follows it, so nothing there can be overwritten.
    awaited = step.route != "held" and (resent or labels(live).get(marks.REVISION) != step.revision)
    if step.recorded is None or not (changes or step.route == "held"):
        return replace(step, changes=changes, awaited=awaited)
    base = baseline(step, step.recorded, live)
    drift = differences(base, live)
    if step.route != "held" and not awaited:
        return replace(step, drift=drift, unexpected=changes)
    if awaited and all(each.extra for each in drift):
        # What a webhook adds in the member, it adds again after this write.
        changes = differences(step.target, filled_from(base, live))
    return replace(step, changes=changes, drift=drift, awaited=awaited)


def _action(step: CopyStep) -> Action:
    if step.route in ("observed", "held", "not chosen"):
        return "observe" if step.route == "observed" else "hold" if step.route == "held" else "keep"
    if step.live is None:
        return "create"
    if step.changes:
        return "replace" if needing_replacement(step.live, step.changes) else "update"
    if step.route == "takeover":
        return "take over"
    before = step.recorded
    tracked = before and not before.departure and before.mode == step.mode
    return "adopt" if step.route == "managed" and not tracked else "keep"
