"""Plan the workloads, and ask the clusters what they would make of the plan."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from moorage.base.findings import Finding, Findings, NotChecked
from moorage.live.client import Client
from moorage.live.workloads.dry_run import check_control_plane, rehearse
from moorage.live.workloads.parking import rehearse_parking
from moorage.live.workloads.read import with_surroundings
from moorage.model.stack import Stack
from moorage.plan.aks.planner import ClusterPlan
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.admission import is_news, rehearsals, rejection
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.planner import draft, finish
from moorage.plan.workloads.steps import Plan


def with_pools(inputs: Inputs, aks: Mapping[str, ClusterPlan]) -> Inputs:
    """The inputs with each cluster's pools as these plans leave them."""
    pools = {name: each.pools_after for name, each in aks.items()}
    deleted = {name: each.deleted_pools for name, each in aks.items()}
    making = {name for name, each in aks.items() if each.makes_nodes}
    facts = replace(inputs.facts, pools=pools, deleted_pools=deleted, making_nodes=making)
    return replace(inputs, facts=facts)


def plan_workloads(
    inputs: Inputs, clients: Mapping[str, Client], dry_runs: bool
) -> tuple[Inputs, Plan]:
    """Return the plan, and the inputs with all that was read for it."""
    plan = draft(inputs)
    if dry_runs and (writes := list(rehearsals(inputs, plan))):
        answers = rehearse(writes, clients)
        by_copy = {(w.cluster, w.ref): answer for w, answer in zip(writes, answers, strict=True)}
        inputs = replace(inputs, facts=replace(inputs.facts, answers=by_copy))
        # Usually every cluster would store what it is sent, and the draft stands.
        plan = draft(inputs) if any(map(is_news, writes, answers)) else plan
    inputs = replace(inputs, facts=with_surroundings(inputs.facts, plan, clients))
    plan = finish(inputs, plan)
    if dry_runs and not plan.findings.refusals:
        plan = replace(
            plan,
            findings=Findings.of(plan.findings, _rehearse_the_rest(inputs.stack, plan, clients)),
        )
    return inputs, plan


def _rehearse_the_rest(
    stack: Stack, plan: Plan, clients: Mapping[str, Client]
) -> Iterator[Finding]:
    """Rehearse what is no copy: new namespaces, parking, templates and policies."""
    yield from rehearse_parking(stack, plan.releases, clients)
    namespaces = [
        each for each in plan.writes if each.ref.kind == "Namespace" and each.cluster in clients
    ]
    for write, answer in zip(namespaces, rehearse(namespaces, clients), strict=True):
        if answer.denial:
            yield rejection(write.cluster, write.ref, stack.at("workloads"), answer.denial)
    if CONTROL_PLANE in clients:
        yield from check_control_plane(stack, plan, clients[CONTROL_PLANE])
    elif plan.barrier:
        yield NotChecked("templates and policies against the control plane, which is not there yet")
