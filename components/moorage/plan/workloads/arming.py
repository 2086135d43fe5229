"""Say what a run arms: the deletions that a later run, or `pulumi destroy`, can then make."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from moorage.base.problems import Problem, abridged, warning
from moorage.kube.storage import deletes_claims
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.record import Key
from moorage.plan.workloads.steps import WRITING, CopyStep, Step

_EVENTS = {"whenScaled": "scales in", "whenDeleted": "is deleted"}


def was_armed(inputs: Inputs, step: Step) -> bool:
    """Tell whether `deletionPolicy: delete` is in force for a copy already."""
    is_on_record = bool(step.recorded and step.recorded.deletable)
    return is_on_record or (step.cluster, step.ref) in inputs.last_run.deletable


def newly_armed(inputs: Inputs, steps: Sequence[Step]) -> list[Key]:
    """List the copies for which this run puts `deletionPolicy: delete` or `deleteData` in force."""
    return [(step.cluster, step.ref) for step in steps if _is_newly_armed(inputs, step)]


def announce_arming(inputs: Inputs, steps: Sequence[Step]) -> Iterator[Problem]:
    """Warn of each workload, and each retention policy, that can delete from this run on."""
    by_workload = defaultdict(list)
    for step in steps:
        if isinstance(step, CopyStep):
            by_workload[step.workload].append(step)
            yield from _retention_policy(step)
    for copies in by_workload.values():
        if any(_is_newly_armed(inputs, step) for step in copies):
            yield _deletion_policy(copies)


def _is_newly_armed(inputs: Inputs, step: Step) -> bool:
    if not (isinstance(step, CopyStep) and step.deletable):
        return False
    if step.recorded is None:
        return step.action != "hold"
    arms_data = step.declared.deletes_data and not step.recorded.deletes_data
    return arms_data or not was_armed(inputs, step)


def _deletion_policy(copies: Sequence[CopyStep]) -> Problem:
    workload = copies[0].declared.workload
    deleted = sorted({step.ref.short for step in copies if step.deletable})
    spared = sorted({step.ref.short for step in copies if not step.deletable})
    data = ", with their data" if workload.config.delete_data else ""
    message = (
        f"From this run on, removing {workload.key} or `pulumi destroy` deletes "
        f"{abridged(deleted)}{data}."
    )
    if spared:
        message += f" Without `deleteData`, these are only let go: {abridged(spared)}."
    key = "deleteData" if workload.config.delete_data else "deletionPolicy"
    return warning("deletion-armed", workload.key, workload.entry.at(key), message)


def _retention_policy(step: CopyStep) -> Iterator[Problem]:
    if step.live is None or step.action not in WRITING:
        return
    for when, event in _EVENTS.items():
        if deletes_claims(step.target, when) and not deletes_claims(step.live, when):
            message = f"From this run on, {step.ref} deletes its claims when it {event}."
            place = step.declared.source.at("spec", "persistentVolumeClaimRetentionPolicy")
            yield warning("deletion-armed", str(step.ref), place, message)
