"""Start the control plane that a Helm release describes."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from sandbox.api import Access, Api, ApiError, new
from sandbox.certificates import Pair
from sandbox.cluster import Cluster
from sandbox.karmada.levels import Level
from sandbox.processes import SandboxError, Server, is_free

_CONTROLLERS = ["namespace", "garbagecollector", "serviceaccount-token", "clusterrole-aggregation"]


@dataclass(frozen=True)
class Installation:
    """What the release put into the host. Any difference restarts the control plane."""

    uid: str
    """New with each install, so that no data survives an uninstall."""
    release: str
    namespace: str
    system_namespace: str
    version: str
    node_port: int | None
    files: dict[str, str] = field(repr=False)
    pod_annotations: dict[str, str]
    controller_flags: list[str]
    """`controllerManager.extraCommandArgs`."""

    @property
    def leaf(self) -> Pair:
        return Pair(self.files["karmada.crt"], self.files["karmada.key"])

    @property
    def host_names(self) -> list[str]:
        """The names under which the real chart's parts reach each other."""
        return [
            f"{self.release}-apiserver.{self.namespace}.svc.cluster.local",
            f"etcd-client.{self.namespace}.svc.cluster.local",
            f"{self.release}-webhook.{self.namespace}.svc",
            f"{self.release}-aggregated-apiserver.{self.system_namespace}.svc",
        ]


def start_control_plane(
    plane: Cluster, wanted: Installation, data: str, level: Level | None
) -> Iterator[Server]:
    """Yields each server as soon as it is started, so that the caller can always stop it.

    Without a level it is a bare API server, as before the chart's Job has loaded anything.
    """
    if not is_free(plane.port):
        raise SandboxError(f"Port {plane.port} is in use on this machine.")
    yield (server := plane.serve(wanted.leaf, data, _flags(plane, wanted)))
    api = plane.machinery
    server.wait_until(lambda: _is_ready(api))
    _check_certificate(plane, wanted)
    if level is None:
        return
    for namespace in (wanted.system_namespace, "karmada-cluster"):
        api.ensure(new("v1", "Namespace", namespace))
    yield from level.start_controllers(plane, data, wanted.controller_flags)
    # Started last, the garbage collector knows Karmada's kinds at once and not after 30 s.
    yield plane.run_controllers(_CONTROLLERS)
    version = {"karmadaVersion": wanted.version}
    api.apply(new("v1", "ConfigMap", "karmada-version", wanted.system_namespace, data=version))


def _flags(plane: Cluster, wanted: Installation) -> list[str]:
    saved = {name: plane.save(name, text) for name, text in wanted.files.items()}
    return [
        "--service-cluster-ip-range=10.96.0.0/12",
        "--disable-admission-plugins=StorageObjectInUseProtection,ServiceAccount",
        f"--proxy-client-cert-file={saved['front-proxy-client.crt']}",
        f"--proxy-client-key-file={saved['front-proxy-client.key']}",
        f"--requestheader-client-ca-file={saved['front-proxy-ca.crt']}",
        "--requestheader-allowed-names=front-proxy-client",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
    ]


def _is_ready(api: Api) -> bool:
    try:
        api.request("GET", "/readyz")
    except ApiError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise SandboxError(f"The release's certificate is not valid: {error}") from None
        return False
    return True


def _check_certificate(plane: Cluster, wanted: Installation) -> None:
    """Use the certificate as the real chart's pods would: for each name, and as administrator."""
    leaf = wanted.leaf
    admin = Access(plane.access.server, plane.access.ca, "", leaf.certificate, leaf.key)
    for name in wanted.host_names:
        try:
            Api(replace(admin, server_name=name)).list("v1", "secrets", "default")
        except ApiError as error:
            raise SandboxError(f"The release's certificate fails for {name}: {error}") from None
