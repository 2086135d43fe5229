"""Plan the copies that the last run applied and that this one does not."""

from collections.abc import Iterator
from dataclasses import replace

from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.objects import Ref, annotations, dig, replicas, with_metadata, with_replicas
from moorage.kube.storage import is_data, is_marked_keep
from moorage.model.stack import Declared
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.facts import binding_of, shares_in
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.record import Departure, RecordedCopy, version_of
from moorage.plan.workloads.steps import ObjectPlan, Phase, RemovalStep, Tracking, Write
from moorage.plan.workloads.wanted import Wanted


def leaving_clusters(inputs: Inputs, wanted: Wanted) -> list[str]:
    """Those that the record, Karmada or Pulumi has for an object, and the files do not."""
    ref = wanted.declared.ref
    bound = shares_in(inputs.facts.live(CONTROL_PLANE, binding_of(ref)))
    # A run that failed can have taken the record, and left the resource.
    unrecorded = (
        name
        for name in inputs.stack.clusters
        if name in bound or pulumi_deletes(inputs, wanted.declared, name)
    )
    known = dict.fromkeys([*inputs.recorded(ref), *unrecorded])
    observed = wanted.declared.mode == "observed"
    return [] if observed else [name for name in known if name not in wanted.copies]


def plan_departure(inputs: Inputs, wanted: Wanted, cluster: str) -> ObjectPlan:
    """Plan a cluster that no longer gets an object which is still declared.

    Its entry stays in the record, so that the next run finishes a drain that was cut short.
    """
    declared, ref = wanted.declared, wanted.declared.ref
    before, live = inputs.recorded(ref).get(cluster), inputs.facts.live(cluster, ref)
    if before is None:
        # It was held from the start, say. Without a record, moorage itself leaves it alone.
        step = _step(declared, cluster, live, None)
        deleted = pulumi_deletes(inputs, declared, cluster)
        return ObjectPlan([replace(step, action="delete", target=None) if deleted else step])
    never_had_it = not (before.departure or live or inputs.is_placed(cluster, ref))
    if never_had_it and cluster in wanted.by_files:
        return ObjectPlan()
    departure = _departure(inputs, declared, cluster, live)
    if left := before.departure:
        # What is still to be done is for today's files to say.
        departure = replace(left, how=departure.how) if live and _is_due(left, live) else left
    entry = replace(before, departure=departure, held=False)
    record = {(cluster, ref): entry} if cluster in inputs.stack.clusters else {}
    write = _write(declared, cluster, live, departure) if live else None
    spared = (
        [Tracking(cluster, ref, "keep", before.body, Phase.LEAVING)]
        if is_spared(inputs, declared, cluster)
        else []
    )
    # Until Karmada has heard of it, the cluster needs its step, which keeps new content away.
    bound = cluster in shares_in(inputs.facts.live(CONTROL_PLANE, binding_of(ref)))
    if before.departure and not (write or bound):
        return ObjectPlan(resources=spared, record=record)
    step = replace(_step(declared, cluster, live, before), awaited=write is not None)
    if (write and write.verb == "delete") or pulumi_deletes(inputs, declared, cluster):
        by_karmada = karmada_deletes(inputs, ref, cluster)
        step = replace(step, action="delete", target=None, by_karmada=by_karmada)
    elif write:
        step = replace(step, action="drain", target=write.body)
    return ObjectPlan([step], spared, [write] if write else [], record)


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
        yield _plan_removal(inputs, cluster, ref, gone.get((cluster, ref)))


def _plan_removal(
    inputs: Inputs, cluster: str, ref: Ref, before: RecordedCopy | None
) -> ObjectPlan:
    last_run = inputs.last_run
    live = inputs.facts.live(cluster, ref)
    stored = last_run.inputs(cluster, ref)
    holds_data = is_data(ref) or is_marked_keep(live)
    has_consent = bool(before and before.deletes_data)
    # Without its cluster there is no provider through which a resource could be retained.
    is_kept = holds_data and not has_consent and cluster in inputs.stack.clusters
    is_armed = (cluster, ref) in last_run.deletable
    # Pulumi does not track a managed Secret, so moorage deletes it.
    is_own_secret = before and before.deletable and (ref.kind, before.mode) == ("Secret", "managed")
    writes = []
    if is_own_secret and live and not is_kept:
        writes.append(Write(cluster, ref, "delete", Phase.LEAVING, live=live))
    resources = []
    if is_armed and is_kept and stored:
        # Dropping the resource would delete the object. It is retained now, and dropped next time.
        is_sealed = bool(before and before.sealed)
        resources.append(Tracking(cluster, ref, "keep", stored, Phase.LEAVING, sealed=is_sealed))
    deletes = (is_armed and not is_kept) or bool(writes)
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
    return ObjectPlan([step], resources, writes)


