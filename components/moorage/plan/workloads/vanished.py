"""A managed copy that was there, and is gone, is created again only on request."""

from collections.abc import Iterator

from moorage.base.findings import Allowed, Finding
from moorage.base.problems import warning
from moorage.kube.objects import built_in_kind, dig
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.steps import CopyStep


def has_vanished(inputs: Inputs, step: CopyStep) -> bool:
    before = step.recorded
    if step.live or step.route not in ("managed", "gone") or not before or before.departure:
        return False
    # Under a tie the record lists a copy in each cluster that could have got one.
    if 0 in before.counts and inputs.last_run.entry(step.cluster, step.ref) is None:
        return False
    if not (before.intent and before.intent.creates):
        return True
    # A run that failed later may have created it, and it may have run.
    return _may_go(inputs, step) and inputs.last_run.entry(step.cluster, step.ref) is not None


def stays_gone(inputs: Inputs, step: CopyStep) -> bool:
    """Whether the run goes on without it."""
    if not (has_vanished(inputs, step) and _may_go(inputs, step)):
        return False
    return not isinstance(_judged(inputs, step), Allowed)


def guard_vanished(inputs: Inputs, step: CopyStep) -> Iterator[Finding]:
    if has_vanished(inputs, step):
        yield _judged(inputs, step)


def _may_go(inputs: Inputs, step: CopyStep) -> bool:
    """Whether vanishing is in its nature: it runs once, or it can be revoked."""
    kind, restarts = built_in_kind(step.target), dig(step.target, "spec", "restartPolicy")
    runs_once = kind == "Job" or (kind == "Pod" and restarts in ("Never", "OnFailure"))
    return runs_once or inputs.stack.objects[step.ref].values_from_live


def _judged(inputs: Inputs, step: CopyStep) -> Finding:
    assert step.recorded
    place, fix = step.declared.place, "Take it out of the files or of the placement"
    if _may_go(inputs, step):
        message = f"{step.ref} is gone from {step.cluster}, and is not created again."
        problem = warning("stays-gone", str(step.ref), place, message, f"{fix}, or create it once.")
    else:
        message = f"{step.ref} was deleted from {step.cluster}, and this run would create it again."
        problem = step.refusal("deleted-outside", place, message, f"{fix}.")
    change = [step.cluster, str(step.ref), "again", step.recorded.recreations]
    return step.declared.workload.allow.judge("overwrite", change, problem)
