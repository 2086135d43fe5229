"""`onFailure: revert`: give each cluster that a change has reached what it had before."""

from collections.abc import Iterator
from dataclasses import replace

from moorage.base.findings import Finding
from moorage.base.problems import Json, Problem, warning
from moorage.kube.comparing import differences
from moorage.kube.defaults import with_defaults
from moorage.kube.health import unsettled
from moorage.kube.objects import Ref, with_replicas_of
from moorage.kube.patching import patch_between
from moorage.plan.stages.freezing import only_in, with_contents
from moorage.plan.stages.memory import Change
from moorage.plan.stages.pending import Pending
from moorage.plan.stages.steps import Undo
from moorage.plan.stages.waves import contents_of, delivery, plane_writes, revision_of, wave_plan
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.pod_effects import with_verdict
from moorage.plan.workloads.steps import CopyStep, Plan, Step

_NEVER_REVERTED = {
    "PersistentVolumeClaim": "that could lose data",
    "CustomResourceDefinition": "that could lose data",
    "Job": "it would run again",
}


def plan_undo(inputs: Inputs, last: Plan, pending: Pending, change: Change) -> Undo | None:
    """Plan the way back for the workloads with `onFailure: revert`. None if there is none."""
    replaced = {step.ref for step in last.steps if step.action == "replace"}
    steps = {
        (step.cluster, step.ref): step
        for step in last.steps
        if isinstance(step, CopyStep) and _asks_for_revert(step)
        if step.cluster in change.sent and (step.cluster, step.ref) in change.before
        if step.live and step.action != "hold" and step.ref not in replaced
        if not _why_it_cannot_go_back(step, change)
    }
    if not steps:
        return None
    old = {key: change.before[key] for key in steps}
    # A cluster that the change has not reached keeps what it has, whatever the files say.
    contents = contents_of(with_contents(only_in(inputs, pending, ()), old))
    waits = []
    reverts = []
    patches = {}
    for key, step in sorted(steps.items()):
        wanted = contents[step.ref]
        body = wanted.copies[step.cluster]
        # One that was unready before the change is not waited for.
        has_change = bool(step.recorded and step.recorded.body != old[key])
        was_ready = has_change or not (step.live and unsettled(step.live))
        waits.append(replace(delivery(step, revision_of(wanted)), must_be_ready=was_ready))
        reverts.append(_going_back(step, body))
        if not wanted.federated:
            possible = filter(None, [last.record.copies[key], step.recorded])
            patches[key] = [
                patch_between(with_replicas_of(copy.body, body), body) for copy in possible
            ]
    refs = sorted({ref for _, ref in old})
    writes = [write for ref in refs for write in plane_writes(inputs, contents[ref])]
    return Undo(wave_plan(waits, writes, contents), patches, reverts)


def guard_undo(pending: Pending, undo: Undo | None, change: Change) -> Iterator[Finding]:
    """Name each object that will not go back, and refuse a way back that is an outage."""
    named: set[Ref] = set()
    for step in filter(_asks_for_revert, pending.values()):
        if step.ref not in named and (why := _why_it_cannot_go_back(step, change)):
            named.add(step.ref)
            message = f"If the change fails, {step.ref} does not go back: {why}."
            place = step.declared.workload.entry.at("rollout", "onFailure")
            yield warning("cannot-revert", str(step.ref), place, message)
    for revert in undo.reverts if undo else ():
        forward = pending.get((revert.cluster, revert.ref))
        # An outage on the way there has had its consent, in this run or in an earlier one.
        is_new_outage = forward and forward.verdict.pod_effect != "outage"
        if forward and is_new_outage and revert.verdict.effect == "outage":
            workload = forward.declared.workload
            reason = revert.verdict.reason
            message = f"If the change fails, reverting takes {revert.label} down: {reason}."
            place = workload.entry.at("rollout", "onFailure")
            problem = Problem("outage", str(revert.ref), place, message, "Use `onFailure: halt`.")
            covered = [revert.cluster, str(revert.ref), "revert", reason]
            yield workload.allow.judge("outage", covered, problem)


def _asks_for_revert(step: CopyStep) -> bool:
    return step.declared.workload.config.rollout.on_failure == "revert"


def _why_it_cannot_go_back(step: CopyStep, change: Change) -> str | None:
    if str(step.ref) in change.new:
        return "it is new"
    if step.action == "replace":
        return "it is replaced"
    if str(step.ref) in change.held:
        return "it is or holds a secret, or is over 50 KB"
    return _NEVER_REVERTED.get(step.ref.typed)


def _going_back(step: CopyStep, old: Json) -> Step:
    """Make the step that takes a copy from its new content back to its old, with its verdict."""
    assert step.live
    changed = with_defaults({**step.target, "status": step.live.get("status")})
    target = with_replicas_of(old, step.target)
    changes = differences(target, changed)
    back = replace(step, live=changed, target=target, changes=changes, stored=None, admitted=())
    return with_verdict(replace(back, action="update" if changes else "keep"), None)
