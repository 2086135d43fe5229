"""From a loaded stack to its plan. `pulumi up`, `review` and `status` all come through here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from moorage.base.document import parse_documents
from moorage.base.problems import Json
from moorage.base.stack_state import StackState
from moorage.live import kubeconfig
from moorage.live.client import Client
from moorage.live.parallel import in_parallel
from moorage.live.workloads.dry_run import rehearse
from moorage.live.workloads.read import declared_kinds, read_declared, read_surroundings
from moorage.model.stack import Stack
from moorage.plan import resource_names
from moorage.plan.aks.node_effects import AksChange
from moorage.plan.control_plane.planner import ControlPlanePlan
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.facts import ClusterFacts, Facts
from moorage.plan.workloads.last_run import LastRun
from moorage.plan.workloads.planner import draft, finish
from moorage.plan.workloads.steps import Plan
from moorage.prepare.control_plane import prepare


@dataclass(frozen=True)
class AzureFacts:
    """What the plan of the AKS clusters hands on."""

    kubeconfigs: Mapping[str, str] = field(default_factory=dict, repr=False)
    pools: dict[str, dict[str, Json]] = field(default_factory=dict)
    effects: list[AksChange] = field(default_factory=list)


@dataclass(frozen=True)
class Survey:
    plan: Plan
    control_plane: ControlPlanePlan
    kubeconfigs: dict[str, Json] = field(repr=False)
    clients: dict[str, Client] = field(repr=False)
    """For the clusters that were read, and for the control plane as this run leaves it."""
    facts: Facts = field(repr=False)
    state: LastRun


def reached_clusters(stack: Stack, state: LastRun) -> set[str]:
    """The clusters that need a kubeconfig. An AKS cluster without workloads needs none."""
    used = {name for declared in stack.objects.values() for name in declared.variants}
    used |= {name for name, _ in (*state.record.copies, *state.deletable)}
    used |= {name for name, cluster in stack.clusters.items() if cluster.join}
    # Its provider stays, with fresh credentials for whatever is still to be deleted through it.
    used |= {
        name for name in stack.clusters if resource_names.provider(name) in state.applied.entries
    }
    if stack.control_plane and stack.control_plane.host:
        used.add(stack.control_plane.host)
    return used & stack.clusters.keys()


def own_kubeconfigs(stack: Stack) -> dict[str, Callable[[], Json]]:
    return {
        name: partial(
            kubeconfig.resolve,
            cluster.kubeconfig,
            stack.base,
            stack.at("clusters", name, "kubeconfig"),
        )
        for name, cluster in stack.clusters.items()
        if cluster.kubeconfig
    }


def through_azure(stack: Stack, state: LastRun) -> set[str]:
    return reached_clusters(stack, state) - own_kubeconfigs(stack).keys()


def survey(stack: Stack, state: LastRun, azure: AzureFacts, rehearsed: bool = True) -> Survey:
    """Refusals that concern workloads are returned, under `plan.problems`."""
    kubeconfigs = _kubeconfigs(stack, state, azure)
    control_plane = _control_plane(stack, state.applied, kubeconfigs)
    kinds = declared_kinds(stack, state)
    reachable = {**kubeconfigs, CONTROL_PLANE: control_plane.kubeconfig}
    clients: dict[str, Client] = {}

    def read(name: str) -> ClusterFacts:
        if (access := reachable[name]) is None:
            return ClusterFacts()
        place = stack.at("clusters", name) if name else stack.at("controlPlane")
        clients[name] = Client(access, resource_names.where(name), place)
        return read_declared(clients[name], kinds[name])

    found = in_parallel(kinds, read)
    facts = Facts(found, found.pop(CONTROL_PLANE, ClusterFacts()), azure.pools)
    for effect in azure.effects:
        if effect.kind == "deletes" and effect.pool:
            facts.deleted_pools.setdefault(effect.cluster, []).append(effect.pool)
    cx = draft(stack, facts, state)
    read_surroundings(cx, clients)
    plan = finish(cx)
    if rehearsed and not plan.problems:
        rehearse(plan, clients)
    if control_plane.final_kubeconfig:
        clients[CONTROL_PLANE] = Client(
            control_plane.final_kubeconfig, resource_names.where(CONTROL_PLANE)
        )
    return Survey(plan, control_plane, kubeconfigs, clients, facts, state)


def _kubeconfigs(stack: Stack, state: LastRun, azure: AzureFacts) -> dict[str, Json]:
    own = own_kubeconfigs(stack)

    def resolve(name: str) -> Json:
        if name in own:
            return own[name]()
        return dict(parse_documents(azure.kubeconfigs[name], "the kubeconfig from Azure")[0].data)

    return in_parallel(sorted(reached_clusters(stack, state)), resolve)


def _control_plane(
    stack: Stack, applied: StackState, kubeconfigs: dict[str, Json]
) -> ControlPlanePlan:
    config, existing = stack.control_plane, None
    if config and config.kubeconfig:
        existing = kubeconfig.resolve(
            config.kubeconfig, stack.base, stack.at("controlPlane", "kubeconfig")
        )
    own, clusters = (stack.config.child(f"moorage:{key}") for key in ("controlPlane", "clusters"))
    return prepare(
        config, stack.clusters, kubeconfigs, applied, own, clusters, stack.base, existing
    )
