"""Plan the workloads, and ask the clusters what they would make of the plan."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from moorage.base.findings import Finding, Findings, NotChecked
from moorage.live.client import Client
from moorage.live.workloads.dry_run import check_control_plane, rehearse
from moorage.live.workloads.parking import rehearse_parking
from moorage.live.workloads.surroundings import with_surroundings
from moorage.model.stack import Stack
from moorage.plan.aks.planner import ClusterPlan
from moorage.plan.audited import audited_plan
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.admission import rejection
from moorage.plan.workloads.facts import Answer, Facts
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.record import Key
from moorage.plan.workloads.steps import Plan, Write


def with_pools(inputs: Inputs, aks: Mapping[str, ClusterPlan]) -> Inputs:
    """The inputs with each cluster's pools as these plans leave them."""
    pools = {name: each.pools_after for name, each in aks.items()}
    deleted = {name: each.deleted_pools for name, each in aks.items()}
    making = {name for name, each in aks.items() if each.makes_nodes}
    facts = replace(inputs.facts, pools=pools, deleted_pools=deleted, making_nodes=making)
    return replace(inputs, facts=facts)


@dataclass(frozen=True)
class _LiveClusters:
    clients: Mapping[str, Client]
    dry_runs: bool

    def rehearse(self, writes: Sequence[Write]) -> dict[Key, Answer]:
        if not self.dry_runs:
            return {}
        keys = [(write.cluster, write.ref) for write in writes]
        return dict(zip(keys, rehearse(writes, self.clients), strict=True))

    def with_surroundings(self, facts: Facts, plan: Plan) -> Facts:
        return with_surroundings(facts, plan, self.clients)


def plan_workloads(
    inputs: Inputs, clients: Mapping[str, Client], dry_runs: bool
) -> tuple[Inputs, Plan]:
    """Return the plan, and the inputs with all that was read for it."""
    inputs, plan = audited_plan(inputs, _LiveClusters(clients, dry_runs))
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
