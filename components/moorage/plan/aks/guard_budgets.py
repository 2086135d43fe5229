"""The pods on the nodes that AKS drains. A budget that holds one leaves the operation stuck."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from moorage.base.findings import Allowed, Finding
from moorage.base.problems import Json
from moorage.kube.health import holds
from moorage.kube.node_filters import POOL_LABEL
from moorage.kube.objects import labels
from moorage.kube.selectors import matches
from moorage.model.aks.declared_cluster import AksModel
from moorage.plan.aks.node_effects import AksChange
from moorage.plan.aks.subject import Subject

Lister = Callable[[str, str, str | None], list[Json]]
"""Lists the objects of an API version and a kind, in one namespace or in all."""


def guard_budgets(
    model: AksModel, drains: Sequence[AksChange], list_objects: Lister
) -> Iterator[Finding]:
    """Refuse for each budget that holds a pod on a node that this run drains."""
    budgets = list(filter(_lets_no_pod_go, list_objects("policy/v1", "PodDisruptionBudget", None)))
    nodes = list_objects("v1", "Node", None) if budgets else []
    pool_of = {node["metadata"]["name"]: labels(node).get(POOL_LABEL) for node in nodes}
    changes = [(e.pool, e.setting.path, e.setting.wanted) for e in drains if e.setting]
    deleted = [each.pool for each in drains if each.kind == "deletes"]
    for budget in budgets:
        namespace, status = budget["metadata"]["namespace"], budget["status"]
        pods = (p for p in list_objects("v1", "Pod", namespace) if _is_held(p, budget["spec"]))
        pools = {pool_of.get(pod["spec"]["nodeName"]) for pod in pods}
        if not (first := next((e for e in drains if pools and e.pool in (None, *pools)), None)):
            continue
        name = f"{namespace}/{budget['metadata']['name']}"
        message = (
            f"PodDisruptionBudget {name} allows no disruption ({status.get('currentHealthy', 0)} "
            f"of {status['expectedPods']} pods healthy, {status.get('desiredHealthy', 0)} needed), "
            "which blocks the drain of their nodes."
        )
        subject, path = Subject(model, first.pool), first.setting.path if first.setting else ()
        fix = "Add a replica or loosen the budget."
        problem = subject.refusal("budget-blocks-drain", path, message, fix)
        judged = subject.judge("outage", [name, changes, *deleted], problem)
        yield replace(problem, blocks=False, fix="") if isinstance(judged, Allowed) else judged


def with_pod_counts(changes: Sequence[AksChange], list_objects: Lister) -> list[AksChange]:
    """Count the pods that each drain stops. AKS chooses the nodes, so the fullest ones count."""
    running = Counter(
        pod["spec"].get("nodeName")
        for pod in list_objects("v1", "Pod", None)
        if pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")
    )
    nodes = list_objects("v1", "Node", None)

    def counted(change: AksChange) -> AksChange:
        own = (node for node in nodes if change.pool in (None, labels(node).get(POOL_LABEL)))
        counts = sorted((running[node["metadata"]["name"]] for node in own), reverse=True)
        return replace(change, pods=sum(counts[: change.drained])) if change.drained else change

    return [*map(counted, changes)]


def _lets_no_pod_go(budget: Json) -> bool:
    status = budget.get("status", {})
    return bool(status.get("expectedPods")) and not status.get("disruptionsAllowed")


def _is_held(pod: Json, budget: Json) -> bool:
    """Whether a drain would try to evict this pod, and the budget would have a say."""
    metadata, status = pod["metadata"], pod.get("status", {})
    return (
        "nodeName" in pod["spec"]
        and status.get("phase") not in ("Pending", "Succeeded", "Failed")
        and all(owner["kind"] != "DaemonSet" for owner in metadata.get("ownerReferences", ()))
        and matches(budget.get("selector", {}), metadata.get("labels", {}))
        and (holds(pod, "Ready") or budget.get("unhealthyPodEvictionPolicy") != "AlwaysAllow")
    )
