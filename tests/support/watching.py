"""What really happens in the sandbox's clusters."""

import contextlib
import threading
from collections import defaultdict

from sandbox.api import ApiError, dig, new, path
from sandbox.processes import wait_for

KINDS = {
    "apps/v1": ("deployments", "statefulsets", "daemonsets"),
    "v1": ("services", "configmaps", "serviceaccounts", "persistentvolumeclaims"),
}


DERIVED = (
    "ControllerRevision",
    "Endpoints",
    "EndpointSlice",
    "Event",
    "Lease",
    "Pod",
    "ReplicaSet",
)
"""The kinds that controllers write from other objects."""


def is_ready(pod):
    conditions = dig(pod, "status", "conditions") or ()
    ready = any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
    return ready and not pod["metadata"].get("deletionTimestamp")


def is_marked(body):
    return bool(dig(body, "metadata", "labels", "karmada.io/managed"))


class Place:
    """Some namespaces in some clusters."""

    def __init__(self, box, clusters, *namespaces):
        self.box, self.clusters, self.namespaces = box, clusters, namespaces
        self.namespace = namespaces[0]
        for cluster in clusters:
            for name in namespaces:
                box.cluster(cluster).ensure(new("v1", "Namespace", name))
                self._await_account(cluster, name)

    def _await_account(self, cluster, namespace):
        api = self.box.cluster(cluster)
        wait_for(
            "a default account", lambda: api.get("v1", "serviceaccounts", "default", namespace)
        )

    def start(self, *objects, on=None):
        for cluster in on or self.clusters:
            for body in objects:
                self.box.cluster(cluster).create(body)

    def remove(self):
        for cluster in self.clusters:
            for name in self.namespaces:
                self.box.cluster(cluster).delete(new("v1", "Namespace", name))

    def all(self, api_version, plural, clusters=None):
        return [
            (cluster, each)
            for cluster in clusters or self.clusters
            for namespace in self.namespaces
            for each in self.box.cluster(cluster).list(api_version, plural, namespace)
        ]

    def pods(self, app=None, on=None):
        return {
            pod["metadata"]["uid"]: pod
            for _, pod in self.all("v1", "pods", on and [on])
            if app in (None, dig(pod, "metadata", "labels", "app"))
            and not pod["metadata"].get("deletionTimestamp")
        }

    def uids(self, app=None, on=None):
        return set(self.pods(app, on))

    def counts(self, app):
        return {
            cluster: count for cluster in self.clusters if (count := len(self.pods(app, cluster)))
        }

    def images(self, app, on=None):
        return {pod["spec"]["containers"][0]["image"] for pod in self.pods(app, on).values()}

    def objects(self):
        return {
            (cluster, each["kind"], each["metadata"]["namespace"], each["metadata"]["name"]): each
            for version, plurals in KINDS.items()
            for plural in plurals
            for cluster, each in self.all(version, plural)
        }

    def versions(self):
        return {key: each["metadata"]["resourceVersion"] for key, each in self.objects().items()}

    def identity(self):
        """What a takeover and a letting go have to keep: each pod, and each object's content.

        It covers every kind in the namespaces, and what is named after one of them.
        """
        kept = {}
        for cluster in map(self.box.cluster, self.clusters):
            for kind in cluster.resources():
                if kind["preferred"] and "watch" in kind["verbs"] and kind["kind"] not in DERIVED:
                    for each in cluster.list(kind["apiVersion"], kind["plural"]):
                        meta = each["metadata"]
                        if meta.get("namespace", meta["name"].partition(":")[0]) in self.namespaces:
                            own = {k: v for k, v in each.items() if k not in ("metadata", "status")}
                            key = (cluster.name, each["kind"], meta.get("namespace"), meta["name"])
                            kept[key] = (meta["uid"], own)
        return self.uids(), kept

    def marked(self):
        return [key for key, each in self.objects().items() if is_marked(each)]

    def writes(self, system=False):
        return [
            each
            for cluster in self.clusters
            for each in self.box.cluster(cluster).writes(system)
            if each["namespace"] in self.namespaces and not each["dryRun"]
        ]

    def settle(self):
        """Until every pod that can get ready is, and the controllers have said so."""

        def settled():
            for each in self.objects().values():
                status, spec = each.get("status") or {}, each.get("spec") or {}
                if "template" not in spec:
                    continue
                wanted = spec.get("replicas", status.get("desiredNumberScheduled"))
                ready = status.get("availableReplicas", status.get("numberAvailable", 0))
                if "never-ready" in str(spec):
                    ready = status.get("replicas", 0)
                current = status.get("observedGeneration") == each["metadata"]["generation"]
                if not current or ready != wanted or status.get("replicas", wanted) != wanted:
                    return False
            return all(
                is_ready(pod)
                or ("never-ready" in str(pod["spec"]) and dig(pod, "status", "phase") == "Running")
                or dig(pod, "status", "phase") == "Succeeded"
                for pod in self.pods().values()
            )

        wait_for("the pods to be ready", settled)

    @contextlib.contextmanager
    def watch(self):
        history = History(self)
        yield history
        history.close()


class History:
    """Every state of every pod. One etcd serves all clusters, so versions order them all."""

    def __init__(self, place):
        self.place, self.first, self.events, self.seen = place, [], [], {}
        self.open = True
        for cluster in place.clusters:
            url = path("v1", "pods", namespace=place.namespace)
            listing = place.box.cluster(cluster).request("GET", url)
            self.first += [(cluster, pod) for pod in listing["items"]]
            self.seen[cluster] = {
                pod["metadata"]["uid"]: pod["metadata"]["resourceVersion"]
                for pod in listing["items"]
            }
            arguments = (cluster, url, listing["metadata"]["resourceVersion"])
            threading.Thread(target=self._follow, args=arguments, daemon=True).start()

    def _follow(self, cluster, url, version):
        with contextlib.suppress(ApiError):
            for kind, pod in self.place.box.cluster(cluster).watch(url, version):
                if not self.open:
                    return
                if kind != "BOOKMARK":
                    self.events.append(
                        (int(pod["metadata"]["resourceVersion"]), cluster, kind, pod)
                    )
                    self.seen[cluster][pod["metadata"]["uid"]] = pod["metadata"]["resourceVersion"]

    def close(self):
        def caught_up():
            pods = self.place.all("v1", "pods")
            return all(
                self.seen[c].get(p["metadata"]["uid"]) == p["metadata"]["resourceVersion"]
                for c, p in pods
            )

        wait_for("the watch to catch up", caught_up)
        self.open = False

    def fewest_ready(self, app, on=None):
        ready = defaultdict(bool)
        counts = []
        start = [(0, cluster, "ADDED", pod) for cluster, pod in self.first]
        for version, cluster, kind, pod in [*start, *sorted(self.events, key=lambda each: each[0])]:
            if dig(pod, "metadata", "labels", "app") == app and on in (None, cluster):
                if version and not counts:
                    counts.append(sum(ready.values()))
                ready[pod["metadata"]["uid"]] = kind != "DELETED" and is_ready(pod)
                counts += [sum(ready.values())] * bool(version)
        return min(counts, default=sum(ready.values()))

    def started(self, app, on=None):
        return {
            pod["metadata"]["uid"]
            for _, cluster, kind, pod in self.events
            if kind == "ADDED"
            and dig(pod, "metadata", "labels", "app") == app
            and on in (None, cluster)
        }
