"""Which clusters a binding goes to, and with how many replicas."""

from fractions import Fraction

from sandbox.api import Object, dig
from sandbox.karmada.standin.marks import fnv32a, is_deleting
from sandbox.karmada.standin.selectors import cluster_matches


class NotModelled(Exception):
    """The placement needs capacity or topology, which only Karmada's own scheduler weighs."""


def is_workload(spec: Object) -> bool:
    return bool(spec.get("replicas")) or "replicaRequirements" in spec


def is_divided(spec: Object) -> bool:
    kind = dig(spec, "placement", "replicaScheduling", "replicaSchedulingType")
    return is_workload(spec) and kind == "Divided"


def divide(replicas: int, weights: dict[str, int], uid: str) -> dict[str, int]:
    """Webster's method. A tie goes to the smaller share, then by name: the UID sets which way."""
    names = sorted(weights, reverse=fnv32a(uid) % 2 == 1)
    bids = sorted(
        (-Fraction(weights[name], 2 * held + 1), held, position)
        for position, name in enumerate(names)
        for held in range(replicas)
    )
    winners = [names[position] for *_, position in bids[:replicas]]
    return {name: winners.count(name) for name in weights}


def _tolerates(toleration: Object, taint: Object) -> bool:
    return (
        toleration.get("effect", "") in ("", taint["effect"])
        and toleration.get("key", "") in ("", taint["key"])
        and (
            toleration.get("operator") == "Exists"
            or toleration.get("value", "") == taint.get("value", "")
        )
    )


def _can_take(cluster: Object, spec: Object) -> bool:
    if cluster["metadata"]["name"] in [target["name"] for target in spec.get("clusters", [])]:
        return True
    resource, tolerations = spec["resource"], dig(spec, "placement", "clusterTolerations") or []
    serves_kind = any(
        api["groupVersion"] == resource["apiVersion"] and served["kind"] == resource["kind"]
        for api in dig(cluster, "status", "apiEnablements") or []
        for served in api["resources"]
    )
    return serves_kind and all(
        any(_tolerates(toleration, taint) for toleration in tolerations)
        for taint in cluster["spec"].get("taints", [])
        if taint["effect"] != "PreferNoSchedule"
    )


def _weights(clusters: list[Object], scheduling: Object) -> dict[str, int]:
    preference = scheduling.get("weightPreference", {})
    if preference.get("dynamicWeight") or scheduling["replicaDivisionPreference"] == "Aggregated":
        raise NotModelled("dynamic weights and Aggregated")
    weights: dict[str, int] = {}
    for cluster in clusters:
        name = cluster["metadata"]["name"]
        for rule in preference.get("staticWeightList", []):
            if cluster_matches(cluster, rule["targetCluster"]):
                weights[name] = max(weights.get(name, 0), rule["weight"])
    return weights or {cluster["metadata"]["name"]: 1 for cluster in clusters}


def place(spec: Object, clusters: list[Object]) -> list[Object] | None:
    """A binding's `spec.clusters`, or None if no cluster fits."""
    placement = spec.get("placement", {})
    if placement.get("spreadConstraints"):
        raise NotModelled("spread constraints")
    usable = [c for c in clusters if not is_deleting(c) and _can_take(c, spec)]
    affinities = placement.get("clusterAffinities") or [placement.get("clusterAffinity")]
    groups = ([c for c in usable if cluster_matches(c, affinity)] for affinity in affinities)
    if not (chosen := next(filter(None, groups), None)):
        return None
    names = sorted(cluster["metadata"]["name"] for cluster in chosen)
    if not is_workload(spec):
        return [{"name": name} for name in names]
    replicas: int = spec.get("replicas", 0)
    shares = dict.fromkeys(names, replicas)
    if is_divided(spec):
        weights = _weights(chosen, placement["replicaScheduling"])
        shares = divide(replicas, weights, spec["resource"]["uid"])
    return [{"name": name, "replicas": shares[name]} for name in names if shares.get(name)]
