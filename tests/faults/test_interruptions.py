"""Each fault in each phase. The next run finishes the job, no pod restarts, and nothing is lost.

A fault strikes while the test holds a request on a line. One fleet goes through the phases for
each fault. A cell that does not follow a passed one gets a new fleet, so each can run alone.
"""

import json
import re
import threading

import pytest

from sandbox.processes import end_session
from tests.support.line import Line
from tests.support.objects import container_patch, deployment, service
from tests.support.projects import Project, hosted, reached
from tests.support.watching import Place

MEMBERS = ("west", "east")
LONGEST_OUTAGE_SECONDS = 90


class Scene:
    def __init__(self, box, folder):
        self.box, self.fault, self.next_cell = box, None, None
        self.place = Place(box, MEMBERS, folder.name)
        self.project = Project(box, folder / "fleet", reached(west=None, east=None))
        self.lines = {
            "member": Line(box.cluster("west").port),
            "host": Line(box.cluster("host").port),
            "control-plane": Line(box.karmada_port),
        }
        self.project.clusters["west"] = self.lines["member"].access(box.cluster("west"), folder)
        self.host = self.lines["host"].access(box.cluster("host"), folder)
        for name in ("web", "api"):
            bodies = (
                deployment(name, self.place.namespace, image="slow-start:1"),
                service(name, self.place.namespace),
            )
            east = container_patch(name, image="slow-start:east")
            self.place.start(*bodies)
            box.cluster("east").patch(bodies[0], east)
            self.project.declare(
                name, *bodies, weights={"west": 1, "east": 1}, overrides={"east": {"patch": east}}
            )
            bodies[0]["spec"]["replicas"] = 4
        self.place.settle()
        self.identity = self.place.identity()

    def pending(self, operation, name):
        """A test for an operation under way. The engine stores that before it sends anything."""

        def is_pending():
            latest = json.loads(self.project.state or "{}").get("checkpoint", {}).get("latest", {})
            return any(
                each["type"] == operation and re.search(name, each["resource"]["urn"])
                for each in latest.get("pending_operations", ())
            )

        return is_pending

    def interrupt(self, command, due, held, cut="member"):
        """Strike at the first request on the line `held` once `due()`, before it goes on."""
        if self.fault is None:
            return
        struck, sessions, outlasted, lock = [], [], threading.Event(), threading.Lock()

        def repair():
            match self.fault:
                case "kill":
                    self.project.command("pulumi", "cancel", "--yes", "--stack=dev")
                case "member":
                    self.lines[cut].mend()
                case "control-plane":
                    self.box.resume_karmada()

        # A provider that loses its server between a write and its watch waits for it to return.
        outage = threading.Timer(LONGEST_OUTAGE_SECONDS, lambda: (outlasted.set(), repair()))

        def strike():
            with lock:
                if struck or not (sessions and due()):
                    return
                struck.append(True)
                outage.start()
                match self.fault:
                    case "kill":
                        end_session(sessions[0])
                        self.lines[held].cut()
                        self.lines[held].mend()
                    case "member":
                        self.lines[cut].cut()
                    case "control-plane":
                        self.box.stop_karmada()

        self.project.config["waitSeconds"], self.lines[held].before_sending = 5, strike
        result = self.project.run(
            command, on_line=lambda _, session: sessions.append(session), args=["--parallel=2"]
        )
        self.lines[held].before_sending = lambda: None
        # After an outage, a real agent can take over a minute to watch again.
        self.project.config["waitSeconds"] = 180
        assert struck, result.text
        outage.cancel()
        outage.join()
        if not outlasted.is_set():
            repair()
            assert result.code, result.text
        # Pulumi's SDK prints its own when the engine stops under it: see docs/recovery.md.
        by_the_sdk = "Resource monitor has terminated" in result.text
        assert "Traceback" not in result.text or by_the_sdk, result.text
        assert not re.search(r'File ".*/moorage/', result.text), result.text

    def finish(self):
        self.project.up()
        assert self.place.identity() == self.identity

    def sweep(self):
        """Remove Karmada by hand, so that the next fleet can install its own."""
        for cluster in map(self.box.cluster, ("host", *MEMBERS)):
            names = cluster.kubectl("get", "namespace,clusterrole,clusterrolebinding", "-oname")
            if left := [name for name in names.split() if "karmada" in name]:
                cluster.kubectl("delete", *left)

    def close(self):
        self.box.resume_karmada()
        for line in self.lines.values():
            line.mend()
        self.project.config["waitSeconds"] = 90
        if self.project.run("destroy").code:
            self.sweep()
        self.place.remove()
        for line in self.lines.values():
            line.close()


