"""Read what a draft could affect: nodes, pods, and the objects that the stack does not declare."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from moorage.base.problems import Json
from moorage.kube.objects import BUILT_IN, Ref, maps_at
from moorage.kube.references import SECRET_PROVIDER, claims_made, needs
from moorage.kube.restarters import watchers_of
from moorage.live.client import ApiError, Client
from moorage.live.parallel import in_parallel
from moorage.live.workloads.read import Kinds, list_in
from moorage.plan.audit.needs import listings_for
from moorage.plan.workloads.causes import is_about_nodes
from moorage.plan.workloads.facts import ClusterFacts, Facts
from moorage.plan.workloads.planner import busy_clusters
from moorage.plan.workloads.steps import WRITING, Plan

_NAMES_SUFFICE = ("Secret", "ConfigMap", "ServiceAccount", "Namespace")


def with_surroundings(facts: Facts, plan: Plan, clients: Mapping[str, Client]) -> Facts:
    """Add what the plan's second half needs, and note the kinds that may not be listed."""

    def read(name: str) -> ClusterFacts:
        reader = _Reader(clients[name])
        kinds = _surrounding_kinds(plan, name)
        for version, kind, namespace in listings_for(plan, name):
            kinds[version, kind].add(namespace)
        reader.read(kinds)
        if _may_delete(plan, name):
            reader.read_owners()
        declared = facts.clusters[name]
        objects = {**reader.objects, **declared.objects}
        return replace(declared, objects=objects, forbidden=reader.forbidden)

    surrounded = in_parallel(busy_clusters(facts, plan), read)
    return replace(facts, clusters={**facts.clusters, **surrounded})


class _Reader:
    """Lists as much as this identity may in one cluster."""

    def __init__(self, client: Client) -> None:
        self.objects: dict[Ref, Json] = {}
        self.forbidden: set[str] = set()
        self._client = client
        self._asked: set[tuple[str, str, str]] = set()

    def read(self, kinds: Kinds, metadata_only: bool = False) -> None:
        """List these kinds. Where the whole cluster is forbidden, list the named namespaces."""
        for (version, kind), namespaces in kinds.items():
            self._asked |= {(version, kind, namespace) for namespace in namespaces}
            is_brief = metadata_only or kind in _NAMES_SUFFICE
            if self._list(version, kind, namespaces, is_brief):
                continue
            self.forbidden.add(kind)
            if "" in namespaces and (named := namespaces - {""}):
                self._list(version, kind, named, is_brief)

    def read_owners(self) -> None:
        """Follow owner references upwards, since a deletion comes down them through any kind."""
        while True:
            kinds: Kinds = defaultdict(set)
            for ref, body in self.objects.items():
                owners = maps_at(body, "metadata", "ownerReferences") if ref.kind != "Pod" else ()
                for owner in owners:
                    version, kind = owner["apiVersion"], owner["kind"]
                    if self._asked.isdisjoint(
                        {(version, kind, ref.namespace), (version, kind, "")}
                    ):
                        kinds[version, kind].add(ref.namespace)
            if not kinds:
                return
            self.read(kinds, metadata_only=True)

    def _list(self, version: str, kind: str, namespaces: Collection[str], is_brief: bool) -> bool:
        """Return False if it is forbidden."""
        try:
            if not self._client.serves(version, kind):
                return True
            bodies = list_in(self._client, version, kind, namespaces, is_brief)
        except ApiError as error:
            if error.status != 403:
                raise
            return False
        for body in bodies:
            self.objects.setdefault(Ref.of(body), _outline(body))
        return True


def _may_delete(plan: Plan, cluster: str) -> bool:
    deleting = {step.cluster for step in plan.steps if step.action in ("delete", "replace")}
    return cluster in deleting or any(name == cluster for name, _ in plan.armed)


def _outline(body: Json) -> Json:
    """Drop a Secret's annotations, which can hold its values."""
    return (
        {**body, "metadata": {**body["metadata"], "annotations": {}}}
        if body["kind"] == "Secret"
        else body
    )


def _surrounding_kinds(plan: Plan, cluster: str) -> Kinds:
    kinds: Kinds = defaultdict(set)
    whole = {"Namespace", "Node"}
    for step in plan.steps:
        if (
            step.cluster != cluster
            or not step.target
            or not (step.action in WRITING or step.admitted)
        ):
            continue
        for need in needs(step.target):
            kinds[need.ref.api_version, need.ref.kind].add(need.ref.namespace)
            if need.ref.kind == "Secret":
                kinds[SECRET_PROVIDER].add(need.ref.namespace)
        if claims_made(step.target):
            whole.add("StorageClass")
            kinds["v1", "PersistentVolumeClaim"].add(step.ref.namespace)
        for watcher in watchers_of(step.ref) if step.live else ():
            kinds[watcher].add(step.ref.namespace)
        if step.ref.kind == "Service":
            whole.add("Service")
        if step.declared and step.declared.covers:
            whole.add("Pod")
        if any(map(is_about_nodes, step.changes)):
            whole |= {"Pod", "PersistentVolume"}
    for kind in whole:
        kinds[BUILT_IN.get(kind, "v1"), kind].add("")
    return kinds
