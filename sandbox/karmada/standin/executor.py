"""Carry out one member's Works: in the control plane for Push, in the agent for Pull."""

import copy
import threading

from sandbox.api import Api, ApiError, Object, path
from sandbox.control import Loop, Mirror
from sandbox.karmada.standin import manifests, marks, status
from sandbox.karmada.standin.crds import WORKS
from sandbox.karmada.standin.marks import Ref, annotations, labels, mark
from sandbox.karmada.standin.works import WORK_FINALIZER
from sandbox.processes import SandboxError


def _is_managed(obj: Object) -> bool:
    return labels(obj).get(marks.MANAGED) == "true"


def _version(obj: Object) -> object:
    """Changes when someone edits the object, and not when its status moves."""
    metadata = obj["metadata"]
    return metadata["uid"], metadata.get("generation") or metadata["resourceVersion"]


def _without_marks(manifest: Object) -> Object:
    """Some stay: conflict resolution, and a cluster policy's claim on a namespaced object."""
    bare = copy.deepcopy(manifest)
    claim = "PropagationPolicy" if bare["metadata"].get("namespace") else "ClusterPropagationPolicy"
    for kind in (claim, "ResourceBinding", "Work"):
        marks.stop_pointing_to(bare, kind)
    labels(bare).pop(marks.MANAGED, None)
    for key in (*marks.MANAGED_KEYS.values(), marks.TEMPLATE_UID, marks.TEMPLATE_GENERATION):
        annotations(bare).pop(key, None)
    return bare


class Executor:
    def __init__(self, plane: Api, member: Api, cluster: str) -> None:
        self.member = member
        self.stopped = threading.Event()
        self._plane = plane
        self._cluster = cluster
        self._space = marks.execution_space(cluster)
        self._watched: set[tuple[str, str]] = set()
        self._written: dict[str, object] = {}
        self._released: set[str] = set()
        self._works = Mirror(plane, path(WORKS, "works", namespace=self._space), self.stopped)
        self._loop = Loop(self._reconcile, self.stopped)
        self._works.listen(self._on_work)

    def _on_work(self, _: Object | None, work: Object | None) -> None:
        if work:
            self._loop.add(work["metadata"]["name"])

    def _on_member_object(self, before: Object | None, after: Object | None) -> None:
        if name := annotations(before or after or {}).get(mark("Work", "name")):
            self._loop.add(name)

    def _watch(self, ref: Ref) -> None:
        if (kind := (ref.api_version, ref.kind)) not in self._watched:
            url = (
                f"{path(ref.api_version, self.member.plural(*kind))}?labelSelector={marks.MANAGED}"
            )
            Mirror(self.member, url, self.stopped).listen(self._on_member_object)
            self._watched.add(kind)

    def _reconcile(self, name: str) -> None:
        if not (before := self._works.get(name, self._space)):
            return
        work = copy.deepcopy(before)
        manifest = work["spec"]["workload"]["manifests"][0]
        # Suspension does not stop a deletion.
        if marks.is_deleting(work):
            if work["metadata"]["uid"] not in self._released:
                self._let_go(work, manifest)
                self._released.add(work["metadata"]["uid"])
            marks.drop_finalizer(self._plane, work, WORK_FINALIZER)
            return
        try:
            self._sync(work, manifest)
        except SandboxError as error:
            message = f"Failed to apply all manifests (0/1): {error}"
            marks.set_condition(work, "Applied", False, "AppliedFailed", message)
            raise
        finally:
            if work != before:
                self._plane.patch(work, {"status": work["status"]}, "/status")

    def _sync(self, work: Object, manifest: Object) -> None:
        suspended = work["spec"].get("suspendDispatching", False)
        reason = "SuspendDispatching" if suspended else "Dispatching"
        marks.set_condition(work, "Dispatching", not suspended, reason, "")
        self._watch(Ref.of(manifest))
        live = self.member.read(manifest)
        if not suspended:
            if not (live and self._is_current(work, manifest, live)):
                live = self._write(manifest, live)
                self._written[work["metadata"]["name"]] = _version(work), _version(live)
            message = "Manifest has been successfully applied"
            marks.set_condition(work, "Applied", True, "AppliedSuccessful", message)
        if live and _is_managed(live):
            seen: Object = {"health": "Healthy" if status.is_healthy(live) else "Unhealthy"}
            if (reflected := status.reflected(live)) is not None:
                seen["status"] = reflected
            work["status"]["manifestStatuses"] = [seen]

    def _is_current(self, work: Object, manifest: Object, live: Object) -> bool:
        written = self._written.get(work["metadata"]["name"]) == (_version(work), _version(live))
        return written and labels(manifest).items() <= labels(live).items()

    def _write(self, manifest: Object, live: Object | None) -> Object:
        if not live:
            return self.member.create(manifest)
        overwrite = annotations(manifest).get(marks.CONFLICT_RESOLUTION) == "overwrite"
        if not (_is_managed(live) or overwrite):
            ref = Ref.of(live)
            raise SandboxError(
                f"resource(kind={ref.kind}, {ref.namespace}/{ref.name}) already exists in the "
                f"cluster {self._cluster}, and {marks.CONFLICT_RESOLUTION} is not overwrite"
            )
        try:
            return self.member.replace(manifests.retained(manifest, live))
        except ApiError as error:
            if error.status == 409 and (newer := self.member.read(live)) != live:
                return self._write(manifest, newer)
            raise

    def _let_go(self, work: Object, manifest: Object) -> None:
        if WORK_FINALIZER not in work["metadata"].get("finalizers", []):
            return
        live = self.member.read(manifest)
        if work["spec"].get("preserveResourcesOnDeletion"):
            if not live:
                # Karmada hangs here too, until the object is back or the finalizer is removed.
                raise SandboxError("the object to preserve is gone from the member")
            self._write(_without_marks(manifest), live)
        elif live and _is_managed(live):
            self.member.delete(live)
