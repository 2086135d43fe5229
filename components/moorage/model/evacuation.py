"""Which objects an evacuation can move, and which a standby cluster can hold."""

from moorage.base.problems import Json
from moorage.kube.objects import dig, pod_path, replicas
from moorage.kube.storage import keeps_data
from moorage.model.stack import Declared


def can_stand_by(body: Json) -> bool:
    """Whether a standby cluster gets this object: it neither runs there nor makes a disk."""
    runs = pod_path(body) is not None and replicas(body) is None
    return not (runs or keeps_data(body) or body["kind"] == "PersistentVolumeClaim")


def why_it_stays(declared: Declared, cluster: str) -> str | None:
    """Why an evacuation leaves an object's pods in this cluster, even if others could take them."""
    body, placement = declared.variants[cluster], declared.workload.config.placement
    is_single = declared.ref.kind == "StatefulSet" or dig(body, "spec", "strategy", "type") == (
        "Recreate"
    )
    if declared.mode == "observed":
        return "it is only observed"
    if placement is None:
        return "a policy document places it"
    if cluster in placement.hold:
        return "it is held there"
    if keeps_data(body):
        return "its disks would not follow"
    if not declared.ref.built_in:
        return "moorage does not scale a custom resource"
    if replicas(body) is None:
        return f"a {declared.ref.kind} does not scale"
    return "it must run only once" if is_single and replicas(body) == 1 else None
