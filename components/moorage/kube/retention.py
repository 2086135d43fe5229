"""What Karmada keeps of a member's copy when it writes the whole object."""

from moorage.base.problems import Json
from moorage.kube.field_paths import FieldPath, within
from moorage.kube.objects import built_in_kind

# From Karmada's built-in interpreters. A Deployment's replicas are kept only by a label.
_RETAINED: dict[str | None, tuple[FieldPath, ...]] = {
    "Service": (("spec", "clusterIP"), ("spec", "clusterIPs"), ("spec", "healthCheckNodePort")),
    "ServiceAccount": (("secrets",), ("imagePullSecrets",)),
    "PersistentVolumeClaim": (("spec", "volumeName"),),
    "Pod": (("spec", "nodeName"), ("spec", "serviceAccountName"), ("spec", "volumes")),
}


def retained(live: Json, path: FieldPath) -> bool:
    """Whether a field survives that the template does not have."""
    kept = _RETAINED.get(built_in_kind(live), ())
    return path[0] == "metadata" or any(within(path, each) for each in kept)
