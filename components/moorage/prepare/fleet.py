"""From a loaded stack to its plan. `pulumi up`, `review` and `status` all come through here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from moorage.base.findings import Findings
from moorage.base.problems import Json, Problem, Refused, refuse_if_any
from moorage.base.stack_state import StackState
from moorage.live.client import Client
from moorage.live.kubeconfig import resolve_kubeconfig
from moorage.live.parallel import in_parallel
from moorage.live.workloads.parking import read_releases
from moorage.live.workloads.read import read_declared
from moorage.model.stack import Stack
from moorage.plan import resource_names
from moorage.plan.aks.guard_members import guard_push_member
from moorage.plan.aks.node_effects import AksChange
from moorage.plan.aks.planner import ClusterPlan
from moorage.plan.aks.removed_clusters import guard_same_cluster, plan_removed
from moorage.plan.clusters.guard_rebuilt import guard_rebuilt
from moorage.plan.consent import unused_cluster_entries
from moorage.plan.control_plane.steps import ControlPlanePlan
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.stages.steps import StagedRun
from moorage.plan.workloads.facts import ClusterFacts, Facts
from moorage.plan.workloads.guard_departures import guard_emptied
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.last_run import LastRun
from moorage.plan.workloads.steps import Plan
from moorage.prepare.aks import Azure, parse_kubeconfig, prepare_cluster
from moorage.prepare.clusters import ClusterCheck
from moorage.prepare.control_plane import PlaneFiles, prepare_control_plane
from moorage.prepare.stages import prepare_stages
from moorage.prepare.workloads import plan_workloads, with_pools


@dataclass(frozen=True)
class FleetPlan:
    inputs: Inputs = field(repr=False)
    aks: Mapping[str, ClusterPlan]
    aks_changes: Sequence[AksChange]
    """Also those of the clusters that left the files."""
    control_plane: ControlPlanePlan
    workloads: Plan
    findings: Findings
    """Those of the files and of all three plans."""
    kubeconfigs: Mapping[str, Json] = field(repr=False)
    clients: Mapping[str, Client] = field(repr=False)
    """For the clusters that were read, and for the control plane as this run leaves it."""
    staged: StagedRun | None = None
    """With stages, the plans above go only as far as this run does."""


def plan_fleet(stack: Stack, state: StackState, azure: Azure, dry_runs: bool = True) -> FleetPlan:
    """Read what is live, and plan AKS, the control plane and the workloads, in that order.

    Refusals are returned among the findings. They are raised only for an emptied file, for a
    cluster's identity, and where the control plane is refused: no workload can be planned then.
    """
    last_run = LastRun(state)
    refuse_if_any(guard_emptied(stack, last_run))
    reached = sorted(_reached_clusters(stack, last_run))
    kubeconfigs = in_parallel(reached, lambda name: _kubeconfig(stack, name, azure))
    check = ClusterCheck(stack, last_run, kubeconfigs, lambda name: _kubeconfig(stack, name, azure))

    def plan_aks(name: str) -> ClusterPlan:
        own = stack.clusters[name].kubeconfig
        access = partial(_kubeconfig, stack, name, azure) if own or name in reached else None
        return prepare_cluster(stack.aks[name], state, azure, access)

    aks = in_parallel(stack.aks, plan_aks)
    removed = list(plan_removed(stack, state))
    blocks = (stack.config.child(f"moorage:{key}") for key in ("controlPlane", "clusters"))
    files = PlaneFiles(stack.control_plane, stack.clusters, next(blocks), next(blocks), stack.base)
    plane = prepare_control_plane(files, kubeconfigs, state, identities_checked=True)
    joining = [name for name in aks if resource_names.MEMBER_PREFIX + name not in state.entries]
    of_files = Findings.of(
        stack.warnings,
        guard_same_cluster(list(stack.aks.values())),
        (each for each in removed if isinstance(each, Problem)),
        *(guard_push_member(aks[name], stack.clusters[name]) for name in joining),
    )
    findings = Findings.of(of_files, *(each.findings for each in aks.values()), plane.findings)
    if plane.findings.refusals:
        raise Refused(*findings.refusals)

    clients, found = read_declared(
        stack, last_run, {**kubeconfigs, CONTROL_PLANE: plane.kubeconfig}, check.clients
    )
    last_run, of_clusters = check.finish(found)
    in_plane, releases = found.pop(CONTROL_PLANE, ClusterFacts()), read_releases(stack, clients)
    read = with_pools(Inputs(stack, Facts(found, in_plane, releases=releases), last_run), aks)
    inputs, plan = plan_workloads(read, clients, dry_runs)
    findings, staged = Findings.of(findings, plan.findings), None
    if stack.stages:
        # A gate looks at the nodes also where the stack has no workload.
        idle = (n for n in aks.keys() & kubeconfigs.keys() if not stack.clusters[n].skip)
        clients = {name: Client(kubeconfigs[name], name) for name in idle} | clients
        staged, aks = prepare_stages(read, inputs, plan, aks, clients, dry_runs)
        plan, findings = staged.outcome, Findings.of(of_files, plane.findings, staged.findings)
    findings = Findings.of(of_clusters, guard_rebuilt(inputs, plan), findings)
    findings = Findings.of(findings, unused_cluster_entries(stack, findings))
    if plane.final_kubeconfig:
        clients[CONTROL_PLANE] = Client(plane.final_kubeconfig, CONTROL_PLANE)
    changes = [change for each in aks.values() for change in each.changes]
    changes += [each for each in removed if isinstance(each, AksChange)]
    return FleetPlan(inputs, aks, changes, plane, plan, findings, kubeconfigs, clients, staged)


def _reached_clusters(stack: Stack, last_run: LastRun) -> set[str]:
    """The clusters that need a kubeconfig. An AKS cluster without workloads needs none."""
    used = {name for declared in stack.objects.values() for name in declared.variants}
    used |= {name for name, _ in (*last_run.record.copies, *last_run.deletable)}
    used |= {key.cluster for key in last_run.parked}
    used |= {name for name, cluster in stack.clusters.items() if cluster.join}
    # Its provider stays, with fresh credentials for whatever is still to be deleted through it.
    used |= {n for n in stack.clusters if resource_names.provider(n) in last_run.state.entries}
    # A member that unjoins is reached once more, and its token may have changed.
    used |= {
        n for n in stack.clusters if resource_names.MEMBER_PREFIX + n in last_run.state.entries
    }
    used |= {name for name in stack.aks if stack.stages and stack.clusters[name].kubeconfig}
    if stack.control_plane and stack.control_plane.host:
        used.add(stack.control_plane.host)
    return used & stack.clusters.keys()


def _kubeconfig(stack: Stack, name: str, azure: Azure) -> Json:
    if own := stack.clusters[name].kubeconfig:
        return resolve_kubeconfig(own, stack.base, stack.at("clusters", name, "kubeconfig"))
    return parse_kubeconfig(azure.kubeconfig(stack.aks[name]))
