"""A takeover against `karmadactl promote`, and a preview against a bare Pulumi program."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import fleets
from benchmarks.measuring import Cost, Row, median, of_command, of_pulumi
from sandbox.api import new
from sandbox.fleet import Sandbox

COUNT = 100
_MANAGED = ("metadata", "labels", "karmada.io/managed")
_BARE = """
import json, pathlib, pulumi, pulumi_kubernetes as k8s

provider = k8s.Provider("karmada", kubeconfig=pathlib.Path("kubeconfig").read_text())
options = pulumi.ResourceOptions(provider=provider)
for each in json.loads(pathlib.Path("objects.json").read_text()):
    name, parts = each["metadata"]["name"], {"metadata": each["metadata"], "spec": each.get("spec")}
    if each["kind"] == "Deployment":
        k8s.apps.v1.Deployment(name, opts=options, **parts)
    elif each["kind"] != "Namespace":
        kind = each["apiVersion"], each["kind"]
        k8s.apiextensions.CustomResource(name, *kind, opts=options, **parts)
"""


def measure(box: Sandbox, folder: Path) -> Iterator[Row]:
    west = box.cluster("west")
    clusters = {
        "host": {"kubeconfig": {"context": "host"}},
        "west": {"kubeconfig": {"context": "west"}, "join": "push"},
    }
    endpoint = f"https://127.0.0.1:{box.karmada_port}"
    settings = {
        "host": "host",
        "version": "v1.18.1",
        "endpoint": endpoint,
        "service": {"type": "NodePort"},
        "chart": str(box.chart),
    }
    plane = fleets.project(box, folder / "plane", clusters=clusters, controlPlane=settings)
    of_pulumi(box, "up", plane, changes=True)
    # Like both peers, the measured stack finds Karmada installed and the member joined.
    existing = {"kubeconfig": {"path": str(box.karmada.kubeconfig)}}
    member = {"west": clusters["west"]}
    ours = fleets.project(box, folder / "takeover", clusters=member, controlPlane=existing)
    of_pulumi(box, "up", ours, changes=True)
    theirs = _promote_each(box, folder)

    fleets.start(west, "ours", COUNT)
    box.run(["moorage", "discover", "--context=west", "--namespace=ours"], ours)
    workloads = ours / "stacks/dev/workloads.yaml"
    workloads.write_text(workloads.read_text().replace("mode: managed", "mode: federated"))
    cost = of_pulumi(box, "up", ours, changes=True)
    fleets.await_all(west, "ours", COUNT, *_MANAGED)
    yield Row(
        f"take over {COUNT} Deployments", cost, "`karmadactl promote` loop", theirs, "ratio 1.0"
    )

    bare = fleets.project(box, folder / "bare", _BARE)
    rendered = box.run(["moorage", "render", "--control-plane", "--format=json"], ours)
    (bare / "objects.json").write_text(rendered.replace('"ours"', '"bare"'))
    (bare / "kubeconfig").write_text(box.karmada.kubeconfig.read_text())
    box.karmada.ensure(new("v1", "Namespace", "bare"))
    of_pulumi(box, "up", bare, changes=True)
    fleets.await_all(west, "bare", COUNT, "status", "availableReplicas")
    runs = [
        [of_pulumi(box, "preview", each, changes=False) for each in (ours, bare)] for _ in range(3)
    ]
    own, peer = (median([pair[side] for pair in runs]) for side in (0, 1))
    yield Row(
        "preview of those, with no change", own, "bare program, same objects", peer, "ratio 1.0"
    )


def _promote_each(box: Sandbox, folder: Path) -> Cost | None:
    """None without karmadactl in KARMADA_BIN."""
    program, west = Path(os.environ.get("KARMADA_BIN", "/"), "karmadactl"), box.cluster("west")
    if not program.exists():
        return None
    fleets.start(west, "theirs", COUNT)
    box.karmada.ensure(new("v1", "Namespace", "theirs"))
    flags = (
        f"-n theirs -C west --kubeconfig={box.karmada.kubeconfig} "
        f"--cluster-kubeconfig={west.kubeconfig}"
    )
    loop = (
        f"for n in $(seq 0 {COUNT - 1}); do {program} promote deployment app-$n {flags} || exit; "
        "done"
    )
    cost = of_command(["sh", "-c", loop], folder, box.env)
    ended = time.monotonic()
    fleets.await_all(west, "theirs", COUNT, *_MANAGED)
    cost.seconds += time.monotonic() - ended
    return cost
