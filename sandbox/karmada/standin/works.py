"""Write Works: one manifest for one member."""

import copy
import uuid

from sandbox.api import Api, ApiError, Object, new
from sandbox.karmada.standin import manifests, marks
from sandbox.karmada.standin.crds import WORKS
from sandbox.karmada.standin.marks import Ref, annotations, labels

WORK_FINALIZER = "karmada.io/execution-controller"


def blank_work(template: Ref, cluster: str) -> Object:
    metadata = {"finalizers": [WORK_FINALIZER]}
    name, space = marks.work_name(template), marks.execution_space(cluster)
    return new(WORKS, "Work", name, space, metadata=metadata, spec={})


def write_work(api: Api, work: Object, manifest: Object) -> None:
    """Create or update `work`, with `manifest` marked as Karmada's inside it."""
    before = api.read(work)
    if before and marks.is_deleting(before):
        raise ApiError(409, "the Work is being deleted")
    identity = marks.permanent_id(before) if before else str(uuid.uuid4())
    work["metadata"]["labels"] = labels(work) | {marks.mark("Work", "permanent-id"): identity}
    marks.point_to(manifest, work)
    labels(manifest)[marks.MANAGED] = "true"
    annotations(manifest)[marks.TEMPLATE_UID] = manifest["metadata"]["uid"]
    manifests.prune(manifest)
    manifests.record_keys(manifest)
    work["spec"]["workload"] = {"manifests": [manifest]}
    if not before:
        api.create(work)
    elif before["spec"] != work["spec"]:
        metadata = copy.deepcopy(before["metadata"])
        metadata["labels"] = labels(before) | labels(work)
        metadata["annotations"] = annotations(before) | annotations(work)
        api.replace({**work, "metadata": metadata})
