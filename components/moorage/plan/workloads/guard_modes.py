"""A change of mode hands an object to another writer, and must change nothing else."""

from collections.abc import Iterator

from moorage.base.problems import Problem
from moorage.kube.comparing import differences, listed
from moorage.kube.patching import same
from moorage.model.workload_config import Mode
from moorage.plan.workloads.causes import place_of
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.steps import ObjectPlan, Step

_TWO_RUNS = "Make the two changes in two runs."


def guard_modes(inputs: Inputs, plan: ObjectPlan) -> Iterator[Problem]:
    """Refuse a workload whose mode changes together with its content, or with a hold."""
    steps = [(step, step.declared) for step in plan.steps if step.declared]
    changing = {s.workload: mode for s, _ in reversed(steps) if (mode := _mode_before(inputs, s))}
    for step, declared in steps:
        key, before = step.workload, step.recorded
        # Karmada lets go with one last write, also where dispatching is suspended.
        if _leaves_karmada(inputs, step) and before and before.held and step.action != "hold":
            message = f"{key} would leave Karmada and lift its hold of {step.cluster} at once."
            yield Problem("two-runs", key, declared.workload.entry.at("mode"), message, _TWO_RUNS)
        if key in changing and (what := _content_change(inputs, plan, step)):
            message = f"{key} goes from {changing[key]} to {step.mode}, and in the same run {what}."
            place = place_of(declared, step.cluster, next(iter(step.changes or step.drift), None))
            yield Problem("mode-and-content", key, place, message, _TWO_RUNS)


def _leaves_karmada(inputs: Inputs, step: Step) -> bool:
    """A template outlasts the record of a run that was cut short, so the template is asked."""
    return inputs.last_run.has_template(step.ref) and step.mode != "federated"


def _mode_before(inputs: Inputs, step: Step) -> Mode | None:
    """The last run's mode, if it was another."""
    if _leaves_karmada(inputs, step):
        return "federated"
    before = step.recorded
    return before.mode if before and not before.departure and before.mode != step.mode else None


def _content_change(inputs: Inputs, plan: ObjectPlan, step: Step) -> str | None:
    """Say what a step changes besides the writer."""
    before = step.recorded
    if step.action in ("create", "drain", "delete") and not step.uncertain:
        return f"would {step.action} {step.label}"
    if step.action == "observe" and before and step.target and step.drift:
        fields = {each.field for each in differences(step.target, before.body)}
        changes = [each for each in step.drift if each.field in fields]
        return f"{step.label} is edited: {listed(changes)}" if changes else None
    if step.action in ("update", "replace"):
        edited = before and not same(plan.record[step.cluster, step.ref].body, before.body)
        if edited or _leaves_karmada(inputs, step):
            return f"{step.label} changes: {listed(step.changes)}"
    return None
