"""A Pull member's agent. It has only its own certificate, and exits on any refusal."""

import datetime
import time

from sandbox.api import Api, ApiError, Object, dig, new
from sandbox.karmada.standin.clusters import LEASES, PROBE_SECONDS, report_health
from sandbox.karmada.standin.crds import CLUSTERS
from sandbox.karmada.standin.executor import Executor
from sandbox.processes import SandboxError, wait_for

_NAMESPACE = "karmada-cluster"
_RBAC = "rbac.authorization.k8s.io"


def _token(member: Api, account: str) -> Object:
    member.ensure(new("v1", "Namespace", _NAMESPACE))
    member.ensure(new("v1", "ServiceAccount", account, _NAMESPACE))
    metadata = {"annotations": {"kubernetes.io/service-account.name": account}}
    kind = "kubernetes.io/service-account-token"
    secret = member.ensure(new("v1", "Secret", account, _NAMESPACE, metadata=metadata, type=kind))
    data: Object = wait_for(f"the token of {account}", lambda: dig(member.read(secret), "data"))
    return data


def _credentials(member: Api, name: str) -> dict[str, Object]:
    """As Karmada's agent does by default: make an administrator's token, to hand over."""
    account = f"karmada-{name}"
    admin, impersonator = _token(member, account), _token(member, "karmada-impersonator")
    binding = new(
        f"{_RBAC}/v1",
        "ClusterRoleBinding",
        f"karmada-controller-manager:{account}",
        roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
        subjects=[{"kind": "ServiceAccount", "name": account, "namespace": _NAMESPACE}],
    )
    member.ensure(binding)
    data = {"caBundle": admin["ca.crt"], "token": admin["token"]}
    limited = {"token": impersonator["token"]}
    return {
        "secretRef": new("v1", "Secret", name, _NAMESPACE, data=data),
        "impersonatorSecretRef": new(
            "v1", "Secret", f"{name}-impersonator", _NAMESPACE, data=limited
        ),
    }


def _register(plane: Api, member: Api, name: str, endpoint: str, report_secrets: bool) -> None:
    identity = dig(member.get("v1", "namespaces", "kube-system"), "metadata", "uid")
    for other in plane.list(CLUSTERS, "clusters"):
        if (other["spec"].get("id") == identity) != (other["metadata"]["name"] == name):
            raise SandboxError(f"{name} clashes with the member {other['metadata']['name']}")
    secrets = _credentials(member, name) if report_secrets else {}
    spec = {"syncMode": "Pull", "id": identity} | ({"apiEndpoint": endpoint} if endpoint else {})
    spec |= {field: secret["metadata"] for field, secret in secrets.items()}
    cluster = plane.ensure(new(CLUSTERS, "Cluster", name, spec=spec))
    wanted = {key: value for key, value in cluster["spec"].items() if key != "apiEndpoint"} | spec
    if wanted != cluster["spec"]:
        plane.replace({**cluster, "spec": wanted})
    owner = {"apiVersion": CLUSTERS, "kind": "Cluster", "name": name}
    owners = [{**owner, "uid": cluster["metadata"]["uid"], "controller": True}]
    for secret in secrets.values():
        plane.patch(plane.ensure(secret), {"metadata": {"ownerReferences": owners}})


def _heartbeat(plane: Api, member: Api, name: str) -> None:
    lease = plane.ensure(new(*LEASES, name, _NAMESPACE))
    renewed = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    plane.replace({**lease, "spec": {"renewTime": renewed}})
    if cluster := plane.get(CLUSTERS, "clusters", name):
        report_health(plane, cluster, member)


def run_forever(plane: Api, member: Api, name: str, endpoint: str, report_secrets: bool) -> None:
    _register(plane, member, name, endpoint, report_secrets)
    Executor(plane, member, name)
    while True:
        try:
            _heartbeat(plane, member, name)
            time.sleep(PROBE_SECONDS)
        except ApiError as error:
            print(f"heartbeat: {error}", flush=True)
            time.sleep(0.5)
