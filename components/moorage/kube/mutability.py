"""Which fields cannot change in place, to the API server and to Pulumi's provider."""

from collections.abc import Iterable

from moorage.base.problems import Json
from moorage.kube.comparing import Difference
from moorage.kube.objects import built_in_kind

_IMMUTABLE: dict[str | None, tuple[str, ...]] = {
    "Deployment": ("spec.selector",),
    "DaemonSet": ("spec.selector",),
    "StatefulSet": (
        *("spec.selector", "spec.serviceName"),
        *("spec.podManagementPolicy", "spec.volumeClaimTemplates"),
    ),
    "Job": ("spec.selector", "spec.template", "spec.completions", "spec.completionMode"),
    "Service": ("spec.clusterIP", "spec.loadBalancerClass"),
    "PersistentVolumeClaim": (
        *("spec.accessModes", "spec.selector", "spec.storageClassName"),
        *("spec.volumeName", "spec.volumeMode", "spec.dataSource", "spec.dataSourceRef"),
    ),
    "RoleBinding": ("roleRef",),
    "ClusterRoleBinding": ("roleRef",),
    "StorageClass": ("parameters", "provisioner", "reclaimPolicy", "volumeBindingMode"),
    "Secret": ("type",),
}
# The API server takes a change of these, and the provider would still replace the object.
_REPLACED_BY_THE_PROVIDER: dict[str | None, tuple[str, ...]] = {
    "StatefulSet": ("spec.revisionHistoryLimit",),
    "Job": ("spec.parallelism",),
    "Service": ("spec.clusterIPs",),
    "Pod": ("spec",),
    "PodDisruptionBudget": ("spec",),
    "PersistentVolume": ("spec",),
    "ResourceQuota": ("spec.scopes",),
}


def needing_replacement(live: Json, changes: Iterable[Difference]) -> list[Difference]:
    """The changes that the API server does not take in place."""
    return [each for each in changes if _needs_replacement(live, each)]


def _needs_replacement(live: Json, change: Difference) -> bool:
    if built_in_kind(live) == "Pod" and change.path[0] == "spec":
        return not _pod_takes(change)
    if change.path == ("spec", "clusterIP") and None in (change.wanted, change.found):
        return "None" in (change.wanted, change.found)
    return touches(_IMMUTABLE.get(built_in_kind(live), ()) + _frozen(live), change)


def hidden_from_provider(body: Json) -> tuple[str, ...]:
    """With these ignored, the provider never plans a replacement, which would delete first."""
    kind = built_in_kind(body) or (body["kind"] if body["apiVersion"] == "v1" else None)
    return _IMMUTABLE.get(kind, ()) + _REPLACED_BY_THE_PROVIDER.get(kind, ()) + _frozen(body)


def touches(fields: tuple[str, ...], change: Difference) -> bool:
    path = ".".join(map(str, change.path))
    return any(f"{path}.".startswith(f"{field}.") for field in fields)


def _frozen(body: Json) -> tuple[str, ...]:
    sealed = built_in_kind(body) in ("ConfigMap", "Secret") and body.get("immutable")
    return ("data", "binaryData", "immutable") if sealed else ()


def _pod_takes(change: Difference) -> bool:
    if change.path[1] == "tolerations":
        old, new = change.found or [], change.wanted or []
        return len(change.path) == 2 and all(each in new for each in old)
    is_image = change.path[1] in ("containers", "initContainers") and change.path[3:] == ("image",)
    return is_image or change.path[1] == "activeDeadlineSeconds"
