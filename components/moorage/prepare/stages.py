"""Plan a stack's stages, with the approvals and the time of this run."""

import os
import re
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from moorage.base.findings import Finding, Findings, NotChecked
from moorage.base.stack_state import StackState
from moorage.live.client import Client
from moorage.live.stages.checks import checks_of, rehearse_checks
from moorage.plan.aks.node_effects import AksChange
from moorage.plan.aks.planner import ClusterPlan, plan_cluster
from moorage.plan.aks.record import AksHistory
from moorage.plan.audited import with_waves_audited
from moorage.plan.stages.freezing import as_last_applied
from moorage.plan.stages.gates import APPROVE
from moorage.plan.stages.planner import plan_stages
from moorage.plan.stages.steps import StagedRun
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.steps import Plan
from moorage.prepare.workloads import plan_workloads, with_pools


def prepare_stages(
    inputs: Inputs,
    surrounded: Inputs,
    whole: Plan,
    aks: Mapping[str, ClusterPlan],
    clients: Mapping[str, Client],
    dry_runs: bool,
) -> tuple[StagedRun, dict[str, ClusterPlan]]:
    """Return the run, and the AKS plans as far as it gets.

    `surrounded` are the inputs with all that was read for `whole`, the plan without stages.
    """
    state = inputs.last_run.state
    in_azure = [change for plan in aks.values() for change in _staged_changes(plan, state)]
    waiting = {name: _waiting(aks[name], state) for name in {each.cluster for each in in_azure}}

    def as_far_as(released: Collection[str]) -> dict[str, ClusterPlan]:
        return {n: plan if n in released else waiting.get(n, plan) for n, plan in aks.items()}

    def replan(other: Inputs, released: Collection[str]) -> Plan:
        return plan_workloads(with_pools(other, as_far_as(released)), clients, dry_runs)[1]

    given = dict.fromkeys(re.findall(r"[^\s,]+", os.environ.get(APPROVE, "")))
    words = {**inputs.stack.stages.approvals, **given}
    run = plan_stages(inputs, whole, in_azure, words, time.time(), replan)
    run = with_waves_audited(surrounded, run)
    reached, findings = as_far_as(run.released), list[Finding]()
    for name, plan in reached.items():
        findings += plan.findings if run.paused else [*aks[name].findings, *plan.findings.refusals]
    if dry_runs and run.is_due and not run.paused:
        changed = {(name, key) for name, keys in run.change.reaches.items() for key in keys}
        readable = {pair for pair in changed if pair[0] in clients}
        findings += rehearse_checks(checks_of(inputs.stack, readable))
    findings += (
        NotChecked(f"whether the nodes of {name} get ready: the stack has no way into it")
        for name in sorted(waiting.keys() - clients.keys())
    )
    return replace(run, findings=Findings.of(findings, run.findings)), reached


def _staged_changes(plan: ClusterPlan, state: StackState) -> Iterator[AksChange]:
    """All of a managed cluster's, unless they only adopt, let go, or add a pool."""
    is_managed = plan.cluster and AksHistory.of(plan.model.name, state).record.cluster
    if is_managed and {each.kind for each in plan.changes} - {"adopts", "releases", "creates"}:
        yield from plan.changes


def _waiting(plan: ClusterPlan, state: StackState) -> ClusterPlan:
    history = AksHistory.of(plan.model.name, state)
    return plan_cluster(as_last_applied(plan.model, history), plan.live, history)
