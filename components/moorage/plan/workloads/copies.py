"""Plan an object's copy in each cluster that is to hold it."""

from dataclasses import replace

from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.comparing import added_nulls, differences, filled_from
from moorage.kube.health import unsettled
from moorage.kube.mutability import needing_replacement
from moorage.kube.objects import labels, replicas
from moorage.kube.patching import same
from moorage.kube.writers import scaler_of
from moorage.model.policies.documents import suspended_clusters
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.admission import as_stored, less_admitted
from moorage.plan.workloads.controlled import controlled, erased, left_alone, taken_from
from moorage.plan.workloads.drift import aligned, baseline, compared, overlapping
from moorage.plan.workloads.facts import binding_of
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.provenance import with_provenance
from moorage.plan.workloads.steps import WRITING, Action, CopyStep, Phase, Route
from moorage.plan.workloads.vanished import stays_gone
from moorage.plan.workloads.wanted import Wanted


def plan_copy(inputs: Inputs, wanted: Wanted, cluster: str, resent: bool) -> CopyStep:
    """`resent` says that this run changes what the control plane sends for the object."""
    declared, body = wanted.declared, wanted.copies[cluster]
    live = inputs.facts.live(cluster, declared.ref)
    route = _route(inputs, wanted, cluster, resent)
    scaled = bool(live and declared.mode != "federated" and scaler_of(live))
    autoscaled = scaled or (wanted.autoscaled and not _count_is_edited(inputs, wanted, cluster))
    free = autoscaled or (wanted.uncertain and declared.schedule.weights is not None)
    target = aligned(body, live, free) if live else body
    is_covered = cluster in declared.covers
    step = CopyStep(
        cluster=cluster,
        ref=declared.ref,
        workload=declared.workload.key,
        mode=declared.mode,
        route=route,
        action="keep",
        phase=Phase.of(body),
        live=live,
        target=target,
        wanted_count=None if is_covered or route == "observed" else replicas(target),
        assumed_count=_assumed_count(inputs, wanted, cluster),
        is_stuck=_is_stuck(inputs, wanted, cluster),
        declared=declared,
        recorded=inputs.recorded(declared.ref).get(cluster),
        autoscaled=autoscaled,
        uncertain=wanted.uncertain,
        revision=wanted.federated.revision if wanted.federated and route != "held" else None,
    )
    if stays_gone(inputs, step):
        return replace(step, route="gone")
    if live:
        step = _with_new_nulls(_with_differences(step, live, resent), live)
        before = step.recorded.body if step.recorded else None
        is_edited = step.awaited or not same(before, wanted.by_files.get(cluster))
        step = less_admitted(step, edited=is_edited)
    if answer := inputs.facts.answers.get((cluster, declared.ref)):
        step = as_stored(step, answer)
    step, action = with_provenance(step), _action(step)
    return replace(step, action=action, awaited=step.awaited or action in (*WRITING, "take over"))


def _is_stuck(inputs: Inputs, wanted: Wanted, cluster: str) -> bool:
    """Tell whether a copy that takes part in an evacuation is unready for another reason."""
    declared = wanted.declared
    before = inputs.last_run.record.copies.get((cluster, declared.ref))
    live = inputs.facts.live(cluster, declared.ref)
    if not (before and live and unsettled(live)):
        return False
    if cluster in declared.waiting and _was_evacuation_cut_short(inputs, wanted):
        # An earlier run waited for these pods in vain. The content that waits may fix them.
        return True
    if before.intent and before.intent.evacuates:
        return False
    is_read_again = before.held and inputs.evacuating
    if not (declared.covers or before.covers or is_read_again):
        return False
    # The pods of a cluster that comes back are awaited, unless they were stuck before it left.
    comes_back = before.held or cluster in before.covers
    was_stuck = bool(before.intent and before.intent.must_be_ready)
    return was_stuck or not comes_back


def _was_evacuation_cut_short(inputs: Inputs, wanted: Wanted) -> bool:
    copies = inputs.last_run.record.copies
    recorded = (copies.get((name, wanted.declared.ref)) for name in wanted.declared.variants)
    return any(copy and copy.intent and copy.intent.evacuates for copy in recorded)


