"""What this run adds to the record, and what it takes up from a run that did not finish."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from moorage.base.secrecy import holds_secret
from moorage.kube.health import unsettled
from moorage.plan.workloads.admission import admitted_fields
from moorage.plan.workloads.hidden_edits import overridden_fields
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.moves import growth
from moorage.plan.workloads.record import Intent, Key, RecordedCopy, intending
from moorage.plan.workloads.steps import CopyStep, Step
from moorage.plan.workloads.vanished import has_vanished
from moorage.plan.workloads.wanted import Wanted


def record_copies(
    inputs: Inputs, wanted: Wanted, steps: Iterable[CopyStep]
) -> Iterator[tuple[Key, RecordedCopy]]:
    """What the record is to say of each copy, once this run is finished."""
    declared, planned = wanted.declared, {step.cluster: step for step in steps}
    for cluster, body in wanted.by_files.items() if declared.mode != "observed" else ():
        key, step = (cluster, declared.ref), planned.get(cluster)
        before = inputs.last_run.record.copies.get(key)
        if step and step.route == "held":
            if before:
                yield key, _held(wanted, cluster, before)
            continue
        again = bool(step and step.action == "create" and has_vanished(inputs, step))
        copy = RecordedCopy(
            body,
            declared.mode,
            declared.workload.key,
            counts=[each.get(cluster, 0) for each in wanted.ties],
            deletable=declared.deletable,
            deletes_data=declared.deletes_data,
            admitted=admitted_fields(step) if step else before.admitted if before else {},
            sealed=holds_secret(body),
            overridden=overridden_fields(declared, cluster),
            covers=list(declared.covers),
            owes_restart=wanted.owed_restarts.get(cluster, ""),
            recreations=(before.recreations if before else 0) + again,
        )
        yield key, copy


def _held(wanted: Wanted, cluster: str, before: RecordedCopy) -> RecordedCopy:
    declared = wanted.declared
    # A copy that waits for its stage must not keep every later run busy with an evacuation.
    waits_for_stage = cluster in declared.waiting
    return replace(
        before,
        mode=declared.mode,
        held=True,
        deletes_data=declared.deletes_data,
        covers=list(declared.covers) if waits_for_stage else before.covers,
        intent=_without_evacuation(before.intent) if waits_for_stage else before.intent,
        owes_restart=wanted.owed_restarts.get(cluster, ""),
    )


def _without_evacuation(intent: Intent | None) -> Intent | None:
    return replace(intent, evacuates=False) if intent else None


def resumed(step: Step) -> Step:
    """Wait again for pods that an earlier run started, and that no run has seen ready."""
    intent = step.recorded.intent if step.recorded else None
    ours = isinstance(step, CopyStep) and step.route not in ("held", "observed", "not chosen")
    if ours and intent and intent.must_be_ready and step.live and (why := unsettled(step.live)):
        # Nothing in this run depends on a copy that it leaves as it is, so nothing waits for it.
        is_left_as_it_is = step.action == "keep" and not step.must_be_ready
        is_last = is_left_as_it_is or not step.awaited
        return replace(step, awaited=True, awaited_last=is_last, must_be_ready=True, unfinished=why)
    return step


def with_intents(
    copies: Mapping[Key, RecordedCopy], steps: Iterable[Step], evacuating: bool
) -> dict[Key, RecordedCopy]:
    """Mark each copy that this run has to see through."""
    marked = dict(copies)
    for step in steps:
        if isinstance(step, CopyStep) and step.awaited:
            copy = copies[step.cluster, step.ref]
            intent = replace(
                intending(step.recorded, copy.body, step.live),
                creates=step.action in ("create", "replace"),
                must_be_ready=step.must_be_ready,
                sealed=bool(step.recorded and step.recorded.sealed),
                evacuates=evacuating and growth(step) != 0 and not step.is_stuck,
            )
            marked[step.cluster, step.ref] = replace(copy, intent=intent)
    return marked
