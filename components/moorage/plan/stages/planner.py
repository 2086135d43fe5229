"""The plan for a stack with stages: a pure function of the plan without them, and of the time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from moorage.base.findings import Findings
from moorage.base.problems import Problem
from moorage.model.stage_config import RETRY
from moorage.plan.aks.node_effects import AksChange
from moorage.plan.stages import waves as writing
from moorage.plan.stages.evidence import canaries, guard_evidence, untried_clusters
from moorage.plan.stages.freezing import only_in
from moorage.plan.stages.gates import APPROVE, Course, Words, guard_words, word_for
from moorage.plan.stages.memory import Change, Progress
from moorage.plan.stages.pending import Pending, next_change, pending_steps
from moorage.plan.stages.steps import StagedRun, Wait, Wave
from moorage.plan.stages.undo import guard_undo, plan_undo
from moorage.plan.workloads.harms import EvacuationChoice
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.moves import growth
from moorage.plan.workloads.steps import Phase, Plan, Step

Replan = Callable[[Inputs, Collection[str]], Plan]
"""Plans other inputs, in which only these clusters get their AKS changes."""


def plan_stages(
    inputs: Inputs,
    whole: Plan,
    in_azure: Sequence[AksChange],
    words: Words,
    now: float,
    replan: Replan,
) -> StagedRun:
    """`whole` is the plan as if there were no stages, and `in_azure` AKS's part of it."""
    state = inputs.last_run.state
    last = Change.from_state(state)
    stored = Progress.from_state(state, last.number)
    pending = pending_steps(whole, last, not stored.done)
    if evacuation := _evacuation_until_created(inputs, whole, pending, replan):
        whole = replan(replace(inputs, evacuation=evacuation), inputs.stack.clusters)
        pending = pending_steps(whole, last, not stored.done)
    # Every wave has to leave the same pods running in an evacuated cluster.
    inputs = replace(inputs, evacuation=whole.evacuation)
    by_azure = {change.cluster for change in in_azure}
    due = {cluster for cluster, _ in pending} | by_azure
    if inputs.evacuating and due:
        return _counts_only(inputs, pending, in_azure, replan)

    retries = bool(stored.failure) and word_for(RETRY, last) in words
    change = next_change(inputs, whole, pending, by_azure, retries)
    progress = Progress.from_state(state, change.number)
    untried = untried_clusters(whole, pending, change)
    course = Course(inputs.stack, inputs.objects, change, progress, due, words, now, untried)
    scales = any(step.live and growth(step) for step in whole.steps)
    failed = list(_guard_failed(course))
    if failed and scales:
        run = _counts_only(inputs, pending, in_azure, replan)
        warnings = (replace(problem, blocks=False) for problem in failed)
        return replace(run, findings=Findings.of(run.findings, warnings))

    waves, wait = course.waves({each.cluster for each in in_azure if each.kind == "deletes"})
    has_unstaged_content = any(
        step.writes_content and (step.cluster, step.ref) not in pending for step in whole.steps
    )
    if (scales or has_unstaged_content) and waves[0].gates:
        # A count waits for no gate. Nor does a revert, since the gate would look at what it mends.
        waves.insert(0, Wave(gates=()))
    sent = {*change.sent, *(name for wave in waves for name in wave.clusters)}
    change = replace(change, sent=sorted(sent & {*change.reaches, *change.unready}))
    canary_of = canaries(inputs.stack, whole, change)
    findings = Findings.of(
        whole.findings,
        guard_words(course, last),
        failed,
        _guard_moves(whole, pending, wait),
        guard_evidence(inputs.stack, pending, canary_of),
    )
    run = StagedRun(
        change=change,
        progress=progress,
        pending=pending,
        whole=whole,
        in_azure=in_azure,
        waves=waves,
        wait=wait,
        outcome=whole,
        late=(),
        undo=None,
        findings=findings,
        canaries=canary_of,
    )
    if findings.refusals or not due:
        return replace(run, waves=[replace(waves[0], plan=whole), *waves[1:]])
    return _with_writes(inputs, run, replan)


def _evacuation_until_created(
    inputs: Inputs, whole: Plan, pending: Pending, replan: Replan
) -> EvacuationChoice | None:
    """Keep more pods running if their successors are new copies that still wait for a stage."""
    if not any(step.live is None and step.declared.covers for step in pending.values()):
        return None
    before_any_stage = replan(only_in(inputs, pending, ()), ()).evacuation
    keeps_more = before_any_stage.kept_copies - whole.evacuation.kept_copies
    return before_any_stage if keeps_more else None


