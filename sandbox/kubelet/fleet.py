"""The sandbox whose host has a real kubelet. Members are as ever, and run the real agent."""

import contextlib
import os
import shutil
from pathlib import Path
from typing import Self

from sandbox.api import decode, dig, new
from sandbox.certificates import Pair
from sandbox.cloud import start_cloud
from sandbox.cluster import Cluster, Site
from sandbox.fleet import Sandbox
from sandbox.karmada.real import run_agent
from sandbox.karmada.releases import AgentRunner
from sandbox.kubelet.images import KarmadaRelease
from sandbox.kubelet.network import NODE_ADDRESS, own_network
from sandbox.kubelet.node import cgroups_cleared, check_tools, start_node
from sandbox.nodes import start_without_nodes
from sandbox.processes import SandboxError, Server, wait_for
from sandbox.programs import NODE, ensure_programs

VERSION = "v1.18.2"
OLD_VERSION = "v1.17.5"
_NAMESPACE = "karmada-system"


def is_asked_for() -> bool:
    return os.geteuid() == 0 and all(map(os.environ.get, ("KARMADA_BIN", "KARMADA_CHART")))


class KubeletSandbox(Sandbox):
    """Inside `with`, the calling thread is in its network namespace, and reaches nothing else."""

    address = NODE_ADDRESS

    def __init__(self, folder: Path) -> None:
        check_tools()
        super().__init__(folder)
        self._programs |= ensure_programs(*NODE.programs)
        self.karmada_port = 32443
        self.releases = {
            version: self._release(version, prefix)
            for version, prefix in ((VERSION, "KARMADA"), (OLD_VERSION, "KARMADA_OLD"))
            if os.environ.get(f"{prefix}_BIN") and os.environ.get(f"{prefix}_CHART")
        }
        """By the version that a stack has to name."""
        self.chart = self.releases[VERSION].chart
        self._outside = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._outside.enter_context(cgroups_cleared())
        self._outside.enter_context(own_network())
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        with self._outside:
            super().__exit__()
        shutil.rmtree(self.folder / "disks", ignore_errors=True)

    @property
    def karmada(self) -> Cluster:
        """The control plane on its node port, with the chart's own certificate. It has no log."""
        host = self.cluster("host")
        if not (secret := host.get("v1", "secrets", "karmada-cert", _NAMESPACE)):
            raise SandboxError("No control plane runs: the host has no release of the chart.")
        files = {name: decode(text) for name, text in secret["data"].items()}
        admin = Pair(files["karmada.crt"], files["karmada.key"])
        return Cluster(host.site, "karmada", self.karmada_port, files["server-ca.crt"], admin)

    def lose_karmada_data(self) -> None:
        host = self.cluster("host")
        pod = new("v1", "Pod", "etcd-0", _NAMESPACE)
        old = dig(host.read(pod), "metadata", "uid")
        host.delete(new("v1", "PersistentVolumeClaim", "etcd-data-etcd-0", _NAMESPACE))
        host.delete(pod)

        def runs_again() -> bool:
            live = host.read(pod)
            ready = any(each["ready"] for each in dig(live, "status", "containerStatuses") or [])
            return ready and dig(live, "metadata", "uid") != old

        wait_for("etcd to start on a new volume", runs_again)

    def _release(self, version: str, prefix: str) -> KarmadaRelease:
        source, chart = Path(os.environ[f"{prefix}_CHART"]), self.folder / "charts" / version
        if not (source / "Chart.yaml").is_file():
            raise SandboxError(f"{prefix}_CHART is {source}, which holds no Chart.yaml.")
        shutil.copytree(source, chart, dirs_exist_ok=True)
        if not any(chart.glob("charts/common*")):
            shutil.copytree(Path(__file__).with_name("common"), chart / "charts" / "common")
        return KarmadaRelease(version, Path(os.environ[f"{prefix}_BIN"]).resolve(), chart)

    def _start_cluster(self, site: Site, name: str, number: int) -> Cluster:
        if name != "host":
            return super()._start_cluster(site, name, number)
        host = start_without_nodes(site, name, number)
        start_node(host, list(self.releases.values()))
        start_cloud(host.machinery, self._stopped, self.folder / "disks")
        return host

    def _watch_releases(self) -> None:
        for name, cluster in self._clusters.items():
            if name != "host":
                AgentRunner(cluster, self._start_agent, self._stopped)

    def _start_agent(self, member: Cluster, kubeconfig: Path, flags: list[str], tag: str) -> Server:
        if tag not in self.releases:
            raise SandboxError(f"There is no image of the agent with the tag {tag}.")
        return run_agent(self.releases[tag].programs / "karmada-agent", member, kubeconfig, flags)