def importing(scene):
    scene.interrupt("up", scene.pending("importing", "cluster/west/"), "member")
    scene.finish()


def installing(scene):
    scene.project.clusters["host"] = scene.host
    scene.project.config["controlPlane"] = hosted(
        scene.box,
        timeoutSeconds=12,
        endpoint=f"https://{scene.box.address}:{scene.lines['control-plane'].port}",
        service={"type": "NodePort", "nodePort": scene.box.karmada_port},
    )
    scene.interrupt("up", scene.pending("creating", "karmada/release"), "host", cut="host")
    scene.project.config["controlPlane"]["timeoutSeconds"] = 120
    scene.finish()


def joining(scene):
    scene.project.clusters["west"]["join"], scene.project.clusters["east"]["join"] = "push", "pull"
    scene.project.config["controlPlane"]["timeoutSeconds"] = 10
    scene.interrupt("up", scene.pending("creating", "karmada/member/west"), "member")
    scene.project.config["controlPlane"]["timeoutSeconds"] = 120
    scene.finish()


def taking_over(scene):
    scene.project.set_mode("federated")
    scene.interrupt("up", scene.pending("creating", "federation/Service/"), "control-plane")
    scene.finish()
    assert len(scene.place.marked()) == 8


def draining(scene):
    place, kept = scene.place, scene.place.uids("web", "east")
    scene.project.workloads["web"]["placement"] = {"weights": {"east": 1}}
    with place.watch() as history:
        scene.interrupt("up", lambda: place.counts("web")["east"] > 2, "control-plane")
        scene.project.up()
    assert (place.counts("web"), history.fewest_ready("web")) == ({"east": 4}, 4)
    assert (place.uids("web") > kept, len(history.started("web")), history.started("api")) == (
        True,
        2,
        set(),
    )
    scene.identity = place.identity()
    assert not scene.project.succeed("preview").steps


def destroying(scene):
    # A destroy takes its bound on waits from the state.
    scene.project.config["waitSeconds"] = 8
    scene.project.up()
    scene.interrupt("destroy", scene.pending("deleting", "federation/Deployment/"), "control-plane")
    # The agent may need several times that bound.
    for _ in range(16 if scene.fault == "control-plane" else 1):
        result = scene.project.run("destroy")
        if "Waited 8 s for Karmada to let go" not in result.text:
            break
    assert result.code == 0, result.text
    assert (scene.place.identity(), scene.place.marked()) == (scene.identity, [])


PHASES = [importing, installing, joining, taking_over, draining, destroying]
# There is no control plane yet to fail during the import.
CELLS = [
    pytest.param(fault, phase, marks=[] if fault == "kill" else [pytest.mark.long])
    for fault in ("kill", "member", "control-plane")
    for phase in PHASES[fault == "control-plane" :]
]


@pytest.fixture(scope="module")
def scenes(shared_karmada):
    shared_karmada.uninstall()
    yield (running := [])
    for scene in running:
        scene.close()


@pytest.mark.parametrize(("fault", "phase"), CELLS)
def test_the_next_run_finishes_the_job(box, scenes, tmp_path_factory, fault, phase):
    number = PHASES.index(phase)
    if scenes and scenes[0].next_cell != (fault, number):
        scenes.pop().close()
    if not scenes:
        scenes.append(Scene(box, tmp_path_factory.mktemp("fault")))
        for earlier in PHASES[:number]:
            earlier(scenes[0])
    scenes[0].fault, scenes[0].next_cell = fault, None
    phase(scenes[0])
    scenes[0].next_cell = (fault, number + 1)
