"""Count the claims and the Services with endpoints, to check the audit against what happened."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from moorage.base.problems import CannotRun, Json, Problem, counted
from moorage.kube.objects import Ref, dig, labels, maps_at, pod_template, replicas
from moorage.kube.rolling import ordinals
from moorage.kube.storage import claims_of_pods, mounted_disks
from moorage.live.client import ApiError, Client
from moorage.live.parallel import in_parallel
from moorage.live.waiting import wait_until
from moorage.live.workloads.read import list_in, read_objects
from moorage.plan.workloads.moves import growth
from moorage.plan.workloads.record import Key
from moorage.plan.workloads.steps import Plan, Step

_ENDPOINT_SLICES = ("discovery.k8s.io/v1", "EndpointSlice")
_SERVICE_NAME = "kubernetes.io/service-name"
# Endpoints follow a new selector within moments, and a stopped pod is gone after its grace period.
_ENDPOINTS_LAG_SECONDS = 5
_SCALE_IN_SECONDS = 45
_FIX = "Look for a webhook that treats dry runs differently, a controller, or an edit by hand."


@dataclass
class _Census:
    claims: dict[Key, str] = field(default_factory=dict)
    """The UID of each claim."""
    serving: set[Key] = field(default_factory=set)
    """The Services that have a ready endpoint."""
    selectors: dict[Key, Mapping[str, str]] = field(default_factory=dict)
    forbidden: set[str] = field(default_factory=set)


class HarmCensus:
    """Watches the claims and the Services of the workloads that a run writes."""

    def __init__(self, plan: Plan, clients: Mapping[str, Client], seconds: float) -> None:
        self._plan = plan
        self._clients = clients
        self._seconds = seconds
        written = {step.workload for step in plan.steps if step.awaited or not step.quiet}
        self._steps = [
            step
            for step in plan.steps
            if step.workload in written and step.live and step.ref.namespace
            if step.cluster in clients
        ]
        self._before = _Census()
        self._after = _Census()

    def start(self) -> list[str]:
        """Take the first count, and return the kinds that may not be listed."""
        census = self._count()
        claims = set(_claims_of(self._steps))
        services = _services_of(self._steps, census.selectors)
        self._before = _Census(
            claims={key: uid for key, uid in census.claims.items() if key in claims},
            serving=census.serving & services,
        )
        return sorted(census.forbidden)

    def settle(self) -> None:
        """Give Kubernetes the time to do what follows from the run's last writes."""
        with suppress(CannotRun):
            if self._before.claims:
                self._wait(self._unfinished_scale_ins, _SCALE_IN_SECONDS)
        with suppress(CannotRun):
            if self._before.serving:
                self._wait(self._dark_services_now, _ENDPOINTS_LAG_SECONDS)

    def summary(self) -> str:
        """Take the second count, and say what became of the claims and the Services."""
        before = self._before
        if not (before.claims or before.serving):
            return ""
        self._after = self._count()
        parts = []
        if before.claims:
            deleted = len(self._deleted_claims())
            parts.append(
                f"{counted(len(before.claims) - deleted, 'claim')} kept, {deleted} deleted."
            )
        if before.serving:
            still = len(before.serving & self._after.serving)
            parts.append(f"{still} of {counted(len(before.serving), 'Service')} kept endpoints.")
        return " ".join(parts)

    def unannounced(self) -> Iterator[Problem]:
        """List the harms that the second count shows, and that the verdict did not have."""
        announced = {
            (harm.cluster, ref)
            for harm in self._plan.harms
            if harm.code == "volumes-deleted"
            for ref in harm.objects
        }
        for cluster, ref in sorted(self._deleted_claims() - announced):
            message = f"{ref} in {cluster} was deleted, which the verdict did not say."
            yield Problem("unannounced-harm", str(ref), None, message, _FIX)
        for cluster, ref in sorted(self._dark_services(self._after)):
            message = f"{ref} in {cluster} has lost its endpoints, which the verdict did not say."
            yield Problem("unannounced-harm", str(ref), None, message, _FIX)

    def _deleted_claims(self) -> set[Key]:
        now = self._after.claims
        return {key for key, uid in self._before.claims.items() if now.get(key) != uid}

    def _dark_services(self, now: _Census) -> set[Key]:
        return self._before.serving - now.serving - self._plan.emptied_services

    def _dark_services_now(self) -> list[str]:
        return [str(ref) for _, ref in self._dark_services(self._count())]

    def _unfinished_scale_ins(self) -> list[str]:
        """A StatefulSet's claim goes only after its pod."""
        shrinking = [
            (step.cluster, step.ref)
            for step in self._steps
            if step.ref.typed == "StatefulSet" and growth(step) < 0
        ]
        found = read_objects(self._clients, shrinking)
        lives = (found[cluster].objects.get(ref) for cluster, ref in shrinking)
        return [
            str(Ref.of(live))
            for live in lives
            if live and (dig(live, "status", "replicas") or 0) > (replicas(live) or 0)
        ]

    def _wait(self, pending: Callable[[], list[str]], seconds: float) -> None:
        wait_until(pending, "the receipt", min(seconds, self._seconds), _FIX)

    def _count(self) -> _Census:
        namespaces = defaultdict(set)
        for step in self._steps:
            namespaces[step.cluster].add(step.ref.namespace)
        census = _Census()
        in_parallel(namespaces, lambda name: self._count_in(name, namespaces[name], census))
        return census

    def _count_in(self, cluster: str, namespaces: set[str], census: _Census) -> None:
        def listed(version: str, kind: str) -> list[Json]:
            client = self._clients[cluster]
            try:
                is_served = client.serves(version, kind)
                return list_in(client, version, kind, namespaces) if is_served else []
            except ApiError as error:
                if error.status != 403:
                    raise
                census.forbidden.add(kind)
                return []

        for claim in filter(_will_stay, listed("v1", "PersistentVolumeClaim")):
            census.claims[cluster, Ref.of(claim)] = claim["metadata"]["uid"]
        for service in listed("v1", "Service"):
            census.selectors[cluster, Ref.of(service)] = dig(service, "spec", "selector") or {}
        for endpoints in filter(_has_ready_endpoint, listed(*_ENDPOINT_SLICES)):
            namespace = endpoints["metadata"]["namespace"]
            name = labels(endpoints).get(_SERVICE_NAME, "")
            census.serving.add((cluster, Ref.named("Service", namespace, name)))


