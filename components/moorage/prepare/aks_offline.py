"""The plan of `pulumi up` for AKS clusters, made outside the engine with the Azure SDK."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from moorage.base.problems import Json, Problem
from moorage.base.stack_state import StackState
from moorage.live.aks.kubelogin import with_login
from moorage.live.aks.read import ArmReader
from moorage.model.aks.declared_cluster import AksModel
from moorage.plan.aks.facts import LiveCluster, describe_cluster
from moorage.plan.aks.node_effects import AksChange
from moorage.plan.aks.removed_clusters import plan_departures
from moorage.plan.resource_names import FLEET_TYPE
from moorage.prepare.aks import OwnKubeconfigs, refusals, survey


@dataclass(frozen=True)
class AksReport:
    effects: list[AksChange]
    """At least one for each cluster and each managed pool, also those that left the files."""
    problems: list[Problem]
    """Why `pulumi up` would refuse."""
    warnings: list[Problem]
    drift: list[Problem]
    """Those of the warnings and problems in which Azure differs from what was applied."""
    pools: dict[str, dict[str, Json]]
    """For each cluster, its pools once the run is over."""
    kubeconfigs: dict[str, str] = field(repr=False)
    """For the clusters in `kubernetes_needed`."""


def plan_clusters(
    models: Sequence[AksModel],
    applied: StackState,
    reader: ArmReader | None = None,
    kubernetes_needed: Collection[str] = (),
    own_kubeconfigs: OwnKubeconfigs | None = None,
) -> AksReport:
    """Returns refusals, and raises CannotRun for a cluster that cannot be read."""
    reader, own = reader or ArmReader(), own_kubeconfigs or {}
    departures = plan_departures(models, applied, FLEET_TYPE, own)
    sources = [_Source(model, reader) for model in models]
    found = asyncio.run(survey(sources, applied, kubernetes_needed, own))
    findings = [each.plan.findings for each in found.values()]
    return AksReport(
        effects=[*(effect for each in findings for effect in each.effects), *departures.effects],
        problems=[*departures.problems, *refusals(found)],
        warnings=[warning for each in findings for warning in each.warnings],
        drift=[problem for each in findings for problem in each.drift],
        pools={name: each.plan.pools_after for name, each in found.items()},
        kubeconfigs={name: each.kubeconfig for name, each in found.items() if each.kubeconfig},
    )


def kubeconfig(model: AksModel, reader: ArmReader | None = None) -> str:
    """The cluster's kubeconfig as the program gets it. It is a credential."""
    config = model.config
    text = (reader or ArmReader()).kubeconfig(
        config.cluster_id, config.credentials, model.where.at("id")
    )
    return with_login(text, config)


@dataclass
class _Source:
    model: AksModel
    reader: ArmReader

    async def cluster(self) -> LiveCluster:
        config, place = self.model.config, self.model.where.at("id")
        body = await asyncio.to_thread(
            self.reader.get, config.cluster_id, config.credentials, place
        )
        return describe_cluster(body)

    async def kubeconfig(self) -> str:
        return await asyncio.to_thread(kubeconfig, self.model, self.reader)