def _counts_only(
    inputs: Inputs, pending: Pending, in_azure: Sequence[AksChange], replan: Replan
) -> StagedRun:
    """Plan a run that leaves the rollout where it is, and passes no gate."""
    state = inputs.last_run.state
    last = Change.from_state(state)
    due = {cluster for cluster, _ in pending} | {change.cluster for change in in_azure}
    first = next(stage for stage in inputs.stack.stages if not due.isdisjoint(stage.clusters))
    plan = _without_earlier_rollouts(replan(only_in(inputs, pending, ()), ()))
    return StagedRun(
        change=last,
        progress=Progress.from_state(state, last.number),
        pending=pending,
        whole=plan,
        in_azure=in_azure,
        waves=[Wave(gates=(), plan=plan)],
        wait=Wait("the next run", first),
        outcome=plan,
        late=(),
        undo=None,
        findings=plan.findings,
        paused=True,
    )


def _without_earlier_rollouts(plan: Plan) -> Plan:
    """Leave the wait for a staged rollout that is stuck to the gate that follows."""
    steps = [
        replace(step, awaited=False, awaited_last=False)
        if step.awaited_last and step.declared and step.declared.is_staged
        else step
        for step in plan.steps
    ]
    return replace(plan, steps=steps)


def _with_writes(inputs: Inputs, run: StagedRun, replan: Replan) -> StagedRun:
    delivering = [run.waves[0], *(wave for wave in run.waves[1:] if wave.clusters)]
    released = list(accumulate(wave.clusters for wave in delivering))
    stacks = [only_in(inputs, run.pending, clusters) for clusters in released]
    last = replan(stacks[-1], released[-1]) if run.wait else run.whole
    first = replan(stacks[0], released[0]) if len(delivering) > 1 else last
    findings = Findings.of(run.findings, last.findings.refusals, first.findings.refusals)
    own, late = writing.first_wave(inputs, first, last) if first is not last else (first, [])
    gates_follow = not run.waves[0].clusters and len(run.waves) > 1
    plans = [_without_earlier_rollouts(own) if gates_follow else own]
    contents = pairwise(map(writing.contents_of, stacks))
    for wave, (before, after) in zip(delivering[1:], contents, strict=True):
        plans.append(writing.later_wave(inputs, last, wave.clusters, before, after))
    if len(plans) > 1:
        plans[-1] = writing.with_clearing(inputs, plans[-1], plans[:-1], last)

    can_fail = any(wave.clusters or wave.gates for wave in run.waves)
    undo = plan_undo(inputs, last, run.pending, run.change) if can_fail else None
    findings = Findings.of(findings, guard_undo(run.pending, undo, run.change))
    undone = {(s.cluster, s.ref) for s in undo.plan.steps} if undo else ()
    record = writing.with_passing_states(
        inputs,
        last.record,
        [*plans[:-1], *([undo.plan] if undo else [])],
        {key: run.change.before[key] for key in undone},
    )
    waves = [replace(wave, plan=plan) for wave, plan in zip(delivering, plans, strict=True)]
    return replace(
        run,
        waves=[*waves, *run.waves[len(waves) :]],
        outcome=replace(last, resources=[*own.resources, *late], record=record),
        late=late,
        undo=undo,
        findings=findings,
    )


def _guard_failed(course: Course) -> Iterator[Problem]:
    if course.progress.failure and course.due:
        message = f"This change has failed before: {course.progress.failure}"
        word = word_for(RETRY, course.change)
        fix = f"Revert it or mend it. To try it again, put {word} in moorage:approve or {APPROVE}."
        yield Problem("rollout-failed", word, course.stack.at("stages"), message, fix)


def _guard_moves(whole: Plan, pending: Pending, wait: Wait | None) -> Iterator[Problem]:
    """Refuse what cannot wait for its stage, in a workload whose content does."""
    workloads = {step.workload: step.declared.workload for step in pending.values()}
    growing = {step.ref for step in whole.steps if step.live and growth(step) > 0}
    for step in (each for each in whole.steps if each.workload in workloads):
        is_move = step.phase == Phase.SHRINKING and step.ref in growing
        if is_move or _cannot_wait(step, pending, wait):
            key = step.workload
            message = f"{key} has new content to stage, and would also move or lose {step.label}."
            fix = "Make the two changes in two runs, and let a waiting rollout finish first."
            yield Problem("two-runs", key, workloads[key].entry.at("placement"), message, fix)


def _cannot_wait(step: Step, pending: Pending, wait: Wait | None) -> bool:
    if step.quiet or step.action == "hold":
        return False
    if step.declared is None:
        # Pulumi deletes after the last wave, and moorage a Secret in the first.
        return step.action == "delete" and bool(wait or step.ref.kind == "Secret")
    joins = step.action == "create" or bool(step.recorded and step.recorded.departure)
    is_staged = (step.cluster, step.ref) in pending
    return step.phase == Phase.LEAVING or (joins and not is_staged)
