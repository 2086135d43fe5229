"""The two ways to run Karmada's controllers: its own programs, or the stand-in."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from sandbox.cluster import Cluster
from sandbox.karmada.real import RealPrograms
from sandbox.karmada.registration import install_crds, register_webhooks
from sandbox.karmada.standin.crds import definitions
from sandbox.processes import Server, free_port, is_free


class Level(Protocol):
    stand_ins: tuple[str, ...]

    def start_controllers(self, plane: Cluster, data: str, flags: list[str]) -> Iterator[Server]:
        """Make a bare API server into Karmada. Yields each server as soon as it is started."""

    def start_agent(self, member: Cluster, kubeconfig: Path, flags: list[str], tag: str) -> Server:
        """`kubeconfig` is the agent's way into its member; `tag` is its image's."""


class StandIn:
    stand_ins: tuple[str, ...] = (
        "Karmada's controllers: a Python stand-in, on a real API server (or set KARMADA_BIN)",
    )

    def start_controllers(self, plane: Cluster, data: str, flags: list[str]) -> Iterator[Server]:
        install_crds(plane.machinery, definitions())
        port = free_port()
        own = [
            f"--kubeconfig={plane.machinery_kubeconfig}",
            f"--cert-dir={plane.folder}",
            f"--secure-port={port}",
        ]
        yield (server := self._start(plane, "controllers", own, {}))
        server.wait_until(lambda: not is_free(port))
        policies = ["propagationpolicy", "clusterpropagationpolicy"]
        register_webhooks(plane.machinery, port, [*policies, "overridepolicy"], policies)

    def start_agent(self, member: Cluster, kubeconfig: Path, flags: list[str], tag: str) -> Server:
        return self._start(member, "agent", flags, {"KUBECONFIG": str(kubeconfig)})

    def _start(self, cluster: Cluster, part: str, flags: list[str], env: dict[str, str]) -> Server:
        return cluster.site.supervisor.start(
            f"{cluster.name}-stand-in-{part}",
            [sys.executable, "-m", "sandbox.karmada.standin", part, *flags],
            {"PYTHONPATH": str(Path(__file__).parents[2]), **env},
        )


def choose_level() -> Level:
    folder = os.environ.get("KARMADA_BIN")
    return RealPrograms(Path(folder).resolve()) if folder else StandIn()
