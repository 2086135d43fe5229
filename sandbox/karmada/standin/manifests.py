"""What is taken out of a template on its way to a member, and what the member's copy keeps."""

import copy

from sandbox.api import Object, dig
from sandbox.karmada.standin.marks import MANAGED_KEYS, annotations, labels

_SERVER_FIELDS = """
    uid resourceVersion generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds
    managedFields ownerReferences finalizers
"""
_CONTROLLER_ANNOTATIONS = (
    "deployment.kubernetes.io/revision",
    "deployment.kubernetes.io/revision-history",
    "volume.kubernetes.io/selected-node",
)
_RETAIN_REPLICAS = "resourcetemplate.karmada.io/retain-replicas"
# Node ports are missing on purpose: Karmada pushes the control plane's over the member's.
_RETAINED = {
    "Service": ("clusterIP", "healthCheckNodePort"),
    "PersistentVolumeClaim": ("volumeName",),
    "PersistentVolume": ("claimRef",),
    "Pod": ("nodeName", "serviceAccountName", "volumes"),
    "Job": ("selector",),
}


def _is_token(obj: Object) -> bool:
    return obj.get("type") == "kubernetes.io/service-account-token"


def prune(obj: Object) -> None:
    kind, spec = obj["kind"], obj.get("spec", {})
    obj.pop("status", None)
    for field in _SERVER_FIELDS.split():
        obj["metadata"].pop(field, None)
    for key in _CONTROLLER_ANNOTATIONS:
        annotations(obj).pop(key, None)
    if kind == "Service" and spec.get("clusterIP") != "None":
        spec.pop("clusterIP", None)
        spec.pop("clusterIPs", None)
    if kind == "Job":
        spec.pop("ttlSecondsAfterFinished", None)
    if kind == "Job" and not spec.get("manualSelector"):
        for entries in (spec["selector"]["matchLabels"], labels(spec["template"])):
            for key in ("controller-uid", "job-name"):
                entries.pop(key, None)
                entries.pop(f"batch.kubernetes.io/{key}", None)
    if _is_token(obj):
        obj.pop("data", None)
        annotations(obj).pop("kubernetes.io/service-account.uid", None)


def record_keys(obj: Object) -> None:
    """List the labels and annotations that Karmada wrote, so that it can take them away later."""
    own = obj["metadata"].setdefault("annotations", {})
    own |= dict.fromkeys(MANAGED_KEYS.values(), "")
    for field, key in MANAGED_KEYS.items():
        own[key] = ",".join(sorted(obj["metadata"].get(field, {})))


def retained(manifest: Object, live: Object) -> Object:
    """The body of the PUT. Whatever is not in it is reset in the member."""
    body = copy.deepcopy(manifest)
    kind, metadata = body["kind"], body["metadata"]
    for field in ("resourceVersion", "finalizers", "ownerReferences"):
        metadata[field] = live["metadata"].get(field)
    for field, key in MANAGED_KEYS.items():
        written = annotations(live).get(key, "").split(",")
        foreign = {k: v for k, v in live["metadata"].get(field, {}).items() if k not in written}
        metadata[field] = foreign | metadata.get(field, {})
    fields: tuple[str, ...] = _RETAINED.get(kind, ())
    if kind == "Deployment" and labels(body).get(_RETAIN_REPLICAS) == "true":
        fields = ("replicas",)
    for field in fields:
        if (value := dig(live, "spec", field)) is not None:
            body["spec"][field] = value
    if kind == "Job":
        body["spec"]["template"]["metadata"]["labels"] = labels(live["spec"]["template"])
    if kind == "Pod":
        for wanted, running in zip(
            body["spec"]["containers"], live["spec"]["containers"], strict=False
        ):
            wanted["volumeMounts"] = running.get("volumeMounts")
    if kind == "ServiceAccount":
        for field in ("secrets", "imagePullSecrets"):
            own = body.get(field, [])
            body[field] = own + [entry for entry in live.get(field, []) if entry not in own]
    if _is_token(body):
        body["data"] = live.get("data")
    return body
