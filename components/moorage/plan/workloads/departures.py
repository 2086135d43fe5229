"""Plan the copies that the last run applied and that this one does not."""

from collections.abc import Iterator
from dataclasses import replace

from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.cleaning import content
from moorage.kube.objects import Ref, annotations, replicas, with_metadata, with_replicas
from moorage.model.stack import Declared
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.facts import binding_of
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.record import Departure, version_of
from moorage.plan.workloads.steps import ObjectPlan, Phase, RemovalStep, Write
from moorage.plan.workloads.wanted import Wanted

# Deleting one of these would take data or other people's objects with it.
_NEVER_DELETED_ON_LEAVE = ("PersistentVolumeClaim", "CustomResourceDefinition", "StorageClass")


def plan_departure(inputs: Inputs, wanted: Wanted, cluster: str) -> ObjectPlan:
    """Plan a cluster that no longer gets an object which is still declared.

    Its entry stays in the record, so that the next run finishes a drain that was cut short.
    """
    declared, ref = wanted.declared, wanted.declared.ref
    before, live = inputs.recorded(ref)[cluster], inputs.facts.live(cluster, ref)
    if not (before.departure or live) and cluster in wanted.by_files:
        return ObjectPlan()
    departure = before.departure or _departure(inputs, declared, cluster, live)
    entry = replace(before, departure=departure, held=False)
    if live and not before.departure and before.is_due(live):
        entry = replace(entry, body=content(live))
    record = {(cluster, ref): entry} if cluster in inputs.stack.clusters else {}
    write = _write(declared, cluster, live, departure) if live else None
    if before.departure and not write:
        return ObjectPlan(record=record)
    deletes = (write and write.verb == "delete") or pulumi_deletes(inputs, declared, cluster)
    step = RemovalStep(
        cluster=cluster,
        ref=ref,
        workload=declared.workload.key,
        mode=declared.mode,
        action="delete" if deletes else "drain" if write else "release",
        live=live,
        target=None if deletes else write.body if write else live,
        declared=declared,
        recorded=before,
        awaited=write is not None,
    )
    return ObjectPlan([step], writes=[write] if write else [], record=record)


def plan_removals(inputs: Inputs) -> Iterator[ObjectPlan]:
    """Plan the objects that left the files."""
    copies, declared = inputs.last_run.record.copies, inputs.stack.objects
    gone = {
        key: copy
        for key, copy in copies.items()
        if key[0] != CONTROL_PLANE and key[1] not in declared and not copy.departure
    }
    doomed = {key for key in inputs.last_run.deletable if key[1] not in declared}
    for cluster, ref in sorted(gone.keys() | doomed):
        before, live = gone.get((cluster, ref)), inputs.facts.live(cluster, ref)
        # Pulumi does not track a managed Secret, so moorage deletes it.
        untracked = before and before.deletable and (ref.kind, before.mode) == ("Secret", "managed")
        writes = (
            [Write(cluster, ref, "delete", Phase.LEAVING, live=live)] if untracked and live else []
        )
        deletes = (cluster, ref) in doomed or bool(writes)
        step = RemovalStep(
            cluster=cluster,
            ref=ref,
            workload=before.workload if before else ref.name,
            mode=before.mode if before else "managed",
            action="delete" if deletes else "release",
            live=live,
            target=None if deletes else live,
            declared=None,
            recorded=before,
        )
        yield ObjectPlan([step], writes=writes)


def unjoins(inputs: Inputs, declared: Declared, cluster: str) -> bool:
    """Whether the cluster leaves the stack, or the Karmada that writes this object."""
    config = inputs.stack.clusters.get(cluster)
    return config is None or (declared.mode == "federated" and not config.join)


def karmada_deletes(inputs: Inputs, ref: Ref) -> bool:
    binding = inputs.facts.live(CONTROL_PLANE, binding_of(ref))
    return binding is not None and not binding["spec"].get("preserveResourcesOnDeletion")


def pulumi_deletes(inputs: Inputs, declared: Declared, cluster: str) -> bool:
    """Whether a cluster leaves by deletion, and its resource goes with its object."""
    last_run, key = inputs.last_run, (cluster, declared.ref)
    return (
        key in last_run.deletable and bool(last_run.entry(*key)) and declared.on_leave == "delete"
    )


def stays_untouched(declared: Declared) -> bool:
    return declared.on_leave == "keep" or declared.ref.kind in _NEVER_DELETED_ON_LEAVE


def _departure(inputs: Inputs, declared: Declared, cluster: str, live: Json | None) -> Departure:
    """What `onLeave` means for this object in this cluster."""
    mark = f"{live['metadata']['uid']}/{version_of(live)}" if live else None
    if karmada_deletes(inputs, declared.ref):
        return Departure("delete", mark)
    if live is None or unjoins(inputs, declared, cluster) or stays_untouched(declared):
        return Departure("keep", mark)
    acts = declared.on_leave == "delete" or replicas(live) is not None
    return Departure(declared.on_leave if acts else "keep", mark)


def _write(declared: Declared, cluster: str, live: Json, departure: Departure) -> Write | None:
    """The drain or the deletion that is still to be done."""
    if not departure.is_of(live) or "keep" in (departure.how, declared.on_leave):
        return None
    if departure.how == "delete":
        return Write(cluster, declared.ref, "delete", Phase.LEAVING, live=live)
    if annotations(live).get(marks.DRAINED) == departure.mark:
        return None
    body = with_metadata(with_replicas(live, 0), annotations={marks.DRAINED: str(departure.mark)})
    return Write(cluster, declared.ref, "drain", Phase.LEAVING, body, live)