def _will_stay(claim: Json) -> bool:
    """A claim that a pod owns goes with that pod."""
    owners = maps_at(claim, "metadata", "ownerReferences")
    goes_with_a_pod = any(owner["kind"] == "Pod" for owner in owners)
    return not (goes_with_a_pod or dig(claim, "metadata", "deletionTimestamp"))


def _has_ready_endpoint(endpoint_slice: Json) -> bool:
    endpoints = maps_at(endpoint_slice, "endpoints")
    return any(dig(endpoint, "conditions", "ready") is not False for endpoint in endpoints)


def _claims_of(steps: Sequence[Step]) -> Iterator[Key]:
    for step in steps:
        assert step.live
        made = claims_of_pods(step.live, ordinals(step.live)) if replicas(step.live) else set()
        for ref in (step.ref, *made, *mounted_disks(step.live)):
            yield step.cluster, ref


def _services_of(steps: Sequence[Step], selectors: Mapping[Key, Mapping[str, str]]) -> set[Key]:
    """Pick the Services that these steps write, or that select their pods."""
    pod_labels = defaultdict(list)
    for step in steps:
        if step.live and (template := pod_template(step.live)):
            pod_labels[step.cluster, step.ref.namespace].append(labels(template).items())
    declared = {(step.cluster, step.ref) for step in steps}
    return {
        (cluster, ref)
        for (cluster, ref), selector in selectors.items()
        if selector
        if (cluster, ref) in declared
        or any(selector.items() <= items for items in pod_labels[cluster, ref.namespace])
    }
