"""What really happened to the pods: their UIDs and restart counts, before and after."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from moorage.base.problems import Json
from moorage.kube.objects import Ref
from moorage.kube.pods import restarts_of, workload_of
from moorage.live.client import ApiError, Client
from moorage.live.parallel import in_parallel
from moorage.live.workloads.read import list_in

PodOwner = tuple[str, Ref]
Census = dict[PodOwner, dict[str, int]]
"""For each workload object in each cluster, its pods' restart counts by UID."""
Pods = dict[PodOwner, list[Json]]

_KEEP_PODS = ("Deployment", "StatefulSet", "DaemonSet", "Pod")


@dataclass(frozen=True)
class Receipt:
    kept: int = 0
    restarted: int = 0
    started: int = 0
    stopped: int = 0

    def __str__(self) -> str:
        more = [
            f", {count} {word}"
            for word, count in (("started", self.started), ("stopped", self.stopped))
            if count
        ]
        return f"{self.kept} pods kept, {self.restarted} restarted{''.join(more)}"


def take_census(owners: Iterable[PodOwner], clients: Mapping[str, Client]) -> Census | None:
    """None if this identity may not list pods."""
    pods = pods_of(owners, clients)
    return None if pods is None else _restarts(pods)


def pods_of(owners: Iterable[PodOwner], clients: Mapping[str, Client]) -> Pods | None:
    """List the pods of these objects. None if this identity may not."""
    wanted = {owner for owner in owners if owner[1].kind in _KEEP_PODS and owner[0] in clients}
    namespaces = defaultdict(set)
    for cluster, ref in wanted:
        namespaces[cluster].add(ref.namespace)

    def pods_in(name: str) -> list[Json] | None:
        try:
            return list_in(clients[name], "v1", "Pod", namespaces[name])
        except ApiError as error:
            if error.status != 403:
                raise
            return None

    pods = {
        name: each for name, each in in_parallel(namespaces, pods_in).items() if each is not None
    }
    if len(pods) < len(namespaces):
        return None
    return {owner: found for owner, found in _by_owner(pods).items() if owner in wanted}


def _restarts(pods: Pods) -> Census:
    return {key: {e["metadata"]["uid"]: restarts_of(e) for e in own} for key, own in pods.items()}


def _by_owner(pods: Mapping[str, list[Json]]) -> Pods:
    owned: Pods = defaultdict(list)
    for cluster, found in pods.items():
        for pod in found:
            if not pod["metadata"].get("deletionTimestamp"):
                owned[cluster, workload_of(pod)].append(pod)
    return owned


def compare(before: Census, after: Census) -> Receipt:
    """Count the pods. One that went while another of its workload came counts as restarted."""
    total: Counter[str] = Counter()
    for owner in before.keys() | after.keys():
        old, new = before.get(owner, {}), after.get(owner, {})
        kept = sum(new.get(uid) == restarts for uid, restarts in old.items())
        replaced = min(len(old), len(new)) - kept
        total.update(kept=kept, restarted=replaced)
        total.update(started=len(new) - kept - replaced, stopped=len(old) - kept - replaced)
    return Receipt(**total)