def unjoins(inputs: Inputs, declared: Declared, cluster: str) -> bool:
    """Whether the cluster leaves the stack, or the Karmada that writes this object."""
    config = inputs.stack.clusters.get(cluster)
    return config is None or (declared.mode == "federated" and not config.join)


def karmada_deletes(inputs: Inputs, ref: Ref, cluster: str) -> bool:
    """Whether Karmada would delete the copy as soon as this cluster is no longer a target."""
    binding = inputs.facts.live(CONTROL_PLANE, binding_of(ref))
    preserves = dig(binding, "spec", "preserveResourcesOnDeletion")
    return cluster in shares_in(binding) and not preserves


def pulumi_deletes(inputs: Inputs, declared: Declared, cluster: str) -> bool:
    """Whether a cluster leaves by deletion, and its resource goes with its object."""
    last_run, key = inputs.last_run, (cluster, declared.ref)
    asked = declared.on_leave == "delete" and not stays_untouched(declared)
    return asked and key in last_run.deletable and bool(last_run.entry(*key))


def is_spared(inputs: Inputs, declared: Declared, cluster: str) -> bool:
    """Whether a claim stays in the state, retained, since dropping its resource would delete it."""
    key, before = (cluster, declared.ref), inputs.recorded(declared.ref).get(cluster)
    return (
        _outlasts_a_move(declared.ref)
        and declared.mode == "managed"
        and cluster in inputs.stack.clusters
        and inputs.last_run.inputs(*key) is not None
        and (key in inputs.last_run.deletable or bool(before and before.departure))
    )


def _outlasts_a_move(ref: Ref) -> bool:
    """Deleting one of these would take data or other people's objects with it."""
    return is_data(ref) or ref.typed == "StorageClass"


def stays_untouched(declared: Declared) -> bool:
    return declared.on_leave == "keep" or _outlasts_a_move(declared.ref)


def _step(
    declared: Declared, cluster: str, live: Json | None, before: RecordedCopy | None
) -> RemovalStep:
    """The step that lets go of a copy as it is."""
    return RemovalStep(
        cluster=cluster,
        ref=declared.ref,
        workload=declared.workload.key,
        mode=declared.mode,
        action="release",
        live=live,
        target=live,
        declared=declared,
        recorded=before,
    )


def _departure(inputs: Inputs, declared: Declared, cluster: str, live: Json | None) -> Departure:
    """What `onLeave` means for this object in this cluster."""
    mark = f"{live['metadata']['uid']}/{version_of(live)}" if live else None
    if live is None or unjoins(inputs, declared, cluster) or stays_untouched(declared):
        return Departure("keep", mark)
    how = declared.on_leave
    if is_marked_keep(live) and not declared.deletes_data:
        how = "drain"
    acts = how == "delete" or replicas(live) is not None
    return Departure(how if acts else "keep", mark)


def _is_due(departure: Departure, live: Json) -> bool:
    """Whether a drain or a deletion is still to be done."""
    drained = annotations(live).get(marks.DRAINED) == departure.mark
    return departure.is_of(live) and departure.how != "keep" and not drained


def _write(declared: Declared, cluster: str, live: Json, departure: Departure) -> Write | None:
    """The drain or the deletion that is still to be done."""
    if not _is_due(departure, live):
        return None
    if departure.how == "delete":
        return Write(cluster, declared.ref, "delete", Phase.LEAVING, live=live)
    body = with_metadata(with_replicas(live, 0), annotations={marks.DRAINED: str(departure.mark)})
    return Write(cluster, declared.ref, "drain", Phase.LEAVING, body, live)
