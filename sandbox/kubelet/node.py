"""A real node for one cluster: containerd, the kubelet, kube-proxy and CoreDNS."""

import contextlib
import json
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sandbox.api import Object, dig
from sandbox.cluster import Cluster
from sandbox.kubelet import images
from sandbox.kubelet.network import BRIDGE, NODE_ADDRESS, SUBNET
from sandbox.processes import SandboxError, free_port, wait_for

_NAME = "node"
_PACKAGES = "containerd runc containernetworking-plugins iptables conntrack busybox-static iproute2"
_TOOLS = ("containerd", "ctr", "runc", "iptables", "conntrack", "busybox", "ip", "unshare", "curl")
_CNI_FOLDERS = (Path("/usr/lib/cni"), Path("/opt/cni/bin"))
_IN_IMAGES = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
_CGROUPS = Path("/sys/fs/cgroup")

_CONTAINERD = """
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = "{plugins}", conf_dir = "{networks}" }}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "{spec}"
"""
_COREFILE = """
.:53 {{
    bind {address}
    kubernetes cluster.local {{
        kubeconfig {kubeconfig} {context}
    }}
}}
"""


def check_tools() -> None:
    missing = [tool for tool in _TOOLS if not shutil.which(tool)]
    if missing := missing + ["the CNI plugins"] * (_cni_plugins() is None):
        raise SandboxError(f"A real node needs {', '.join(missing)}. On Debian: {_PACKAGES}.")


def start_node(cluster: Cluster, releases: Sequence[images.KarmadaRelease]) -> None:
    """Return once a pod could run."""
    site, env = cluster.site, {"PATH": os.environ["PATH"]}
    programs = {name: site.programs[name] for name in _IN_IMAGES}
    images.write_images(cluster.folder / "images", releases, programs)
    linked = [*programs.values(), *(p for r in releases for p in r.programs.glob("karmada-*"))]
    _configure_containerd(cluster, {path.resolve().parent for path in linked})
    identity = [f"--kubeconfig={cluster.machinery_kubeconfig}", f"--hostname-override={_NAME}"]
    node = site.supervisor.start(
        f"{cluster.name}-kubelet",
        [
            *("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"),
            *("sh", Path(__file__).with_name("node.sh"), cluster.folder),
            site.programs["kubelet"],
            *identity,
            f"--node-ip={NODE_ADDRESS}",
            f"--config={cluster.save('kubelet.json', json.dumps(_kubelet(site.folder / 'logs')))}",
        ],
        env,
    )
    # Zero leaves the machine's own limits for connection tracking as they are.
    untouched = ("max-per-core", "tcp-timeout-established", "tcp-timeout-close-wait")
    flags = [*identity, "--masquerade-all", *(f"--conntrack-{name}=0" for name in untouched)]
    proxy = site.start(cluster.name, "kube-proxy", *flags, env=env)
    corefile = _COREFILE.format(
        address=NODE_ADDRESS, kubeconfig=cluster.machinery_kubeconfig, context=cluster.name
    )
    dns = site.start(cluster.name, "coredns", f"-conf={cluster.save('Corefile', corefile)}")

    def is_ready() -> bool:
        conditions = dig(cluster.get("v1", "nodes", _NAME), "status", "conditions") or []
        return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)

    node.wait_until(is_ready)
    proxy.check()
    dns.check()


@contextlib.contextmanager
def cgroups_cleared() -> Iterator[None]:
    """Containers that are killed leave their cgroups. Only an empty one can be removed."""

    def found() -> set[Path]:
        patterns = ("k8s.io", "*/k8s.io", "k8s.io/*/", "*/k8s.io/*/")
        return {path for pattern in patterns for path in _CGROUPS.glob(pattern)}

    def cleared() -> bool:
        for path in sorted(found() - before, reverse=True):
            with contextlib.suppress(OSError):
                path.rmdir()
        return found() <= before

    before = found()
    try:
        yield
    finally:
        with contextlib.suppress(SandboxError):
            wait_for("the containers to end", cleared, 10)


def _cni_plugins() -> Path | None:
    return next((folder for folder in _CNI_FOLDERS if (folder / "bridge").exists()), None)


def _configure_containerd(cluster: Cluster, program_folders: Iterable[Path]) -> None:
    spec = json.loads(subprocess.check_output(["ctr", "oci", "spec"]))
    del spec["process"]["rlimits"], spec["linux"]["cgroupsPath"]
    spec["mounts"] += [
        {"type": "bind", "source": folder, "destination": folder, "options": ["rbind", "ro"]}
        for folder in map(str, sorted({*images.SYSTEM_FOLDERS, *program_folders}))
    ]
    bridge = {
        "type": "bridge",
        "bridge": BRIDGE,
        "isGateway": True,
        "hairpinMode": True,
        "ipam": {"type": "host-local", "subnet": SUBNET, "routes": [{"dst": "0.0.0.0/0"}]},
    }
    (networks := cluster.folder / "cni").mkdir()
    network = {"cniVersion": "0.4.0", "name": BRIDGE, "plugins": [bridge]}
    (networks / "pods.conflist").write_text(json.dumps(network))
    settings = _CONTAINERD.format(
        pause=images.PAUSE,
        plugins=_cni_plugins(),
        networks=networks,
        spec=cluster.save("container.json", json.dumps(spec)),
    )
    cluster.save("containerd.toml", settings)


def _kubelet(logs: Path) -> Object:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "port": free_port(),
        "clusterDNS": [NODE_ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "podLogsDir": str(logs / "pods"),
        "volumePluginDir": "/run/volume-plugins",
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "localStorageCapacityIsolation": False,
        # Nothing can be pulled again, and a busy machine is no reason to evict.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "0%"},
    }
