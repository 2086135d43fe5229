"""Compare a copy with the files and with the record, to tell an edit from drift."""

from collections.abc import Sequence
from dataclasses import replace

from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.carrying import with_nulls_of
from moorage.kube.cleaning import content
from moorage.kube.comparing import Difference, differences, filled_from
from moorage.kube.field_paths import with_value_of
from moorage.kube.objects import annotations, replicas, with_replicas
from moorage.kube.patching import merge, patch_between
from moorage.kube.stored_defaults import with_stored_defaults
from moorage.kube.writers import ControllerField, count_path
from moorage.plan.workloads.controlled import taken_from
from moorage.plan.workloads.record import RecordedCopy
from moorage.plan.workloads.steps import CopyStep, Step


def is_drained(live: Json) -> bool:
    return marks.DRAINED in annotations(live) and replicas(live) == 0


def aligned(body: Json, live: Json, free: bool) -> Json:
    """`body` with the live replicas, if `free` says that those are someone else's to set."""
    if not free or is_drained(live):
        return body
    count = replicas(live)
    return (
        with_value_of(body, live, count_path(live)) if count is None else with_replicas(body, count)
    )


def baseline(
    step: Step, recorded: RecordedCopy, live: Json, theirs: Sequence[ControllerField] = ()
) -> Json:
    """What the live object would be if nobody else had written, but controllers in `theirs`."""
    body, count = taken_from(recorded.body, live, theirs), replicas(live)
    if is_drained(live):
        return with_replicas(body, 0)
    divided = count is not None and (step.uncertain or count in recorded.counts)
    return aligned(body, live, step.autoscaled or divided)


def compared(step: CopyStep, live: Json, theirs: Sequence[ControllerField] = ()) -> CopyStep:
    """Fill in what a write would change, and which of that someone else wrote.

    Pulumi leaves alone the fields that only the live object has. Karmada does that for labels
    and annotations only.
    """
    wanted, recorded, by_pulumi = step.target, step.recorded, step.mode == "managed"
    if not (changes := differences(wanted, live)):
        return step
    base = baseline(step, recorded, live, theirs) if recorded else wanted
    drift = overlapping(differences(base, live) if recorded else changes, changes)
    importing = by_pulumi and recorded is None
    unnamed = set() if importing else {change.field for change in changes if change.extra}
    extras = [e for e in drift if e.extra and e.field in unnamed and (by_pulumi or e.in_metadata)]
    target = wanted
    if conflicts := [each for each in drift if each not in extras]:
        target, extras = wanted if importing else with_foreign_metadata(wanted, base, live), []
    elif extras:
        before, after = (
            with_stored_defaults(filled_from(body, live), live) for body in (base, wanted)
        )
        target = with_nulls_of(wanted, merge(content(live), patch_between(before, after)))
    changes = differences(target, live)
    # With a conflict the whole copy goes back to the files, so the word has to cover all that goes.
    overwrites = overlapping(changes, drift) if conflicts else []
    return replace(
        step, target=target, changes=changes, drift=drift, overwrites=overwrites, extras=extras
    )


def with_foreign_metadata(wanted: Json, base: Json, live: Json) -> Json:
    """Add the labels and annotations that others put on, which survive an overwrite."""
    meta, found = dict(wanted["metadata"]), content(live)["metadata"]
    for key in ("labels", "annotations"):
        known = base["metadata"].get(key) or {}
        if foreign := {k: v for k, v in (found.get(key) or {}).items() if k not in known}:
            meta[key] = foreign | (meta.get(key) or {})
    return {**wanted, "metadata": meta}


def overlapping(some: Sequence[Difference], others: Sequence[Difference]) -> list[Difference]:
    """Those of `some` that are in, at or above a field of `others`."""

    def overlap(one: Difference, other: Difference) -> bool:
        short, long = sorted((one.field, other.field), key=len)
        return long == short or long.startswith((f"{short}.", f"{short}["))

    return [each for each in some if any(overlap(each, other) for other in others)]
