"""Read AKS clusters from Azure, and plan them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from moorage.base.document import parse_documents
from moorage.base.findings import Findings, NotChecked
from moorage.base.problems import CannotRun, Json
from moorage.base.stack_state import StackState
from moorage.kube.objects import dig
from moorage.live.client import ApiError, Client
from moorage.model.aks.declared_cluster import AksModel
from moorage.plan.aks.facts import LiveCluster
from moorage.plan.aks.guard_budgets import Lister, guard_budgets, with_pod_counts
from moorage.plan.aks.planner import ClusterPlan, plan_cluster
from moorage.plan.aks.record import AksHistory
from moorage.plan.aks.subject import Subject


class Azure(Protocol):
    """Reads clusters: through the provider in a program, and with the SDK outside one."""

    def cluster(self, model: AksModel) -> LiveCluster: ...

    def kubeconfig(self, model: AksModel) -> str:
        """The cluster's kubeconfig, in clear."""


def prepare_cluster(
    model: AksModel, state: StackState, azure: Azure, kubeconfig: Callable[[], Json] | None
) -> ClusterPlan:
    """Plan one cluster. `kubeconfig` gives the way into it, if the stack has one."""
    plan = plan_cluster(model, azure.cluster(model), AksHistory.of(model.name, state))
    if not plan.drains or plan.findings.refusals:
        return plan
    return _with_drains_checked(plan, azure, kubeconfig)


def parse_kubeconfig(text: str) -> Json:
    return dict(parse_documents(text, "the kubeconfig from Azure")[0].data)


def _with_drains_checked(
    plan: ClusterPlan, azure: Azure, kubeconfig: Callable[[], Json] | None
) -> ClusterPlan:
    """Count pods, and check budgets. Only a cluster that the stack reaches has to answer."""
    model, reason = plan.model, "It is private."
    if kubeconfig or not dig(plan.live.settings, "apiServerAccessProfile", "enablePrivateCluster"):
        try:
            access = kubeconfig() if kubeconfig else parse_kubeconfig(azure.kubeconfig(model))
            lister = Client(access, model.name).list
            findings = Findings.of(plan.findings, guard_budgets(model, plan.drains, lister))
            return _with_pods(replace(plan, findings=findings), lister)
        except CannotRun as error:
            if kubeconfig:
                raise
            reason = error.problems[0].message
    message = f"its PodDisruptionBudgets were not checked, and one may block the drain. {reason}"
    fix = "Look with `kubectl get pdb --all-namespaces`."
    unchecked = Subject(model).warning("budgets-not-checked", (), message, fix)
    return replace(plan, findings=Findings.of(plan.findings, [unchecked]))


def _with_pods(plan: ClusterPlan, lister: Lister) -> ClusterPlan:
    try:
        return replace(plan, changes=with_pod_counts(plan.changes, lister))
    except ApiError as error:
        if error.status != 403:
            raise
    unchecked = NotChecked(f"the pods on the nodes of {plan.model.name}: listing is forbidden")
    return replace(plan, findings=Findings.of(plan.findings, [unchecked]))
