"""The first phase of a run: read, plan and refuse, before anything that writes is registered."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import pulumi

from moorage.base.problems import Json, Problem, refuse_if_any
from moorage.base.stack_state import StackState
from moorage.model.aks.declared_cluster import AksModel
from moorage.plan.aks.node_effects import AksChange
from moorage.plan.aks.removed_clusters import plan_departures
from moorage.prepare.aks import OwnKubeconfigs, Surveyed, refusals, survey
from moorage.resources.azure_provider import Azure
from moorage.resources.pulumi_internals import block_on


@dataclass(frozen=True)
class PreparedCluster(Surveyed):
    azure: Azure = field(repr=False)

    @property
    def notes(self) -> list[str]:
        return self.plan.findings.notes

    @property
    def warnings(self) -> list[Problem]:
        return self.plan.findings.warnings

    @property
    def pools(self) -> dict[str, Json]:
        return self.plan.pools_after


@dataclass(frozen=True)
class Prepared:
    clusters: dict[str, PreparedCluster]
    effects: list[AksChange]
    """Of these clusters, and of those that left the files."""


def prepare(
    models: Sequence[AksModel],
    applied: StackState,
    parent: pulumi.Resource | None,
    kubernetes_needed: Collection[str],
    own_kubeconfigs: OwnKubeconfigs | None = None,
) -> Prepared:
    """Registers only providers."""
    own = own_kubeconfigs or {}
    owner = parent.pulumi_resource_type if parent else ""
    departures = plan_departures(models, applied, owner, own)
    refuse_if_any(departures.problems)
    sources = {model.name: Azure(model, parent) for model in models}
    found = block_on(survey(list(sources.values()), applied, kubernetes_needed, own))
    refuse_if_any(refusals(found))
    clusters = {
        name: PreparedCluster(each.plan, each.kubeconfig, sources[name])
        for name, each in found.items()
    }
    effects = [effect for each in found.values() for effect in each.plan.findings.effects]
    return Prepared(clusters, effects + departures.effects)
