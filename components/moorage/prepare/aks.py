"""Read AKS clusters from Azure, and plan them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from moorage.base.document import parse_documents
from moorage.base.findings import Finding, Findings
from moorage.base.problems import CannotRun, Json
from moorage.base.stack_state import StackState
from moorage.kube.objects import dig
from moorage.live.client import Client
from moorage.model.aks.declared_cluster import AksModel
from moorage.plan.aks.facts import LiveCluster
from moorage.plan.aks.guard_budgets import guard_budgets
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
    return replace(plan, findings=Findings.of(plan.findings, _budgets(plan, azure, kubeconfig)))


def parse_kubeconfig(text: str) -> Json:
    return dict(parse_documents(text, "the kubeconfig from Azure")[0].data)


def _budgets(
    plan: ClusterPlan, azure: Azure, kubeconfig: Callable[[], Json] | None
) -> list[Finding]:
    """Check the drains against budgets. Only a cluster that the stack reaches has to answer."""
    model, reason = plan.model, "It is private."
    if kubeconfig or not dig(plan.live.settings, "apiServerAccessProfile", "enablePrivateCluster"):
        try:
            access = kubeconfig() if kubeconfig else parse_kubeconfig(azure.kubeconfig(model))
            return list(guard_budgets(model, plan.drains, Client(access, model.name).list))
        except CannotRun as error:
            if kubeconfig:
                raise
            reason = error.problems[0].message
    message = f"its PodDisruptionBudgets were not checked, and one may block the drain. {reason}"
    fix = "Look with `kubectl get pdb --all-namespaces`."
    return [Subject(model).warning("budgets-not-checked", (), message, fix)]
