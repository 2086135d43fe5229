"""The plan for a stack's workloads: a pure function of the files, live state and the last run.

It comes in two halves. `draft` needs only the declared objects. `finish` also needs the nodes,
pods and neighbours of the clusters in which the draft changes something.
"""

from dataclasses import replace

from moorage.base.problems import fingerprint
from moorage.kube.objects import dig
from moorage.model.rendering import autoscaler_conflict
from moorage.model.stack import Stack
from moorage.plan import resource_names
from moorage.plan.workloads.copies import plan_copies
from moorage.plan.workloads.departures import guard_deletable, plan_leavers, plan_removals
from moorage.plan.workloads.facts import Facts
from moorage.plan.workloads.guard_foreign_policies import judge_claims
from moorage.plan.workloads.guard_modes import judge_modes
from moorage.plan.workloads.guard_needs import judge_needs
from moorage.plan.workloads.guard_nodes import Surroundings, judge_nodes
from moorage.plan.workloads.inputs import Context
from moorage.plan.workloads.last_run import LastRun
from moorage.plan.workloads.moves import order_move, transitions_in
from moorage.plan.workloads.pod_effects import judge_pods
from moorage.plan.workloads.steps import Phase, Plan, Write
from moorage.plan.workloads.templates_and_policies import plan_plane
from moorage.plan.workloads.tracking import track
from moorage.plan.workloads.wanted import resolve

_LISTED_WRITES = 50


def draft(stack: Stack, facts: Facts, state: LastRun) -> Context:
    cx = Context(stack, facts, state)
    wanted = {ref: resolve(cx, declared) for ref, declared in stack.objects.items()}
    federated = {ref: each for ref, each in wanted.items() if each.federated}
    rewritten = judge_claims(cx, federated, plan_plane(cx, federated))
    transitions = transitions_in(cx)
    for ref, each in wanted.items():
        declared = each.declared
        if (
            each.autoscaled
            and declared.mode != "observed"
            and (conflict := autoscaler_conflict(declared))
        ):
            cx.plan.problems.append(conflict)
        steps = [*plan_copies(cx, each, ref in rewritten), *plan_leavers(cx, each)]
        guard_deletable(cx, each, steps)
        order_move(cx, each, steps, transitions)
        for step in steps:
            track(cx, step)
        cx.plan.steps += steps
    cx.plan.writes += [
        Write(resource_names.CONTROL_PLANE, ref, "delete", Phase.SHRINKING)
        for ref in sorted(transitions)
    ]
    plan_removals(cx)
    judge_modes(cx)
    return cx


def busy_clusters(cx: Context) -> set[str]:
    """The clusters whose surroundings `finish` looks at."""
    written = {s.cluster for s in cx.plan.steps if s.action in ("create", "update", "replace")}
    return (
        written | {name for name, pools in cx.facts.deleted_pools.items() if pools}
    ) & cx.facts.clusters.keys()


def finish(cx: Context) -> Plan:
    plan = cx.plan
    around = {name: Surroundings(cx, name) for name in busy_clusters(cx)}
    judge_needs(cx)
    for step in plan.steps:
        if step.cluster in around:
            judge_nodes(cx, step, around[step.cluster])
        judge_pods(cx, step, around.get(step.cluster))
    _note_unused_words(cx)
    _note_unchecked(cx)
    plan.record = replace(plan.record, writes=_in_words(plan.writes) or cx.state.record.writes)
    for found in (plan.problems, plan.warnings, plan.drift):
        found[:] = dict.fromkeys(found)
    plan.unchecked[:] = dict.fromkeys(plan.unchecked)
    return plan


def _in_words(writes: list[Write]) -> list[str]:
    lines = [f"{each.verb} {each.ref} in {resource_names.where(each.cluster)}" for each in writes]
    if not lines:
        return []
    # The same write can be due again later, and has to show as a step then too.
    editions = [dig(each.live, "metadata", "generation") for each in writes]
    return [*lines[:_LISTED_WRITES], f"{len(lines)} in all ({fingerprint([lines, editions])})"]


def _note_unused_words(cx: Context) -> None:
    for key, workload in cx.stack.workloads.items():
        for index, word in enumerate(workload.config.allow):
            if (key, word) not in cx.used_words:
                cx.warn(
                    workload.entry.at("allow", index),
                    f"{word} allows nothing in this run.",
                    "Remove it.",
                )


def _note_unchecked(cx: Context) -> None:
    unchecked, steps = cx.plan.unchecked, [step for step in cx.plan.steps if not step.quiet]
    if any(step.verdict.effect != "unchanged" for step in steps):
        unchecked += ["whether new pods become ready", "quotas", "how traffic is routed"]
    elif any(
        step.changes and step.ref.kind in ("Service", "Ingress", "NetworkPolicy") for step in steps
    ):
        unchecked.append("how traffic is routed")
    for step in steps:
        if step.declared and (reason := step.declared.schedule.open_reason):
            unchecked.append(f"where Karmada puts {step.ref}: {reason}")
    unchecked += [
        f"{name}, which is skipped" for name, each in cx.stack.clusters.items() if each.skip
    ]
