"""The changes that are known to start and stop no pod. Every other one has an effect not known."""

from moorage.base.problems import Json
from moorage.kube.comparing import Difference
from moorage.kube.health import unsettled, wanted_pods
from moorage.kube.mutability import touches
from moorage.kube.objects import built_in_kind

# Kinds that neither run nor steer pods, with what a reviewer should know of an edit.
_SEEN_LATE = "running pods see it late or, in their environment, not until they restart"
PASSIVE_KINDS: dict[str | None, str | None] = {
    "ConfigMap": _SEEN_LATE,
    "Secret": _SEEN_LATE,
    **dict.fromkeys(("Service", "Ingress", "NetworkPolicy", "PodDisruptionBudget")),
    **dict.fromkeys(("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")),
    **dict.fromkeys(("PersistentVolumeClaim", "StorageClass", "CustomResourceDefinition")),
}
_ALWAYS: dict[str | None, tuple[str, ...]] = {
    "Deployment": ("metadata", "spec.revisionHistoryLimit", "spec.progressDeadlineSeconds"),
    "StatefulSet": (
        "metadata",
        "spec.revisionHistoryLimit",
        "spec.persistentVolumeClaimRetentionPolicy",
    ),
    "DaemonSet": ("metadata", "spec.revisionHistoryLimit"),
    "Job": ("metadata",),
    "CronJob": ("metadata", "spec.jobTemplate"),
    "HorizontalPodAutoscaler": ("metadata",),
    "Pod": ("metadata.annotations", "spec.tolerations"),
}
# These pace a rollout, so they can let a stuck one go on.
_AT_REST = ("spec.strategy", "spec.updateStrategy", "spec.minReadySeconds", "spec.paused")


def is_harmless(live: Json, change: Difference) -> bool:
    kind = built_in_kind(live)
    if kind in PASSIVE_KINDS or touches(_ALWAYS.get(kind, ()), change):
        return True
    if kind in ("CronJob", "Job"):
        return change.path == ("spec", "suspend") and change.wanted and not wanted_pods(live)
    return kind in _ALWAYS and touches(_AT_REST, change) and not unsettled(live)
