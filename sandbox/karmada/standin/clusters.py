"""Cluster objects: execution spaces, readiness, taints, and an executor for each Push member."""

import copy
import datetime
import ssl
import threading

from sandbox.api import Access, Api, Object, decode, dig, new, path
from sandbox.control import Loop, Mirror
from sandbox.karmada.standin import marks
from sandbox.karmada.standin.crds import CLUSTERS
from sandbox.karmada.standin.executor import Executor
from sandbox.karmada.standin.plane import Plane
from sandbox.processes import SandboxError

PROBE_SECONDS = 5
LEASES = ("coordination.k8s.io/v1", "Lease")
_GRACE = datetime.timedelta(seconds=40)
_FINALIZER = "karmada.io/cluster-controller"
_TAINTS = {"False": "cluster.karmada.io/not-ready", "Unknown": "cluster.karmada.io/unreachable"}


def report_health(plane: Api, before: Object, member: Api | None) -> bool:
    """Probe a member and write the outcome into its Cluster. None: there are no credentials."""
    cluster = copy.deepcopy(before)
    try:
        if not member:
            raise SandboxError("the Secret in spec.secretRef lacks a usable token or caBundle")
        # Any account may ask for the version; this needs one that may read the cluster.
        member.request("GET", f"{path('v1', 'nodes')}?limit=1")
        served: dict[str, list[Object]] = {}
        for found in member.resources():
            entry = {"name": found["plural"], "kind": found["kind"]}
            served.setdefault(found["apiVersion"], []).append(entry)
        cluster.setdefault("status", {}).update(
            kubernetesVersion=member.request("GET", "/version")["gitVersion"],
            apiEnablements=[{"groupVersion": v, "resources": r} for v, r in served.items()],
        )
        marks.set_condition(cluster, "Ready", True, "ClusterReady", "cluster is healthy")
    except SandboxError as error:
        reason = "ClusterNotReachable" if member else "StatusCollectionFailed"
        marks.set_condition(cluster, "Ready", False, reason, str(error))
    if cluster != before:
        plane.replace(cluster, "/status")
    return marks.holds(cluster, "Ready")


class ClusterController:
    def __init__(self, plane: Plane) -> None:
        self._api = plane.api
        self._clusters = plane.mirrors["Cluster"]
        self._executors: dict[str, Executor] = {}
        self._loop = Loop(self._reconcile, plane.stopped)
        self._clusters.listen(self._on_cluster)
        for plural, namespace in (("namespaces", None), ("secrets", "karmada-cluster")):
            mirror = Mirror(plane.api, path("v1", plural, namespace=namespace), plane.stopped)
            mirror.listen(lambda *_: self._look_at_all())
        threading.Thread(target=self._probe, args=(plane.stopped,), daemon=True).start()

    def _on_cluster(self, before: Object | None, after: Object | None) -> None:
        self._loop.add(dig(after or before, "metadata", "name"))

    def _look_at_all(self) -> None:
        for cluster in self._clusters.all():
            self._on_cluster(None, cluster)

    def _probe(self, stopped: threading.Event) -> None:
        while not stopped.wait(PROBE_SECONDS):
            self._look_at_all()

    def _reconcile(self, name: str) -> None:
        if not (cluster := self._api.get(CLUSTERS, "clusters", name)):
            self._stop_executor(name)
            return
        space = new("v1", "Namespace", marks.execution_space(name))
        if not marks.is_deleting(cluster):
            self._api.ensure(space)
            cluster = self._mark(cluster)
        elif not (live_space := self._api.read(space)):
            marks.drop_finalizer(self._api, cluster, _FINALIZER)
            return
        elif not marks.is_deleting(live_space):
            self._api.delete(space)
        if cluster["spec"]["syncMode"] == "Push":
            self._push(name, cluster)
        else:
            self._check_lease(name, cluster)

    def _mark(self, before: Object) -> Object:
        cluster = copy.deepcopy(before)
        if _FINALIZER not in (finalizers := cluster["metadata"].setdefault("finalizers", [])):
            finalizers.append(_FINALIZER)
        due = _TAINTS.get(marks.condition(cluster, "Ready").get("status", "False"))
        taints = cluster["spec"].pop("taints", [])
        taints = [t for t in taints if t["key"] == due or t["key"] not in _TAINTS.values()]
        if due and due not in [taint["key"] for taint in taints]:
            taints.append({"key": due, "effect": "NoSchedule", "timeAdded": marks.now()})
        cluster["spec"] |= {"taints": taints} if taints else {}
        return before if cluster == before else self._api.replace(cluster)

    def _push(self, name: str, cluster: Object) -> None:
        member = self._connect(name, cluster["spec"])
        ready = report_health(self._api, cluster, member)
        if name in self._executors and not (ready and self._executors[name].member is member):
            self._stop_executor(name)
        if ready and member and name not in self._executors:
            self._executors[name] = Executor(self._api, member, name)

    def _connect(self, name: str, spec: Object) -> Api | None:
        """Only a bearer token and a caBundle, from the Secret that the Cluster names."""
        if not (ref := spec.get("secretRef")):
            return None
        data = dig(self._api.get("v1", "secrets", ref["name"], ref["namespace"]), "data") or {}
        if not {"token", "caBundle"} <= data.keys():
            return None
        access = Access(
            spec.get("apiEndpoint", ""), decode(data["caBundle"]), decode(data["token"])
        )
        if name in self._executors and self._executors[name].member.access == access:
            return self._executors[name].member
        try:
            return Api(access, "karmada-controller-manager")
        except ssl.SSLError:
            return None

    def _stop_executor(self, name: str) -> None:
        if executor := self._executors.pop(name, None):
            executor.stopped.set()

    def _check_lease(self, name: str, cluster: Object) -> None:
        self._stop_executor(name)
        lease = self._api.read(new(*LEASES, name, "karmada-cluster"))
        heard = dig(lease, "spec", "renewTime") or cluster["metadata"]["creationTimestamp"]
        silence = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(heard)
        if silence > _GRACE and marks.condition(cluster, "Ready").get("status") != "Unknown":
            marks.set_condition(cluster, "Ready", None, "ClusterStatusUnknown", "no heartbeat")
            self._api.replace(cluster, "/status")
