"""Whether an object's pods are all there and ready, read from its status."""

from moorage.base.problems import Json
from moorage.kube.custom_health import (
    custom_failure,
    custom_unsettled,
    is_paused_rollout,
    runs_custom_pods,
)
from moorage.kube.objects import built_in_kind, dig, maps_at, replicas


def wanted_pods(live: Json) -> int | None:
    """None for an object that keeps no pods running."""
    match built_in_kind(live):
        case "DaemonSet":
            return _count(live, "desiredNumberScheduled")
        case "Job":
            return _count(live, "active")
        case "Pod":
            return 1
    return replicas(live)


def ready_pods(live: Json) -> int | None:
    match built_in_kind(live):
        case "Deployment" | "StatefulSet":
            return _count(live, "readyReplicas")
        case "DaemonSet":
            return _count(live, "numberReady")
        case "Job":
            return _count(live, "ready")
        case "Pod":
            return int(holds(live, "Ready"))
    return None


def holds(live: Json, condition: str) -> bool:
    conditions = maps_at(live, "status", "conditions")
    return any((each.get("type"), each.get("status")) == (condition, "True") for each in conditions)


def unsettled(live: Json) -> str | None:
    """Why a rollout or a scaling is not finished; nothing if it is."""
    kind = built_in_kind(live)
    if runs_custom_pods(live):
        # Like a paused Deployment, a paused Rollout has got as far as it is meant to.
        return None if is_paused_rollout(live) else custom_unsettled(live)
    if kind == "Pod":
        done = holds(live, "Ready") or dig(live, "status", "phase") == "Succeeded"
        return None if done else "not ready"
    if kind == "CustomResourceDefinition":
        return None if holds(live, "Established") else "not established"
    if kind not in ("Deployment", "StatefulSet", "DaemonSet"):
        return None
    if _count(live, "observedGeneration") < live["metadata"].get("generation", 0):
        return "not seen by its controller yet"
    wanted = wanted_pods(live) or 0
    daemons = kind == "DaemonSet"
    available = _count(live, "numberAvailable" if daemons else "availableReplicas")
    updated = updated_pods(live)
    # A DaemonSet's pod stays for good on a node that got a NoSchedule taint later.
    surplus = 0 if daemons else _count(live, "replicas") - wanted
    if updated < (due := wanted - held_back(live)):
        return f"{updated} of {due} pods are new"
    if available < wanted:
        return f"{available} of {wanted} pods are ready"
    return f"{surplus} old pods remain" if surplus > 0 else None


def updated_pods(live: Json) -> int:
    """Count the pods of a Deployment, StatefulSet or DaemonSet that run its newest template."""
    is_daemon_set = live["kind"] == "DaemonSet"
    return _count(live, "updatedNumberScheduled" if is_daemon_set else "updatedReplicas")


def unfinished_work(live: Json) -> str | None:
    """Say why others cannot rely on an object yet. A Job has to complete, too."""
    kind = built_in_kind(live)
    if kind == "Job":
        return None if holds(live, "Complete") else "it has not completed"
    return unsettled(live) if kind else custom_unsettled(live)


def failure_of(live: Json) -> str | None:
    """Say why an object has failed in a way that no waiting mends."""
    kind = built_in_kind(live)
    if kind == "Job":
        return "it has failed" if holds(live, "Failed") else None
    return None if kind else custom_failure(live)


def vanishes_when_done(body: Json) -> bool:
    """Tell whether this is a Job that Kubernetes deletes once it has finished."""
    has_ttl = dig(body, "spec", "ttlSecondsAfterFinished") is not None
    return built_in_kind(body) == "Job" and has_ttl


def held_back(body: Json) -> int:
    """How many pods keep their old template whatever the spec says."""
    strategy, count = dig(body, "spec", "updateStrategy") or {}, wanted_pods(body) or 0
    if dig(body, "spec", "paused") or strategy.get("type") == "OnDelete":
        return count
    return min(count, dig(strategy, "rollingUpdate", "partition") or 0)


def provider_would_wait(live: Json, endpoints: Json | None) -> bool:
    """Pulumi's provider answers a refresh of such an object with an update, and a long wait."""
    kind, spec = built_in_kind(live), live.get("spec") or {}
    addressed = bool(dig(live, "status", "loadBalancer", "ingress"))
    if kind == "Service":
        backed = any(subset.get("addresses") for subset in maps_at(endpoints, "subsets"))
        unready = any(subset.get("notReadyAddresses") for subset in maps_at(endpoints, "subsets"))
        needs_pods = spec.get("type") != "ExternalName" and bool(spec.get("selector"))
        lacks_address = spec.get("type") == "LoadBalancer" and not addressed
        return (needs_pods and (unready or not backed)) or lacks_address
    if kind == "Ingress":
        return not addressed
    if kind == "Job":
        return not holds(live, "Complete")
    if kind == "PersistentVolumeClaim":
        return bool(dig(live, "status", "phase") != "Bound")
    if kind in (None, "CustomResourceDefinition"):
        return False
    return bool(unsettled(live) or held_back(live))


def _count(live: Json, key: str) -> int:
    return int(dig(live, "status", key) or 0)
