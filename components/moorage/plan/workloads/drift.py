"""Compare a copy with the files and with the record, to tell an edit from drift."""

from dataclasses import replace

from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.cleaning import content
from moorage.kube.comparing import Difference, differences, filled_from
from moorage.kube.defaults import with_defaults
from moorage.kube.objects import annotations, replicas, with_replicas
from moorage.kube.patching import merge, patch_between
from moorage.plan.workloads.record import RecordedCopy
from moorage.plan.workloads.steps import CopyStep, Step


def is_drained(live: Json) -> bool:
    return marks.DRAINED in annotations(live) and replicas(live) == 0


def aligned(body: Json, live: Json, free: bool) -> Json:
    """`body` with the live replicas, if `free` says that those are someone else's to set."""
    count = replicas(live)
    return (
        with_replicas(body, count) if free and count is not None and not is_drained(live) else body
    )


def baseline(step: Step, recorded: RecordedCopy, live: Json) -> Json:
    """What the live object would be if nobody else had written."""
    if recorded.is_due(live):
        return content(live)
    if is_drained(live):
        return with_replicas(recorded.body, 0)
    free = step.autoscaled or step.uncertain or replicas(live) in recorded.counts
    return aligned(recorded.body, live, free)


def compared(step: CopyStep, live: Json) -> CopyStep:
    """Fill in what a write would change, and which of that someone else wrote.

    Pulumi leaves alone the fields that only the live object has. Karmada does that for labels
    and annotations only.
    """
    wanted, recorded, by_pulumi = step.target, step.recorded, step.mode == "managed"
    if not (changes := differences(wanted, live)):
        return step
    base = baseline(step, recorded, live) if recorded else wanted
    drift = _overlapping(differences(base, live) if recorded else changes, changes)
    importing = by_pulumi and recorded is None
    unnamed = set() if importing else {change.field for change in changes if change.extra}
    extras = [e for e in drift if e.extra and e.field in unnamed and (by_pulumi or e.in_metadata)]
    target = wanted
    if conflicts := [each for each in drift if each not in extras]:
        target, extras = wanted if importing else _with_foreign_metadata(wanted, base, live), []
    elif extras:
        before, after = (with_defaults(filled_from(body, live)) for body in (base, wanted))
        target = merge(content(live), patch_between(before, after))
    overwrites, changes = _overlapping(changes, conflicts), differences(target, live)
    return replace(
        step, target=target, changes=changes, drift=drift, overwrites=overwrites, extras=extras
    )


def _with_foreign_metadata(wanted: Json, base: Json, live: Json) -> Json:
    """Add the labels and annotations that others put on, which survive an overwrite."""
    meta, found = dict(wanted["metadata"]), content(live)["metadata"]
    for key in ("labels", "annotations"):
        known = base["metadata"].get(key) or {}
        if foreign := {k: v for k, v in (found.get(key) or {}).items() if k not in known}:
            meta[key] = foreign | (meta.get(key) or {})
    return {**wanted, "metadata": meta}


def _overlapping(some: list[Difference], others: list[Difference]) -> list[Difference]:
    def overlap(one: Difference, other: Difference) -> bool:
        short, long = sorted((one.field, other.field), key=len)
        return long == short or long.startswith((f"{short}.", f"{short}["))

    return [each for each in some if any(overlap(each, other) for other in others)]
