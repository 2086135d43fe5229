"""Which policy takes an object, and which clusters a placement can mean."""

from collections.abc import Iterable, Mapping

from moorage.base.problems import Json
from moorage.kube.node_filters import tolerates
from moorage.kube.objects import annotations, dig, labels, maps_at, replicas
from moorage.kube.selectors import matches, satisfies
from moorage.model.stack import Schedule

API_VERSION = "policy.karmada.io/v1alpha1"
PROPAGATION_KINDS = ("PropagationPolicy", "ClusterPropagationPolicy")
OVERRIDE_KINDS = ("OverridePolicy", "ClusterOverridePolicy")
_BY_KIND, _BY_LABELS, _BY_NAME = 1, 2, 3


def specificity(policy: Json, body: Json) -> int:
    """How closely a policy selects an object; 0 if it does not."""
    namespace = body["metadata"].get("namespace") or ""
    if (
        not policy["kind"].startswith("Cluster")
        and dig(policy, "metadata", "namespace") != namespace
    ):
        return 0
    selectors = list(maps_at(policy, "spec", "resourceSelectors"))
    if not selectors:
        return _BY_KIND if policy["kind"] in OVERRIDE_KINDS else 0
    return max(_selects(selector, body, namespace) for selector in selectors)


def _selects(selector: Json, body: Json, namespace: str) -> int:
    if (selector["apiVersion"], selector["kind"]) != (body["apiVersion"], body["kind"]):
        return 0
    if (selector.get("namespace") or namespace) != namespace:
        return 0
    if selector.get("name"):
        return _BY_NAME if selector["name"] == body["metadata"]["name"] else 0
    if selector.get("labelSelector") is None:
        return _BY_KIND
    return _BY_LABELS if matches(selector["labelSelector"], labels(body)) else 0


def winning_policy(policies: Iterable[Json], body: Json) -> Json | None:
    """The propagation policy that would place an object that none has placed yet."""
    ranked = [
        (
            policy["kind"].startswith("Cluster"),
            -(dig(policy, "spec", "priority") or 0),
            -closeness,
            policy["metadata"]["name"],
            policy,
        )
        for policy in policies
        if policy["kind"] in PROPAGATION_KINDS and (closeness := specificity(policy, body))
    ]
    return min(ranked, key=lambda rank: rank[:4])[4] if ranked else None


def placed_by(template: Json) -> tuple[str, str] | None:
    """The kind and name of the policy that holds a live template. Karmada keeps to it."""
    for kind in PROPAGATION_KINDS:
        if name := annotations(template).get(f"{kind.lower()}.karmada.io/name"):
            return kind, name
    return None


def cluster_matches(affinity: Json | None, cluster: Json) -> bool:
    name, terms = cluster["metadata"]["name"], affinity or {}
    return (
        name not in (terms.get("exclude") or ())
        and name in (terms.get("clusterNames") or (name,))
        and matches(terms.get("labelSelector") or {}, labels(cluster))
        and all(
            _has_field(term, cluster)
            for term in maps_at(terms, "fieldSelector", "matchExpressions")
        )
    )


def _has_field(term: Json, cluster: Json) -> bool:
    if term["key"] == "zone":
        inside = bool(set(dig(cluster, "spec", "zones") or ()) & set(term.get("values") or ()))
        return inside == bool(term["operator"] == "In")
    value = dig(cluster, "spec", term["key"])
    return satisfies(term, {term["key"]: value} if value else {})


def divides(policy: Json) -> bool:
    """Whether it divides replicas, rather than giving each cluster a full copy."""
    scheduling = dig(policy, "spec", "placement", "replicaScheduling")
    return scheduling is not None and scheduling.get("replicaSchedulingType") != "Duplicated"


def schedule_of(policy: Json, body: Json, members: Mapping[str, Json]) -> Schedule:
    placement = dig(policy, "spec", "placement") or {}
    groups = list(maps_at(placement, "clusterAffinities")) or [
        placement.get("clusterAffinity") or {}
    ]
    groups += [more for group in groups for more in maps_at(group, "overflowAffinities")]
    tolerations = list(maps_at(placement, "clusterTolerations"))
    clusters = tuple(
        name
        for name, cluster in members.items()
        if any(cluster_matches(group, cluster) for group in groups)
        and all(
            any(tolerates(toleration, taint) for toleration in tolerations)
            for taint in maps_at(cluster, "spec", "taints")
            if taint["effect"] in ("NoSchedule", "NoExecute")
        )
    )
    scheduling = placement.get("replicaScheduling")
    divided = divides(policy) and replicas(body) is not None
    dynamic = divided and bool(
        dig(scheduling, "weightPreference", "dynamicWeight")
        or dig(scheduling, "replicaDivisionPreference") == "Aggregated"
    )
    reasons = {
        "the division follows each cluster's free capacity": dynamic,
        "the first affinity group with room is used": len(groups) > 1,
        # Under static weights the scheduler ignores spread constraints.
        "a spread constraint picks among them": placement.get("spreadConstraints") and not divided,
        "it follows other workloads": placement.get("workloadAffinity"),
        "failover can move it": dig(policy, "spec", "failover"),
    }
    reason = next((text for text, applies in reasons.items() if applies), None)
    if not divided:
        return Schedule(clusters, None, reason)
    rules = list(maps_at(scheduling, "weightPreference", "staticWeightList"))
    weights = {
        name: max(fitting)
        for name in clusters
        if (
            fitting := [
                r["weight"] for r in rules if cluster_matches(r["targetCluster"], members[name])
            ]
        )
    } or dict.fromkeys(clusters, 1)
    return Schedule(clusters if reason else tuple(weights), weights, reason)
