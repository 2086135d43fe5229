"""Plan the copies that the last run applied and that this one does not."""

from dataclasses import replace

from moorage.base.problems import Json, Place
from moorage.kube import marks
from moorage.kube.cleaning import content
from moorage.kube.objects import (
    Ref,
    annotations,
    dig,
    pod_path,
    replicas,
    with_metadata,
    with_replicas,
)
from moorage.model.stack import Declared
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.facts import binding_of
from moorage.plan.workloads.inputs import Context
from moorage.plan.workloads.record import RecordedCopy, version_of
from moorage.plan.workloads.steps import Phase, Step, Write
from moorage.plan.workloads.wanted import Wanted

# Deleting one of these would take data or other people's objects with it.
_NEVER_DELETED_ON_LEAVE = ("PersistentVolumeClaim", "CustomResourceDefinition", "StorageClass")
_RETAIN_FIRST = "Apply `deletionPolicy: retain` in a run of its own first."


def plan_leavers(cx: Context, wanted: Wanted) -> list[Step]:
    """The clusters that no longer get a workload which is still declared."""
    declared, steps = wanted.declared, []
    for cluster, applied in cx.recorded[declared.ref].items():
        if cluster in wanted.copies or declared.mode == "observed":
            continue
        live = cx.facts.live(cluster, declared.ref)
        step = Step(cluster, declared.ref, declared.workload.key, declared.mode, "release", live)
        step.declared, step.phase, step.target = declared, Phase.LEAVING, live
        if applied.left:
            _go_on_leaving(cx, step, applied)
        elif live or cluster not in wanted.recorded:
            _start_leaving(cx, step, declared, applied)
        if step.action != "release" or not (
            applied.left or (cluster in wanted.recorded and not live)
        ):
            steps.append(step)
    return steps


def plan_removals(cx: Context) -> None:
    """The objects that left the files."""
    gone = {
        key: applied
        for key, applied in cx.state.record.copies.items()
        if key[0] and key[1] not in cx.stack.objects and not applied.left
    }
    doomed = {key for key in cx.state.deletable if key[1] not in cx.stack.objects}
    for cluster, ref in sorted(gone.keys() | doomed):
        applied, live = gone.get((cluster, ref)), cx.facts.live(cluster, ref)
        workload, mode = (applied.workload, applied.mode) if applied else (ref.name, "managed")
        step = Step(cluster, ref, workload, mode, "release", live, live, phase=Phase.LEAVING)
        untracked = bool(
            applied and applied.deletable and ref.kind == "Secret" and mode == "managed"
        )
        if (cluster, ref) in doomed or (untracked and live):
            step.action, step.target = "delete", None
        if untracked and live:
            cx.plan.writes.append(Write(cluster, ref, "delete", Phase.LEAVING, live=live))
        if (
            step.action == "delete"
            and cluster in cx.stack.clusters
            and cx.stack.clusters[cluster].skip
        ):
            message = f"{ref} would be deleted from {cluster}, which is skipped."
            cx.refuse(cx.stack.at("clusters", cluster, "skip"), message, "Put the workload back.")
        cx.plan.steps.append(step)


def guard_deletable(cx: Context, wanted: Wanted, steps: list[Step]) -> None:
    """Dropping a resource deletes its object while `deletionPolicy: delete` is in force."""
    declared, ref = wanted.declared, wanted.declared.ref
    by_karmada = cx.state.has_template(ref)
    for step in steps:
        if (step.cluster, ref) not in cx.state.deletable:
            continue
        entry = cx.state.entry(step.cluster, ref)
        same_resource = (
            declared.mode == "managed" and cx.state.inputs(step.cluster, ref) is not None
        )
        stays = step.cluster in wanted.copies
        if entry and not stays and declared.on_leave == "delete":
            step.action, step.target = "delete", None
        elif (entry and not (stays and same_resource)) or (
            by_karmada and declared.mode != "federated"
        ):
            message = (
                f"`deletionPolicy: delete` is in force, so this would delete {ref} in "
                f"{step.cluster}."
            )
            cx.refuse(declared.workload.entry.at(), message, _RETAIN_FIRST)


