"""A drain that a PodDisruptionBudget blocks leaves an upgrade stuck halfway."""

from collections.abc import Callable

from moorage.base.problems import Json
from moorage.kube.health import holds
from moorage.kube.node_filters import POOL_LABEL
from moorage.kube.selectors import matches
from moorage.plan.aks.differences import Findings
from moorage.plan.aks.guard_settings import Objection

Lister = Callable[[str, str, str | None], list[Json]]
"""Lists the objects of an API version and a kind, in one namespace or in all."""


def judge_budgets(findings: Findings, list_objects: Lister) -> None:
    """Adds a refusal for each budget that holds a pod on a node that this run drains."""
    budgets = list(filter(_lets_no_pod_go, list_objects("policy/v1", "PodDisruptionBudget", None)))
    if not budgets:
        return
    drains = findings.drains
    pool_of = {
        node["metadata"]["name"]: node["metadata"].get("labels", {}).get(POOL_LABEL)
        for node in list_objects("v1", "Node", None)
    }
    for budget in budgets:
        namespace, status = budget["metadata"]["namespace"], budget["status"]
        pools = {
            pool_of.get(pod["spec"]["nodeName"])
            for pod in list_objects("v1", "Pod", namespace)
            if _is_held(pod, budget["spec"])
        }
        blocked = [each for each in drains if pools and each.pool in (None, *pools)]
        if not blocked:
            continue
        name = f"{namespace}/{budget['metadata']['name']}"
        changes = [
            (each.pool, each.change.path, each.change.wanted) for each in drains if each.change
        ]
        word = findings.word("outage", name, changes)
        message = (
            f"PodDisruptionBudget {name} allows no disruption ({status.get('currentHealthy', 0)} "
            f"of {status['expectedPods']} pods healthy, {status.get('desiredHealthy', 0)} needed), "
            "which blocks the drain of their nodes."
        )
        pool, change = blocked[0].pool, blocked[0].change
        path = change.path if change else ()
        if findings.allows(word):
            findings.warn(pool, path, message)
        else:
            fix = (
                "Add a replica or loosen the budget. To start all the same, "
                f"add {word} to the cluster's allow list."
            )
            findings.refuse(pool, Objection(path, message, fix))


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
