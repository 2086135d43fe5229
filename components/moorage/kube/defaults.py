"""The API server's defaults, so that a hand-written manifest compares equal to its live object.

A default that is missing here shows as a difference, until a dry run has explained it.
A template's revision is made from these, so adding one changes what users have stored.
"""

from collections.abc import Callable
from typing import Any

from moorage.base.problems import Json
from moorage.kube.objects import built_in_kind, containers, copied, dig, maps_at, pod_spec

_POD = {
    "dnsPolicy": "ClusterFirst",
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "securityContext": {},
    "terminationGracePeriodSeconds": 30,
}
_CONTAINER = {
    "resources": {},
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
}
_PROBE = {"failureThreshold": 3, "periodSeconds": 10, "successThreshold": 1, "timeoutSeconds": 1}
_FILE_MODE = {"defaultMode": 0o644}
_NODE_TROUBLE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def with_defaults(body: Json) -> Json:
    result: Json = copied(body)
    kind = built_in_kind(result)
    if spec := pod_spec(result):
        _pod_spec(spec)
    if kind in _BY_KIND and isinstance(result.get("spec"), dict):
        _BY_KIND[kind](result["spec"])
    if kind in ("RoleBinding", "ClusterRoleBinding"):
        _binding(result)
    elif kind == "Secret":
        _fill(result, {"type": "Opaque"})
    elif kind == "StorageClass":
        _fill(result, {"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate"})
    return result


def _fill(target: Any, defaults: Json) -> None:
    if isinstance(target, dict):
        for key, value in defaults.items():
            if target.get(key) is None:
                target[key] = copied(value)
            elif isinstance(value, dict):
                _fill(target[key], value)


def _pull_policy(image: object) -> str:
    name, _, digest = str(image).partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def _pod_spec(spec: Json) -> None:
    _fill(spec, _POD)
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = spec["serviceAccount"] = account
    for container in containers(spec):
        _fill(container, _CONTAINER | {"imagePullPolicy": _pull_policy(container.get("image"))})
        for port in maps_at(container, "ports"):
            _fill(port, {"protocol": "TCP"})
        for variable in maps_at(container, "env"):
            _fill(dig(variable, "valueFrom", "fieldRef"), {"apiVersion": "v1"})
            _fill(dig(variable, "valueFrom", "resourceFieldRef"), {"divisor": "0"})
        probes = [container.get(f"{when}Probe") for when in ("liveness", "readiness", "startup")]
        for probe in probes:
            _fill(probe, _PROBE)
            _fill(dig(probe, "grpc"), {"service": ""})
        hooks = [dig(container, "lifecycle", when) for when in ("postStart", "preStop")]
        for handler in probes + hooks:
            _fill(dig(handler, "httpGet"), {"path": "/", "scheme": "HTTP"})
    for volume in maps_at(spec, "volumes"):
        _volume(volume)


def _volume(volume: Json) -> None:
    if all(value is None for key, value in volume.items() if key != "name"):
        volume["emptyDir"] = {}
    for key in ("configMap", "secret", "downwardAPI", "projected"):
        _fill(volume.get(key), _FILE_MODE)
    _fill(volume.get("hostPath"), {"type": ""})
    _claim(dig(volume, "ephemeral", "volumeClaimTemplate", "spec"))
    for source in (volume, *maps_at(volume, "projected", "sources")):
        _fill(source.get("serviceAccountToken"), {"expirationSeconds": 3600})
        for item in maps_at(source, "downwardAPI", "items"):
            _fill(item.get("fieldRef"), {"apiVersion": "v1"})
            _fill(item.get("resourceFieldRef"), {"divisor": "0"})


def _rolling(spec: Json, key: str, rolling_update: Json) -> None:
    _fill(spec, {"revisionHistoryLimit": 10, key: {"type": "RollingUpdate"}})
    if dig(spec, key, "type") == "RollingUpdate":
        _fill(spec[key], {"rollingUpdate": rolling_update})


def _deployment(spec: Json) -> None:
    _fill(spec, {"replicas": 1, "progressDeadlineSeconds": 600})
    _rolling(spec, "strategy", {"maxSurge": "25%", "maxUnavailable": "25%"})


def _daemon_set(spec: Json) -> None:
    _rolling(spec, "updateStrategy", {"maxSurge": 0, "maxUnavailable": 1})


