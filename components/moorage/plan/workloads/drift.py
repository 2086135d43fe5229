"""The no-difference gate: nothing that moorage did not apply is written over unasked."""

from moorage.base.problems import Json, Problem
from moorage.kube import marks
from moorage.kube.cleaning import content
from moorage.kube.comparing import Difference, differences, filled_from
from moorage.kube.defaults import with_defaults
from moorage.kube.objects import annotations, labels, replicas, with_replicas
from moorage.kube.patching import merge, patch_between
from moorage.kube.references import KUBECTL, owner_of
from moorage.model.stack import Declared
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.inputs import Context, essence, listed, place_of
from moorage.plan.workloads.record import RecordedCopy, version_of
from moorage.plan.workloads.steps import Step


def is_drained(live: Json) -> bool:
    return marks.DRAINED in annotations(live) and replicas(live) == 0


def aligned(body: Json, live: Json, free: bool) -> Json:
    """With the live replicas, where those are someone else's to set."""
    count = replicas(live)
    return (
        with_replicas(body, count) if free and count is not None and not is_drained(live) else body
    )


def baseline(applied: RecordedCopy, step: Step) -> Json:
    """What the live object would be if nobody else had written."""
    assert step.live
    if applied.unwritten and applied.unwritten == version_of(step.live):
        return content(step.live)
    if is_drained(step.live):
        return with_replicas(applied.body, 0)
    free = step.autoscaled or step.uncertain or replicas(step.live) in applied.counts
    return aligned(applied.body, step.live, free)


def pass_gate(cx: Context, step: Step, applied: RecordedCopy | None, keeps_extras: bool) -> None:
    """Sets the step's target, changes and drift.

    `keeps_extras` is for Pulumi, which leaves alone the fields that only the live object has.
    Karmada does that for labels and annotations only.
    """
    live, wanted, declared = step.live, step.target, step.declared
    assert live and wanted and declared
    if not (changes := differences(wanted, live)):
        return
    base = baseline(applied, step) if applied else wanted
    drift = differences(base, live) if applied else changes
    step.drift = [each for each in drift if any(_overlap(each, change) for change in changes)]
    unnamed = {change.field for change in changes if change.extra}
    importing = keeps_extras and applied is None
    kept = [
        each
        for each in step.drift
        if each.extra and each.field in unnamed and (keeps_extras or each.in_metadata)
        if not importing
    ]
    if conflicts := [each for each in step.drift if each not in kept]:
        _ask_to_overwrite(cx, step, conflicts, applied)
        step.target = wanted if importing else _with_foreign_metadata(wanted, base, live)
    elif kept:
        place = place_of(declared, step.cluster, None)
        message = f"{step.ref} in {step.cluster} has more than the files say: {listed(kept)}."
        cx.drifted(place, message, "It stays. Add it to the files, or remove it there.")
        before, after = (with_defaults(filled_from(body, live)) for body in (base, wanted))
        step.target = merge(content(live), patch_between(before, after))
    step.changes = differences(step.target or wanted, live)


def check_owner(cx: Context, step: Step) -> None:
    """Asked once, at adoption: a tool's marks stay on an object after the tool has let go."""
    assert step.live and step.declared
    owner = owner_of(step.live)
    ours = cx.state.has_template(step.ref) or (
        step.mode == "federated"
        and (marks.REVISION in labels(step.live) or cx.facts.live(CONTROL_PLANE, step.ref))
    )
    if owner == KUBECTL or (owner.tool == "Karmada" and ours):
        return
    message = f"{owner} writes {step.ref} in {step.cluster}, and two writers would undo each other."
    fix = f"Use `mode: observed`, or make it let go first. {owner.letting_go}"
    problem = Problem(step.declared.workload.entry.at("mode"), message, fix)
    cx.allows(step.declared, "other-owner", [str(owner), step.ref.namespace], problem)


def ask_to_restore(cx: Context, declared: Declared, cluster: str) -> None:
    message = f"{declared.ref} was deleted from {cluster}, and this run would create it again."
    problem = Problem(declared.place, message, "Take it out of the files or of the placement.")
    entry = cx.state.entry(cluster, declared.ref)
    uid = entry and entry.outputs.get("metadata", {}).get("uid")
    cx.allows(declared, "overwrite", [cluster, str(declared.ref), uid], problem, is_drift=True)


def _ask_to_overwrite(
    cx: Context, step: Step, conflicts: list[Difference], applied: RecordedCopy | None
) -> None:
    assert step.declared and step.live and step.target
    at_stake = [
        c for c in differences(step.target, step.live) if any(_overlap(c, d) for d in conflicts)
    ]
    subject = f"{step.ref} in {step.cluster}"
    if applied is None:
        message = f"{subject} is not what the files say, and adopting changes nothing"
        fix = "Write the live value into the files; edit it after this run."
    elif applied.held:
        message = f"Lifting the hold would overwrite what was changed by hand in {subject}"
        fix = "Write the live value into the files."
    else:
        message = f"{subject} was changed outside moorage, and this run would overwrite that"
        fix = "Write the live value into the files, or hold this cluster."
    place = place_of(step.declared, step.cluster, at_stake[0])
    problem = Problem(place, f"{message}: {listed(at_stake)}.", fix)
    edition = step.live["metadata"].get("resourceVersion") if step.ref.kind == "Secret" else None
    change = [step.cluster, str(step.ref), essence(at_stake), edition]
    cx.allows(step.declared, "overwrite", change, problem, is_drift=True)


def _with_foreign_metadata(wanted: Json, base: Json, live: Json) -> Json:
    """Labels and annotations that others added survive an overwrite."""
    meta, found = dict(wanted["metadata"]), content(live)["metadata"]
    for key in ("labels", "annotations"):
        known = base["metadata"].get(key) or {}
        if foreign := {k: v for k, v in (found.get(key) or {}).items() if k not in known}:
            meta[key] = foreign | (meta.get(key) or {})
    return {**wanted, "metadata": meta}


def _overlap(one: Difference, other: Difference) -> bool:
    short, long = sorted((one.field, other.field), key=len)
    return long == short or long.startswith((f"{short}.", f"{short}["))
