"""A cluster's nodes and pods, as they are once this run has changed its pools."""

from collections import defaultdict
from functools import cached_property

from moorage.base.problems import Json
from moorage.kube import node_filters as filters
from moorage.kube.node_filters import POOL_LABEL
from moorage.kube.objects import dig, labels
from moorage.plan.workloads.facts import Facts

_PROVISIONED = "karpenter.sh/nodepool"


class Surroundings:
    def __init__(self, facts: Facts, cluster: str) -> None:
        self.facts, self.pools = facts.clusters[cluster], facts.pools.get(cluster, {})
        self.known = "Node" not in self.facts.forbidden
        self.deleted = facts.deleted_pools.get(cluster, [])
        self.running = [
            n for n in self.facts.of_kind("Node") if labels(n).get(POOL_LABEL) not in self.deleted
        ]
        self.makes_nodes = cluster in facts.making_nodes or any(
            _PROVISIONED in labels(node) for node in self.running
        )

    @cached_property
    def nodes(self) -> list[Json]:
        """The running nodes, and one for each pool that stands for those it can still make."""
        return [
            *self.running,
            *(self._future(name, settings) for name, settings in self.pools.items()),
        ]

    @cached_property
    def pods(self) -> dict[str, list[Json]]:
        by_node = defaultdict(list)
        for pod in self.facts.of_kind("Pod"):
            if dig(pod, "status", "phase") not in ("Succeeded", "Failed"):
                by_node[dig(pod, "spec", "nodeName")].append(pod)
        return by_node

    def _future(self, pool: str, settings: Json) -> Json:
        node = filters.future_node(pool, settings)
        sibling = next((n for n in self.running if labels(n).get(POOL_LABEL) == pool), None)
        if sibling:
            # It shows the labels that AKS gives this pool. Only its zone may be another.
            may_get = node[filters.OPEN_LABELS] if settings.get("enableAutoScaling") else {}
            zoned = filters.ZONE_LABELS if settings.get("availabilityZones") else ()
            node[filters.OPEN_LABELS] = {key: may_get[key] for key in zoned if key in may_get}
        if sibling and not settings.get("enableAutoScaling"):
            # It makes no more nodes, but its labels and taints may change in this run.
            node["metadata"]["name"], node["status"] = (
                sibling["metadata"]["name"],
                sibling.get("status"),
            )
        node["metadata"]["labels"] = labels(sibling) | labels(node)
        return node