def _stateful_set(spec: Json) -> None:
    retention = {"whenDeleted": "Retain", "whenScaled": "Retain"}
    _fill(spec, {"replicas": 1, "podManagementPolicy": "OrderedReady", "revisionHistoryLimit": 10})
    _fill(spec, {"persistentVolumeClaimRetentionPolicy": retention})
    # With `type` written out, the server leaves `rollingUpdate` absent.
    if not dig(spec, "updateStrategy", "type"):
        _fill(spec, {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {}}})
    _fill(dig(spec, "updateStrategy", "rollingUpdate"), {"partition": 0})
    for claim in maps_at(spec, "volumeClaimTemplates"):
        _fill(claim, {"apiVersion": "v1", "kind": "PersistentVolumeClaim"})
        _claim(claim.get("spec"))


def _job(spec: Json) -> None:
    if spec.get("completions") is None and spec.get("parallelism") is None:
        spec["completions"] = 1
    replace = "Failed" if spec.get("podFailurePolicy") else "TerminatingOrFailed"
    tries = 6 if spec.get("backoffLimitPerIndex") is None else 2**31 - 1
    _fill(spec, {"parallelism": 1, "backoffLimit": tries, "completionMode": "NonIndexed"})
    _fill(spec, {"suspend": False, "manualSelector": False, "podReplacementPolicy": replace})


def _cron_job(spec: Json) -> None:
    _fill(spec, {"concurrencyPolicy": "Allow", "suspend": False})
    _fill(spec, {"failedJobsHistoryLimit": 1, "successfulJobsHistoryLimit": 3})


def _bare_pod(spec: Json) -> None:
    _fill(spec, {"enableServiceLinks": True, "preemptionPolicy": "PreemptLowerPriority"})
    _fill(spec, {"serviceAccount": "default", "serviceAccountName": "default"})
    for container in containers(spec):
        if isinstance(limits := dig(container, "resources", "limits"), dict):
            _fill(container["resources"], {"requests": limits})
    tolerations = list(maps_at(spec, "tolerations"))
    for key in _NODE_TROUBLE:
        if not any(
            each.get("key", key) == key and each.get("effect", "NoExecute") == "NoExecute"
            for each in tolerations
        ):
            added = {"key": key, "operator": "Exists", "effect": "NoExecute"}
            tolerations.append(added | {"tolerationSeconds": 300})
    spec["tolerations"] = tolerations


def _service(spec: Json) -> None:
    _fill(spec, {"type": "ClusterIP", "sessionAffinity": "None"})
    for port in maps_at(spec, "ports"):
        _fill(port, {"protocol": "TCP", "targetPort": port.get("port")})
    if spec["sessionAffinity"] == "ClientIP":
        _fill(spec, {"sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 10800}}})
    if spec["type"] == "ExternalName":
        return
    _fill(spec, {"internalTrafficPolicy": "Cluster"})
    if spec.get("clusterIP") == "None" and not spec.get("selector"):
        _fill(spec, {"ipFamilyPolicy": "RequireDualStack"})
    _fill(spec, {"ipFamilyPolicy": "SingleStack"})
    if spec["type"] != "ClusterIP" or spec.get("externalIPs"):
        _fill(spec, {"externalTrafficPolicy": "Cluster"})
    if spec["type"] == "LoadBalancer":
        _fill(spec, {"allocateLoadBalancerNodePorts": True})


def _claim(spec: Json | None) -> None:
    _fill(spec, {"volumeMode": "Filesystem"})


def _autoscaler(spec: Json) -> None:
    _fill(spec, {"minReplicas": 1})


def _network_policy(spec: Json) -> None:
    directions = ["Ingress", "Egress"] if spec.get("egress") else ["Ingress"]
    _fill(spec, {"podSelector": {}, "policyTypes": directions})
    for rule in (*maps_at(spec, "ingress"), *maps_at(spec, "egress")):
        for port in maps_at(rule, "ports"):
            _fill(port, {"protocol": "TCP"})


def _definition(spec: Json) -> None:
    kind = str(dig(spec, "names", "kind"))
    names = {"listKind": f"{kind}List", "singular": kind.lower()}
    _fill(spec, {"conversion": {"strategy": "None"}, "names": names})


def _binding(body: Json) -> None:
    group = {"apiGroup": "rbac.authorization.k8s.io"}
    _fill(body.get("roleRef"), group)
    for subject in maps_at(body, "subjects"):
        if subject.get("kind") != "ServiceAccount":
            _fill(subject, group)


_BY_KIND: dict[str, Callable[[Json], None]] = {
    "Deployment": _deployment,
    "DaemonSet": _daemon_set,
    "StatefulSet": _stateful_set,
    "Job": _job,
    "CronJob": _cron_job,
    "Pod": _bare_pod,
    "Service": _service,
    "PersistentVolumeClaim": _claim,
    "HorizontalPodAutoscaler": _autoscaler,
    "NetworkPolicy": _network_policy,
    "CustomResourceDefinition": _definition,
}
