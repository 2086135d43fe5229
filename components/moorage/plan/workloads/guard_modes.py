"""A change of mode hands an object to another writer, and must change nothing else."""

from collections import defaultdict

from moorage.kube.comparing import differences
from moorage.plan.workloads.inputs import Context, listed, place_of
from moorage.plan.workloads.steps import Step

_TWO_RUNS = "Make the two changes in two runs."


def judge_modes(cx: Context) -> None:
    by_workload: dict[str, list[Step]] = defaultdict(list)
    for step in cx.plan.steps:
        if step.declared:
            by_workload[step.workload].append(step)
        _judge_hold(cx, step)
    for key, steps in by_workload.items():
        if not (before := next(filter(None, (_mode_before(cx, step) for step in steps)), None)):
            continue
        for step in steps:
            if what := _content_change(cx, step):
                assert step.declared
                message = f"{key} goes from {before} to {step.mode}, and in the same run {what}."
                cause = next(iter(step.changes or step.drift), None)
                cx.refuse(place_of(step.declared, step.cluster, cause), message, _TWO_RUNS)


def _mode_before(cx: Context, step: Step) -> str | None:
    """Only where it is another. A template outlasts the record of a run that was cut short."""
    if cx.state.has_template(step.ref) and step.mode != "federated":
        return "federated"
    applied = cx.recorded[step.ref].get(step.cluster)
    return applied.mode if applied and not applied.left and applied.mode != step.mode else None


def _content_change(cx: Context, step: Step) -> str:
    applied = cx.recorded[step.ref].get(step.cluster)
    subject = f"{step.ref} in {step.cluster}"
    if step.action in ("create", "drain", "delete") and not step.uncertain:
        return f"would {step.action} {subject}"
    if step.action == "observe" and applied and step.target and step.drift:
        edited = {each.field for each in differences(step.target, applied.body)}
        changes = [each for each in step.drift if each.field in edited]
        return f"{subject} is edited: {listed(changes)}" if changes else ""
    if step.action in ("update", "replace") and applied and step.target:
        by_karmada = cx.state.has_template(step.ref) and step.mode != "federated"
        unedited = cx.plan.record.copies[step.cluster, step.ref].body == applied.body
        return "" if unedited and not by_karmada else f"{subject} changes: {listed(step.changes)}"
    return ""


def _judge_hold(cx: Context, step: Step) -> None:
    """Karmada lets go with one last write, also where dispatching is suspended."""
    applied = cx.recorded[step.ref].get(step.cluster)
    leaves_karmada = step.declared and step.mode != "federated" and cx.state.has_template(step.ref)
    if step.declared and leaves_karmada and applied and applied.held and step.action != "hold":
        message = (
            f"{step.workload} would leave Karmada and lift its hold of {step.cluster} at once."
        )
        cx.refuse(step.declared.workload.entry.at("mode"), message, _TWO_RUNS)