def _assumed_count(inputs: Inputs, wanted: Wanted, cluster: str) -> int:
    """Take a skipped cluster to run the pods last seen ready, unless it was evacuated since."""
    if cluster in inputs.facts.clusters:
        return 0
    recorded = inputs.recorded(wanted.declared.ref)
    before = recorded.get(cluster)
    written = (copy for copy in recorded.values() if not (copy.held or copy.departure))
    was_evacuated = any(cluster in copy.covers for copy in written)
    was_evacuated |= any(_still_stands_in(inputs, wanted, name) for name in recorded)
    if before is None or before.departure or was_evacuated:
        return 0
    if before.intent and before.intent.must_be_ready:
        # The run that wrote it last did not see its pods get ready.
        return 0
    if wanted.autoscaled:
        return replicas(wanted.copies[cluster]) or 0
    # The record does not say which way a tie went.
    return min(before.counts or [replicas(before.body) or 0])


def _still_stands_in(inputs: Inputs, wanted: Wanted, cluster: str) -> bool:
    """Tell whether a run set out to end an evacuation, and did not get to shrink this copy."""
    ref = wanted.declared.ref
    intended = inputs.last_run.record.copies[cluster, ref]
    live = inputs.facts.live(cluster, ref)
    if not (live and intended.intent and intended.intent.evacuates) or cluster in intended.covers:
        return False
    return (replicas(live) or 0) > (replicas(wanted.copies.get(cluster, intended.body)) or 0)


def _count_is_edited(inputs: Inputs, wanted: Wanted, cluster: str) -> bool:
    """Whether the files change the count in a cluster that has no autoscaler of its own."""
    ref = wanted.declared.ref
    before, live = inputs.recorded(ref).get(cluster), inputs.facts.live(cluster, ref)
    if not (before and live) or scaler_of(live) or (cluster, ref) in inputs.autoscaled_copies:
        return False
    return replicas(before.body) != replicas(wanted.copies[cluster])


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
    # A run that meant to lift a hold may not have got to it.
    binding = inputs.facts.live(CONTROL_PLANE, binding_of(declared.ref))
    follows = recorded and not (recorded.held or cluster in suspended_clusters(binding, (cluster,)))
    if by_karmada and follows and inputs.facts.live(CONTROL_PLANE, declared.ref):
        return "follows Karmada"
    known = live is None or (recorded and recorded.mode == "federated")
    return "not chosen" if wanted.uncertain and known and not resent else "takeover"


def _with_differences(step: CopyStep, live: Json, resent: bool) -> CopyStep:
    """Compare with the live object, in the way that the step's route calls for."""
    if step.route == "not chosen":
        return step
    by_files, theirs = step.target, controlled(step)
    lost = erased(step) if theirs and step.route != "held" else []
    if step.route == "follows Karmada":
        theirs = [each for each in theirs if each not in lost]
    if theirs:
        step = replace(step, target=taken_from(by_files, live, left_alone(step, theirs)))
    if step.route in ("managed", "takeover"):
        step = compared(step, live, theirs)
        if not lost:
            return step
        # What a controller loses is a change, and has a refusal of its own: it is no drift.
        target = taken_from(step.target, by_files, lost)
        return replace(step, target=target, changes=differences(target, live))
    changes = differences(step.target, live)
    if step.route == "observed":
        return replace(step, drift=changes)
    # Karmada undoes any edit of a copy that follows it, so nothing there can be overwritten.
    awaited = step.route != "held" and (resent or labels(live).get(marks.REVISION) != step.revision)
    if step.recorded is None or not (changes or step.route == "held"):
        return replace(step, changes=changes, awaited=awaited)
    base = baseline(step, step.recorded, live, theirs)
    drift = differences(base, live)
    if step.route != "held" and not awaited:
        return replace(step, drift=drift, unexpected=changes)
    if awaited and all(each.extra for each in drift):
        # What a webhook adds in the member, it adds again after this write.
        changes = differences(step.target, filled_from(base, live))
    return replace(step, changes=changes, drift=drift, awaited=awaited)


def _with_new_nulls(step: CopyStep, live: Json) -> CopyStep:
    """Add the nulls that this edit brings. An older one that is not live is no drift."""
    if step.route == "observed" or not (
        step.recorded and (nulls := added_nulls(step.target, live))
    ):
        return step
    nulls = overlapping(nulls, added_nulls(step.target, step.recorded.body))
    return replace(step, changes=[*step.changes, *nulls])


def _action(step: CopyStep) -> Action:
    if step.route in ("observed", "held", "not chosen"):
        return "observe" if step.route == "observed" else "hold" if step.route == "held" else "keep"
    if step.live is None:
        return "create"
    if step.changes:
        expected = bool(needing_replacement(step.live, step.changes))
        return "replace" if (expected if step.immutable is None else step.immutable) else "update"
    if step.route == "takeover":
        return "take over"
    before = step.recorded
    tracked = before and not before.departure and before.mode == step.mode
    return "adopt" if step.route == "managed" and not tracked else "keep"
