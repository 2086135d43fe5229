"""Karmada's Cluster object, which moorage shares with Karmada's controllers and with people."""

import copy

from moorage.base.problems import Json
from moorage.kube import karmada_api
from moorage.kube.objects import maps_at
from moorage.model.control_plane.plane_config import Membership
from moorage.plan.control_plane.member_rbac import manifest
from moorage.plan.control_plane.record import Registration, Traits
from moorage.plan.control_plane.route import INSECURE, PROXY, route_of

READY = "Ready"
_FIELDS = ("provider", "region", "zones")
_UNREADY_TAINTS = ("cluster.karmada.io/not-ready", "cluster.karmada.io/unreachable")


def traits_of(member: Membership) -> Traits:
    return Traits(
        labels=member.labels,
        provider=member.provider,
        region=member.region,
        zones=member.zones,
        taints=[taint.model_dump(exclude_defaults=True) for taint in member.taints],
    )


def wanted_cluster(member: Registration, live: Json | None, before: Traits) -> Json:
    """The live object with our part brought up to date; `before` is what we last wrote."""
    body = copy.deepcopy(live) or manifest(karmada_api.CLUSTER_API, "Cluster", member.name)
    metadata, spec = body["metadata"], body.setdefault("spec", {})
    traits = member.traits
    theirs = {k: v for k, v in metadata.get("labels", {}).items() if k not in before.labels}
    _put(metadata, "labels", theirs | traits.labels)
    for key in _FIELDS:
        if getattr(traits, key) or getattr(before, key):
            _put(spec, key, getattr(traits, key))
    _put(spec, "taints", _taints(spec.get("taints", []), traits, before))
    if not member.adopted:
        metadata.setdefault("annotations", {})[karmada_api.OWNER] = member.owner
        spec |= {"id": member.cluster_id, "syncMode": member.sync_mode}
        if member.sync_mode == "Push":
            spec["apiEndpoint"] = member.api_endpoint
            if member.follows_route:
                route = route_of(member)
                _put(spec, "proxyURL", route.get(PROXY))
                _put(spec, "insecureSkipTLSVerification", route.get(INSECURE))
            for key, name in secret_names(member.name).items():
                spec[key] = {"namespace": karmada_api.CLUSTER_NAMESPACE, "name": name}
    return body


def secret_names(member: str) -> dict[str, str]:
    return {"secretRef": member, "impersonatorSecretRef": f"{member}-impersonator"}


def adoption_differences(member: Membership, live: Json) -> list[tuple[str, object, object]]:
    """Key, declared value and live value, wherever adopting would write."""
    spec, labels = live["spec"], live["metadata"].get("labels", {})
    traits = traits_of(member)
    taints = {_identity(taint): taint.get("value", "") for taint in spec.get("taints", [])}
    declared = {key: getattr(traits, key) for key in _FIELDS} | {"apiEndpoint": member.api_endpoint}
    pairs: list[tuple[str, object, object]] = [
        ("join", member.join, spec["syncMode"].lower()),
        *((f"labels.{key}", value, labels.get(key)) for key, value in traits.labels.items()),
        *((key, value, spec.get(key)) for key, value in declared.items() if value),
        *(
            (f"taints.{_identity(taint)}", taint.get("value", ""), taints.get(_identity(taint)))
            for taint in traits.taints
        ),
    ]
    return [(key, ours, theirs) for key, ours, theirs in pairs if ours != theirs]


def new_evicting_taints(traits: Traits, live: Json | None) -> list[str]:
    """The keys of the NoExecute taints that a joined member does not have yet, with this value."""
    had = {_identity(each): each.get("value", "") for each in maps_at(live, "spec", "taints")}
    evicting = (each for each in traits.taints if live and each["effect"] == "NoExecute")
    return [each["key"] for each in evicting if had.get(_identity(each)) != each.get("value", "")]


def health(live: Json | None) -> str:
    """`READY` once the scheduler would place work there; otherwise, why not."""
    if live is None:
        return "not joined"
    if live["metadata"].get("deletionTimestamp"):
        return "leaving"
    status = live.get("status") or {}
    ready = next((c for c in status.get("conditions", []) if c["type"] == "Ready"), None)
    if ready is None:
        return "has not reported yet"
    if ready["status"] != "True":
        return f"not Ready ({ready.get('message') or ready.get('reason', 'no reason given')})"
    if any(taint["key"] in _UNREADY_TAINTS for taint in live["spec"].get("taints", [])):
        return "still tainted as not ready"
    return READY if status.get("apiEnablements") else "has not listed its APIs yet"


def _taints(live: list[Json], traits: Traits, before: Traits) -> list[Json]:
    wanted = {_identity(taint): taint for taint in traits.taints}
    dropped = {_identity(taint) for taint in before.taints} - wanted.keys()
    result = []
    for taint in live:
        ours = wanted.pop(_identity(taint), taint)
        if _identity(taint) not in dropped:
            # An unchanged one keeps its `timeAdded`, from which tolerations count.
            result.append(taint if ours.get("value", "") == taint.get("value", "") else ours)
    return [*result, *wanted.values()]


def _identity(taint: Json) -> str:
    return f"{taint['key']}:{taint['effect']}"


def _put(target: Json, key: str, value: object) -> None:
    if value:
        target[key] = value
    else:
        target.pop(key, None)
