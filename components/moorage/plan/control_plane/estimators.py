"""The scheduler estimator of a Push member, which tells the descheduler what cannot be placed.

The chart's own estimators log in with a client certificate, which few clusters hand out.
These use a token that can only read.
"""

from moorage.base.problems import Json
from moorage.kube import karmada_api
from moorage.model.control_plane.plane_config import ControlPlaneConfig
from moorage.plan.control_plane import certificates as certs
from moorage.plan.control_plane.helm_values import restart_marks
from moorage.plan.control_plane.record import Registration

_PROGRAM = "karmada-scheduler-estimator"
_PORT = 10352
_HEALTH_PORT = 10351


def deployment_spec(config: ControlPlaneConfig, member: Registration, keys: certs.Keys) -> Json:
    settings = config.values.get("schedulerEstimator", {})
    image = {"registry": "docker.io", "repository": f"karmada/{_PROGRAM}"} | settings.get(
        "image", {}
    )
    registry = config.image_registry or image["registry"]
    pull_secrets = [
        *config.values.get("global", {}).get("imagePullSecrets", []),
        *image.get("pullSecrets", []),
    ]
    container = {
        "name": _PROGRAM,
        "image": f"{registry}/{image['repository']}:{config.version}",
        "command": [
            f"/bin/{_PROGRAM}",
            "--kubeconfig=/etc/member/kubeconfig",
            f"--cluster-name={member.name}",
            "--grpc-auth-cert-file=/etc/karmada/pki/karmada.crt",
            "--grpc-auth-key-file=/etc/karmada/pki/karmada.key",
            "--grpc-client-ca-file=/etc/karmada/pki/server-ca.crt",
        ],
        "livenessProbe": {
            "httpGet": {"path": "/healthz", "port": _HEALTH_PORT},
            "initialDelaySeconds": 15,
        },
        # It listens only once it has read the member.
        "readinessProbe": {"tcpSocket": {"port": _PORT}, "periodSeconds": 5},
        "volumeMounts": [
            {"name": "member", "mountPath": "/etc/member", "readOnly": True},
            {"name": "pki", "mountPath": "/etc/karmada/pki", "readOnly": True},
        ],
        **_chosen(settings, "resources"),
    }
    files = [{"key": key, "path": key} for key in ("karmada.crt", "karmada.key", "server-ca.crt")]
    pod = {
        "automountServiceAccountToken": False,
        "containers": [container],
        "volumes": [
            {"name": "member", "secret": {"secretName": karmada_api.estimator(member.name)}},
            {
                "name": "pki",
                "secret": {"secretName": f"{karmada_api.RELEASE}-cert", "items": files},
            },
        ],
        **_chosen(settings, "affinity", "nodeSelector", "priorityClassName", "tolerations"),
    }
    if pull_secrets:
        pod["imagePullSecrets"] = [s if isinstance(s, dict) else {"name": s} for s in pull_secrets]
    restart = restart_marks(member.repairs, keys[certs.SERVER])
    annotations = restart | {"moorage/endpoint": str(member.api_endpoint)}
    metadata = {"labels": _labels(member.name), "annotations": annotations}
    return {
        "selector": {"matchLabels": _labels(member.name)},
        "template": {"metadata": metadata, "spec": pod},
    }


def service_spec(member: str) -> Json:
    return {"selector": _labels(member), "ports": [{"port": _PORT, "targetPort": _PORT}]}


def _labels(member: str) -> dict[str, str]:
    return {"app": _PROGRAM, "cluster": member}


def _chosen(settings: Json, *keys: str) -> Json:
    return {key: settings[key] for key in keys if settings.get(key)}
