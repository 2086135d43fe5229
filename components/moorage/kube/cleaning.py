"""Take out of an object what servers and tools put in, and what belongs to one cluster only."""

from typing import Any

from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.objects import (
    annotations,
    built_in_kind,
    containers,
    copied,
    dig,
    labels,
    maps_at,
    pod_template,
)

_BOOKKEEPING = frozenset(
    {
        "batch.kubernetes.io/job-tracking",
        "deprecated.daemonset.template.generation",
        "kubectl.kubernetes.io/last-applied-configuration",
        "pv.kubernetes.io/bind-completed",
        "pv.kubernetes.io/bound-by-controller",
        "volume.beta.kubernetes.io/storage-provisioner",
        "volume.kubernetes.io/selected-node",
        "volume.kubernetes.io/storage-provisioner",
        "volume.kubernetes.io/storage-resizer",
    }
)
_BOOKKEEPING_PREFIXES = (
    marks.PREFIX,
    "pulumi.com/",
    "deployment.kubernetes.io/",
    "autoscaling.alpha.kubernetes.io/",
    "cni.projectcalico.org/",
)
_JOB_LABELS = frozenset(
    f"{prefix}{key}"
    for prefix in ("", "batch.kubernetes.io/")
    for key in ("controller-uid", "job-name")
)
_TOKEN_VOLUME = "kube-api-access-"


def bookkeeping(key: str, value: str) -> bool:
    """Whether a label or annotation is a tool's note to itself."""
    domain = key.partition("/")[0]
    return (
        key in _BOOKKEEPING
        or key.startswith(_BOOKKEEPING_PREFIXES)
        or (f".{domain}".endswith(".karmada.io") and key != marks.RETAIN_REPLICAS)
        or (key, value) == ("app.kubernetes.io/managed-by", "pulumi")
    )


def content(body: Json) -> Json:
    """What a person would declare: no status, and no metadata that a server or tool sets."""
    meta = body["metadata"]
    kept = {key: meta[key] for key in ("name", "namespace") if meta.get(key)}
    for name, entries in (("labels", labels(body)), ("annotations", annotations(body))):
        if own := {key: value for key, value in entries.items() if not bookkeeping(key, value)}:
            kept[name] = own
    result: Json = {"apiVersion": body["apiVersion"], "kind": body["kind"], "metadata": kept}
    for key, value in body.items():
        if key not in result and key != "status" and not key.startswith("__"):
            result[key] = copied(value)
    kind = built_in_kind(body)
    if (template := pod_template(result)) and isinstance(template.get("metadata"), dict):
        template["metadata"].pop("creationTimestamp", None)
    if kind == "StatefulSet":
        _clean_claim_templates(result)
    elif kind == "CronJob" and isinstance(dig(result, "spec", "jobTemplate", "metadata"), dict):
        result["spec"]["jobTemplate"]["metadata"].pop("creationTimestamp", None)
    elif kind == "Job" and not dig(result, "spec", "manualSelector"):
        _clean_job(result)
    elif kind == "Pod":
        _clean_pod(result.get("spec") or {})
    elif kind == "ClusterRole" and result.get("aggregationRule"):
        result.pop("rules", None)
    return result


def portable(body: Json) -> Json:
    """The content, less what each cluster hands out for itself. Node ports stay."""
    result = content(body)
    kind, spec = built_in_kind(body), result.get("spec") or {}
    if kind == "Service":
        spec.pop("clusterIPs", None)
        if spec.get("clusterIP") != "None":
            spec.pop("clusterIP", None)
    elif kind == "PersistentVolumeClaim":
        if "pv.kubernetes.io/bound-by-controller" in annotations(body):
            spec.pop("volumeName", None)
    elif kind == "ServiceAccount":
        token = f"{body['metadata']['name']}-token-"
        _drop_named(result, "secrets", token)
    elif kind == "Pod":
        spec.pop("nodeName", None)
    return result


def without_nulls(value: Any, untouched: str | None = None) -> Any:
    """Drop null fields, except below the key `untouched`. In a patch they would remove."""
    if isinstance(value, dict):
        given = ((key, item) for key, item in value.items() if item is not None)
        return {k: item if k == untouched else without_nulls(item, untouched) for k, item in given}
    return [without_nulls(item, untouched) for item in value] if isinstance(value, list) else value


def without_node_ports(service: Json) -> Json:
    spec = {key: value for key, value in service["spec"].items() if key != "healthCheckNodePort"}
    if "ports" in spec:
        spec["ports"] = [
            {key: value for key, value in port.items() if key != "nodePort"}
            for port in maps_at(spec, "ports")
        ]
    return {**service, "spec": spec}


def has_node_ports(body: Json) -> bool:
    kind = built_in_kind(body)
    return kind == "Service" and dig(body, "spec", "type") in ("NodePort", "LoadBalancer")


def _clean_claim_templates(stateful_set: Json) -> None:
    for claim in maps_at(stateful_set, "spec", "volumeClaimTemplates"):
        claim.pop("status", None)
        if isinstance(claim.get("metadata"), dict):
            claim["metadata"].pop("creationTimestamp", None)


def _clean_job(job: Json) -> None:
    (job.get("spec") or {}).pop("selector", None)
    for holder in (job, pod_template(job)):
        own = labels(holder)
        for key in _JOB_LABELS & own.keys():
            del own[key]
        if holder and not own:
            (holder.get("metadata") or {}).pop("labels", None)


def _clean_pod(spec: Json) -> None:
    _drop_named(spec, "volumes", _TOKEN_VOLUME)
    for container in containers(spec):
        _drop_named(container, "volumeMounts", _TOKEN_VOLUME)


def _drop_named(holder: Json, key: str, prefix: str) -> None:
    kept = [each for each in maps_at(holder, key) if not str(each.get("name")).startswith(prefix)]
    holder.pop(key, None) if not kept else holder.update({key: kept})
