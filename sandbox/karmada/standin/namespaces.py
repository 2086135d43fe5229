"""The namespace trap: each namespace is copied to every member, and the copy is not preserved."""

from sandbox.api import Object, path
from sandbox.control import Loop, Mirror
from sandbox.karmada.standin import marks
from sandbox.karmada.standin.marks import Ref, is_deleting, labels
from sandbox.karmada.standin.overrides import overridden
from sandbox.karmada.standin.plane import Plane
from sandbox.karmada.standin.works import blank_work, write_work


class NamespaceSync:
    def __init__(self, plane: Plane) -> None:
        self._plane = plane
        self._loop = Loop(self._copy, plane.stopped)
        self._namespaces = Mirror(plane.api, path("v1", "namespaces"), plane.stopped)
        self._namespaces.listen(self._on_namespace)
        plane.mirrors["Cluster"].listen(self._on_cluster)

    def _on_namespace(self, _: Object | None, after: Object | None) -> None:
        if after:
            self._loop.add(after["metadata"]["name"])

    def _on_cluster(self, before: Object | None, _: Object | None) -> None:
        if not before:
            for namespace in self._namespaces.all():
                self._on_namespace(None, namespace)

    def _copy(self, name: str) -> None:
        namespace = self._namespaces.get(name)
        if not namespace or is_deleting(namespace) or name == "default" or marks.is_reserved(name):
            return
        if labels(namespace).get(marks.SKIP_NAMESPACE, "").lower() == "true":
            return
        for cluster in self._plane.all("Cluster"):
            if not is_deleting(cluster):
                work = blank_work(Ref.of(namespace), cluster["metadata"]["name"])
                work["metadata"]["ownerReferences"] = marks.owned_by(namespace)
                manifest = overridden(namespace, cluster, self._plane.all("ClusterOverridePolicy"))
                write_work(self._plane.api, work, manifest)
