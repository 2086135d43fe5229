"""The Helm values of the control plane's release and of each agent's."""

import ipaddress
from functools import partial, reduce

from moorage.base.problems import Json, fingerprint
from moorage.kube.objects import dig
from moorage.kube.patching import merge
from moorage.model.control_plane.chart import KARMADA_PROGRAMS, KUBERNETES_PROGRAMS
from moorage.model.control_plane.plane_config import ControlPlaneConfig
from moorage.plan.control_plane import certificates as certs

SECRET_PATHS = (("certs", "custom"), ("agent", "kubeconfig"), ("etcd", "external", "certs"))
REBUILDS = "moorage/rebuilds"

_AZURE = "service.beta.kubernetes.io/azure-"
# The chart has no value for more flags, but prints `clusterEndpoint` unquoted in the agent's list
# of them. Without this flag an agent uploads a cluster-admin token of its member.
_NO_ENDPOINT_AND_NO_TOKENS = "\n" + " " * 12 + "- --report-secrets=None"
# The chart leaves all controllers 40 requests a second together, and retries up to 1,000 s apart.
_TUNING = {
    **dict.fromkeys(("kube-api-qps", "cluster-api-qps"), "200"),
    **dict.fromkeys(("kube-api-burst", "cluster-api-burst"), "400"),
    "rate-limiter-max-delay": "30s",
}


def is_tuned(applied: Json) -> bool:
    """Whether a release has these flags. Adding them to one would restart its controllers."""
    return _TUNING.keys() <= (dig(applied, "controllerManager", "extraCommandArgs") or {}).keys()


def host_values(
    config: ControlPlaneConfig,
    keys: certs.Keys,
    rebuilds: int,
    estimators: bool,
    tuned: bool = False,
) -> Json:
    restart = restart_marks(rebuilds, keys[certs.SERVER], keys[certs.FRONT_PROXY])
    # etcd needs no restart: it reads its certificate again for each connection.
    programs = [name for name in (*KARMADA_PROGRAMS, *KUBERNETES_PROGRAMS) if name != "agent"]
    theirs = {key: value for key, value in config.values.items() if key != "agent"}
    ours = {
        "installMode": "host",
        "components": sorted(set(config.components)),
        "certs": {
            "mode": "custom",
            "custom": {
                "caCrt": keys[certs.CA].certificate,
                "caKey": keys[certs.CA].key,
                "crt": keys[certs.SERVER].certificate,
                "key": keys[certs.SERVER].key,
                "frontProxyCaCrt": keys[certs.FRONT_PROXY_CA].certificate,
                "frontProxyCrt": keys[certs.FRONT_PROXY].certificate,
                "frontProxyKey": keys[certs.FRONT_PROXY].key,
            },
        },
        "apiServer": _service(config),
        "etcd": {"internal": {"storageType": "pvc", "pvc": volume_claim(config)}},
    }
    return _layered(
        {"scheduler": {"enableSchedulerEstimator": estimators}},
        {"controllerManager": {"extraCommandArgs": _TUNING}} if tuned else {},
        theirs,
        _images(config, [name for name in programs if name in KARMADA_PROGRAMS]),
        {name: {"podAnnotations": restart} for name in programs},
        ours,
    )


def agent_values(config: ControlPlaneConfig, member: str, keys: certs.Keys, rebuilds: int) -> Json:
    own = keys[certs.agent_key(member)]
    agent = {
        "clusterName": member,
        "clusterEndpoint": _NO_ENDPOINT_AND_NO_TOKENS,
        "kubeconfig": {
            "caCrt": keys[certs.CA].certificate,
            "crt": own.certificate,
            "key": own.key,
            "server": config.endpoint,
        },
        "podAnnotations": restart_marks(rebuilds, own) | {"moorage/endpoint": config.endpoint},
    }
    theirs: Json = {key: config.values[key] for key in ("agent", "global") if key in config.values}
    return _layered(theirs, _images(config, ["agent"]), {"installMode": "agent", "agent": agent})


def volume_claim(config: ControlPlaneConfig) -> Json:
    return {"size": config.storage.size, "storageClass": config.storage.class_name or ""}


def restart_marks(rebuilds: int, *pairs: certs.KeyPair) -> dict[str, str]:
    """The chart restarts nothing when a Secret changes, and watches do not survive a lost etcd."""
    return {
        "moorage/certificates": fingerprint([pair.certificate for pair in pairs], 12),
        REBUILDS: str(rebuilds),
    }


def _images(config: ControlPlaneConfig, programs: list[str]) -> Json:
    # `karmadaImageVersion` only marks the install; as a YAML anchor it changes no image.
    mirror = {"global": {"imageRegistry": config.image_registry}} if config.image_registry else {}
    tags = {name: {"image": {"tag": config.version}} for name in programs}
    return {"karmadaImageVersion": config.version, **tags, **mirror}


def _service(config: ControlPlaneConfig) -> Json:
    service = config.service
    values: Json = {"serviceType": service.type}
    if service.type == "NodePort":
        values["nodePort"] = service.node_port or config.endpoint_port
    annotations = _load_balancer(config) if service.type == "LoadBalancer" else {}
    if annotations := annotations | service.annotations:
        values["serviceAnnotations"] = annotations
    return values


def _load_balancer(config: ControlPlaneConfig) -> dict[str, str]:
    """Ask AKS for the address that the endpoint names. Other clouds ignore these."""
    host = config.endpoint_host
    annotations = {f"{_AZURE}load-balancer-internal": "true"} if config.service.internal else {}
    try:
        annotations[f"{_AZURE}load-balancer-ipv{ipaddress.ip_address(host).version}"] = host
    except ValueError:
        if host.endswith(".cloudapp.azure.com") and not config.service.internal:
            annotations[f"{_AZURE}dns-label-name"] = host.partition(".")[0]
    return annotations


def _layered(*layers: Json) -> Json:
    """Merge as Helm does: maps by key, and each list as a whole."""
    return reduce(partial(merge, lists_by_name=False), layers, {})
