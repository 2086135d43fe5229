"""Reads Azure and plans every cluster. The program and the command line both come through here."""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from moorage.base.document import parse_documents
from moorage.base.problems import CannotRun, Json, Problem
from moorage.base.stack_state import StackState
from moorage.model.aks.declared_cluster import AksModel
from moorage.model.aks.shape import value_at
from moorage.plan.aks.facts import LiveCluster
from moorage.plan.aks.guard_budgets import judge_budgets
from moorage.plan.aks.planner import ClusterPlan, plan_cluster
from moorage.plan.aks.record import AksHistory

OwnKubeconfigs = Mapping[str, Callable[[], Json]]
"""For each cluster that has a `kubeconfig` key in the stack file, the way to resolve it."""


class Source(Protocol):
    """One cluster in Azure. What cannot be read raises CannotRun."""

    model: AksModel

    async def cluster(self) -> LiveCluster: ...

    async def kubeconfig(self) -> str: ...


@dataclass(frozen=True)
class Surveyed:
    plan: ClusterPlan = field(repr=False)
    kubeconfig: str | None = field(repr=False)
    """In clear: mark it secret before it goes to a resource."""


async def survey(
    sources: Sequence[Source],
    applied: StackState,
    kubernetes_needed: Collection[str],
    own_kubeconfigs: OwnKubeconfigs,
) -> dict[str, Surveyed]:
    """Refusals stay in each plan's findings, unless a cluster cannot be read."""
    names = [source.model.name for source in sources]
    work = (
        _survey_one(source, applied, name in kubernetes_needed, own_kubeconfigs.get(name))
        for name, source in zip(names, sources, strict=True)
    )
    results = await asyncio.gather(*work, return_exceptions=True)
    found = {}
    unreadable: list[Problem] = []
    for name, result in zip(names, results, strict=True):
        if isinstance(result, CannotRun):
            unreadable += result.problems
        elif isinstance(result, BaseException):
            raise result
        else:
            found[name] = result
    if unreadable:
        raise CannotRun(*unreadable, *refusals(found))
    return found


def refusals(found: Mapping[str, Surveyed]) -> list[Problem]:
    return [problem for each in found.values() for problem in each.plan.findings.problems]


async def _survey_one(
    source: Source, applied: StackState, needed: bool, own: Callable[[], Json] | None
) -> Surveyed:
    model = source.model
    plan = plan_cluster(model, await source.cluster(), AksHistory.of(model.name, applied))
    kubeconfig = await source.kubeconfig() if needed else None
    if plan.findings.drains and not plan.findings.problems:
        await _check_budgets(plan, source, kubeconfig, own)
    return Surveyed(plan, kubeconfig)


async def _check_budgets(
    plan: ClusterPlan, source: Source, kubeconfig: str | None, own: Callable[[], Json] | None
) -> None:
    """A cluster that the stack reaches for its workloads has to answer; another need not."""
    from moorage.live.client import Client

    def judge(access: Json) -> None:
        judge_budgets(plan.findings, Client(access, source.model.name).list)

    reached = bool(kubeconfig or own)
    private = value_at(plan.live.settings, ("apiServerAccessProfile", "enablePrivateCluster"))
    reason = "It is private."
    if reached or not private:
        try:
            access = own() if own else _parsed(kubeconfig or await source.kubeconfig())
            await asyncio.to_thread(judge, access)
            return
        except CannotRun as error:
            if reached:
                raise
            reason = error.problems[0].message
    message = f"its PodDisruptionBudgets were not checked, and one may block the drain. {reason}"
    plan.findings.warn(None, (), message, "Look with `kubectl get pdb --all-namespaces`.")


def _parsed(kubeconfig: str) -> Json:
    return dict(parse_documents(kubeconfig, "the kubeconfig from Azure")[0].data)
