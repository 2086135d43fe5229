"""Which steps of a plan have to go through the stages, and which change they make up.

New content is staged. Counts, adoptions, takeovers and moves are not.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from moorage.base.problems import Json, fingerprint
from moorage.base.secrecy import holds_secret
from moorage.kube.comparing import differences
from moorage.kube.health import unsettled
from moorage.kube.objects import Ref, any_pod_template, replicas, with_replicas
from moorage.kube.patching import as_far_as_applied, merge, patch_between, same
from moorage.kube.references import needs
from moorage.model.aks.declared_cluster import render
from moorage.model.stack import Stack
from moorage.plan.stages.memory import Change, Progress
from moorage.plan.workloads.config_restarts import CONFIG_KINDS, is_config_mark
from moorage.plan.workloads.drift import overlapping
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.record import Key, RecordedCopy
from moorage.plan.workloads.steps import CopyStep, Plan

Pending = Mapping[Key, CopyStep]
_COUNT = ("spec", "replicas")
# An override goes into an annotation of Karmada's Work, which ends at 256 KiB.
_LARGEST_OVERRIDE = 100_000


def pending_steps(plan: Plan, last: Change, is_open: bool) -> dict[Key, CopyStep]:
    """The copies that wait for new content. `is_open`: the last change is not through yet."""
    running = {step.ref for step in plan.steps if step.live or _has_run(step.recorded)}
    by_workload = defaultdict(list)
    for step in plan.steps:
        if isinstance(step, CopyStep) and step.declared.is_staged:
            is_new = step.ref not in running or (is_open and str(step.ref) in last.new)
            if (step.action == "create" and is_new) or _is_edit(plan, step):
                by_workload[step.workload].append(step)
    return {
        (step.cluster, step.ref): _with_fixes_on_record(plan, step)
        for steps in by_workload.values()
        if not all(_goes_back(plan, each, last) for each in steps)
        for step in steps
    }


def _with_fixes_on_record(plan: Plan, step: CopyStep) -> CopyStep:
    if step.recorded is None:
        return step
    body = _with_accepted_fixes(plan, step, step.recorded.body)
    return replace(step, recorded=replace(step.recorded, body=body))


def _with_accepted_fixes(plan: Plan, step: CopyStep, body: Json) -> Json:
    """Add to an old content what was fixed by hand in the cluster, and has entered the files."""
    wanted = plan.record.copies.get((step.cluster, step.ref))
    if not (wanted and step.live and step.recorded) or step.route == "held" or step.left:
        return body
    applied = _uncounted(step.recorded.body)
    fixed = _uncounted(wanted.body)
    if any(change.path != _COUNT for change in step.changes):
        fixed = as_far_as_applied(applied, fixed, step.live)
    return body if same(applied, fixed) else merge(body, patch_between(applied, fixed))


def waits_by_hold(pending: Pending) -> set[Ref]:
    """List the objects whose content cannot go into an override: it is secret, or too large."""
    return {step.ref for step in pending.values() if _is_secret_or_large(step)}


def _is_secret_or_large(step: CopyStep) -> bool:
    before = step.recorded
    if _is_secret(step.target) or (before and before.sealed):
        return True
    return len(str(step.target)) + len(str(before.body if before else "")) > _LARGEST_OVERRIDE


def next_change(
    inputs: Inputs, plan: Plan, pending: Pending, in_azure: Collection[str], starts_again: bool
) -> Change:
    """The change that this run works on. Any edit of content makes another."""
    state = inputs.last_run.state
    last = Change.from_state(state)
    was_done, is_due = Progress.from_state(state, last.number).done, bool(pending or in_azure)
    wanted = list(_contents(inputs.stack))
    digest, change = fingerprint(wanted, 32), last
    if starts_again or digest != last.digest or (was_done and is_due):
        number = last.number + 1
        public = fingerprint([inputs.stack_name, number, [e for e in wanted if not _is_secret(e)]])
        # What a change that is not through has reached still has to pass the gates, or go back.
        change = replace(
            Change() if was_done and is_due else last, number=number, id=public, digest=digest
        )
    reaches = {name: {*keys} for name, keys in change.reaches.items()}
    changed = [*pending.values(), *_ahead(inputs.stack, plan, pending)]
    for step in (*changed, *_users(plan, changed)):
        # An evacuated copy has no pod that could show anything.
        if step.cluster not in step.declared.covers:
            reaches.setdefault(step.cluster, set()).add(step.workload)
    unready = {
        name: [str(s.ref) for s in plan.steps if s.cluster == name and s.live and unsettled(s.live)]
        for name in in_azure
    }
    before = {
        key: step.recorded.body
        for key, step in pending.items()
        if step.live and step.recorded and not step.recorded.sealed and step.ref.kind != "Secret"
    }
    without_old_content = [
        step.ref for step in pending.values() if not (step.live and step.recorded)
    ]
    return replace(
        change,
        reaches={name: sorted(keys) for name, keys in reaches.items()},
        unready=unready | change.unready,
        new=sorted({*change.new, *(str(s.ref) for s in pending.values() if s.live is None)}),
        held=sorted({*change.held, *map(str, (*waits_by_hold(pending), *without_old_content))}),
        before=before | dict(_contents_before(plan, change)),
    )


def _contents_before(plan: Plan, change: Change) -> Iterator[tuple[Key, Json]]:
    """Yield what the copies had before a change was sent to them. A hot fix since then stays."""
    steps = {(step.cluster, step.ref): step for step in plan.steps}
    for key, body in change.before.items():
        cluster, _ = key
        if cluster not in change.sent:
            continue
        step = steps.get(key)
        if isinstance(step, CopyStep):
            yield key, _with_accepted_fixes(plan, step, body)
        else:
            yield key, body


def _ahead(stack: Stack, plan: Plan, pending: Pending) -> Iterator[CopyStep]:
    """The copies that have an edit already, which a cluster after them still waits for.

    Their gates apply also to a cluster that catches up after a hold, or after a fix by hand.
    """
    order = [name for stage in stack.stages for name in stage.clusters]
    for step in plan.steps:
        if isinstance(step, CopyStep) and step.live and step.action != "hold":
            later = (pending.get((name, step.ref)) for name in order[order.index(step.cluster) :])
            if any(_has_edit_of(step, each) for each in later if each):
                yield step


def _users(plan: Plan, changed: Collection[CopyStep]) -> Iterator[CopyStep]:
    """Yield the copies whose pods use a changed ConfigMap or Secret, and so show what it does."""
    configs = {(step.cluster, step.ref) for step in changed if step.ref.typed in CONFIG_KINDS}
    for step in plan.steps if configs else ():
        if isinstance(step, CopyStep) and step.live and step.action != "hold":
            used = {(step.cluster, need.ref) for need in needs(step.target)}
            if any_pod_template(step.target) and not used.isdisjoint(configs):
                yield step


def _has_edit_of(step: CopyStep, waiting: CopyStep) -> bool:
    edits = [each for each in waiting.changes if each.path != _COUNT]
    missing = overlapping(edits, differences(waiting.target, step.target))
    return waiting.live is None or len(missing) < len(edits)


def _has_run(recorded: RecordedCopy | None) -> bool:
    return recorded is not None and not (recorded.intent and recorded.intent.creates)


def _is_edit(plan: Plan, step: CopyStep) -> bool:
    before = step.recorded
    if step.action not in ("update", "replace") or step.left or not before or before.departure:
        return False
    wanted = plan.record.copies[step.cluster, step.ref].body
    edited = not same(_uncounted(wanted), _uncounted(before.body))
    return edited and any(each.path != _COUNT for each in step.changes)


def _goes_back(plan: Plan, step: CopyStep, last: Change) -> bool:
    key = (step.cluster, step.ref)
    return key in last.before and all(
        each.path == _COUNT or is_config_mark(each)
        for each in differences(plan.record.copies[key].body, last.before[key])
    )


def _contents(stack: Stack) -> Iterator[Json]:
    """All in the files that can be staged. Counts and placements stay out."""
    for _, declared in sorted(stack.objects.items()):
        if declared.is_staged:
            yield (template := _uncounted(declared.template))
            for name, body in sorted(declared.variants.items()):
                if not same(own := _uncounted(body), template):
                    yield own | {"cluster": name}
    for name, model in sorted(stack.aks.items()):
        if model.spec and model.config.mode == "managed":
            yield {name: render(model)}


def _is_secret(body: Json) -> bool:
    return body.get("kind") == "Secret" or holds_secret(body)


def _uncounted(body: Json) -> Json:
    return body if replicas(body) is None else with_replicas(body, 0)