def _start_leaving(cx: Context, step: Step, declared: Declared, applied: RecordedCopy) -> None:
    cluster, live = cx.stack.clusters.get(step.cluster), step.live
    place = _placement(declared)
    if cluster and cluster.skip:
        message = f"{step.ref} would leave {step.cluster}, which is skipped."
        cx.refuse(place, message, "Keep it in the placement, or remove the cluster from the stack.")
    elif step.cluster in declared.held:
        message = f"The share of {step.ref} in {step.cluster} falls to 0, and that cluster is held."
        cx.refuse(place, message, "Lift the hold, or give it a share.")
    unjoins = cluster is None or (step.mode == "federated" and not cluster.join)
    by_karmada = _karmada_deletes(cx, step.ref)
    if unjoins and by_karmada:
        message = f"Karmada would delete {step.ref} from {step.cluster} before that unjoins."
        cx.refuse(place, message, "Take it out of the policy first, or switch preserving on.")
    how = "delete" if by_karmada else "keep" if unjoins else _fitting(cx, step, declared)
    if cluster is None:
        return
    left_at = f"{live['metadata']['uid']}/{version_of(live)}" if live else ""
    leaving = replace(applied, left=how, left_at=left_at, held=False)
    if live and applied.unwritten == version_of(live):
        leaving = replace(leaving, body=content(live))
    _go_on_leaving(cx, step, leaving)


def _fitting(cx: Context, step: Step, declared: Declared) -> str:
    """What `onLeave` means for this kind of object."""
    if step.live is None or declared.on_leave == "keep" or step.ref.kind in _NEVER_DELETED_ON_LEAVE:
        return "keep"
    subject, place = f"{step.ref} in {step.cluster}", _placement(declared)
    when = "whenScaled" if declared.on_leave == "drain" else "whenDeleted"
    if dig(step.live, "spec", "persistentVolumeClaimRetentionPolicy", when) == "Delete":
        message = f"{subject} would lose its volumes: its retention policy says Delete."
        cx.refuse(place, message, "Set that to Retain first, or use `onLeave: keep`.")
    if declared.on_leave == "delete" or replicas(step.live) is not None:
        return declared.on_leave
    if pod_path(step.live) is not None:
        message = f"{subject} cannot be drained: a {step.ref.kind} does not scale."
        cx.refuse(place, message, "Set `onLeave` to keep or delete.")
    return "keep"


def _go_on_leaving(cx: Context, step: Step, applied: RecordedCopy) -> None:
    """The entry stays in the record, so a drain that was cut short is finished by the next run."""
    assert step.declared
    if step.cluster in cx.stack.clusters:
        cx.plan.record.copies[step.cluster, step.ref] = applied
    live = step.live
    same_object = live and applied.left_at.startswith(live["metadata"]["uid"])
    if not (live and same_object) or "keep" in (applied.left, step.declared.on_leave):
        return
    if applied.left == "delete":
        step.action, step.target, step.awaited = "delete", None, True
        cx.plan.writes.append(Write(step.cluster, step.ref, "delete", Phase.LEAVING, live=live))
    elif annotations(live).get(marks.DRAINED) != applied.left_at:
        drained: Json = with_metadata(
            with_replicas(live, 0), annotations={marks.DRAINED: applied.left_at}
        )
        step.action, step.target, step.awaited = "drain", drained, True
        cx.plan.writes.append(Write(step.cluster, step.ref, "drain", Phase.LEAVING, drained, live))


def _karmada_deletes(cx: Context, ref: Ref) -> bool:
    binding = cx.facts.live(CONTROL_PLANE, binding_of(ref))
    return binding is not None and not binding["spec"].get("preserveResourcesOnDeletion")


def _placement(declared: Declared) -> Place:
    if declared.policy:
        return declared.policy.at("spec", "placement")
    return declared.workload.entry.at("placement")
