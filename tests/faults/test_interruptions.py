"""Each fault in each phase. The next run finishes the job, no pod restarts, and nothing is lost.

One fleet goes through the phases for each fault, so its cells run in order.
"""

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
    def __init__(self, box, fault, folder):
        self.box, self.fault = box, fault
        self.place = Place(box, MEMBERS, f"fault-{fault}")
        self.project = Project(box, folder / "fleet", reached(west=None, east=None))
        self.lines = {
            "member": Line(box.cluster("west").port),
            "host": Line(box.cluster("host").port),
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

    def interrupt(self, command, at, line="member"):
        """The fault strikes when Pulumi prints a line that matches `at`."""
        struck, outlasted = [], threading.Event()

        def repair():
            match self.fault:
                case "kill":
                    self.project.command("pulumi", "cancel", "--yes", "--stack=dev")
                case "member":
                    self.lines[line].mend()
                case "control-plane":
                    self.box.resume_karmada()

        # A provider that loses its server between a write and its watch waits for it to return.
        outage = threading.Timer(LONGEST_OUTAGE_SECONDS, lambda: (outlasted.set(), repair()))

        def strike(text, session):
            if struck or not re.search(at, text):
                return
            struck.append(text)
            outage.start()
            match self.fault:
                case "kill":
                    end_session(session)
                case "member":
                    self.lines[line].cut()
                case "control-plane":
                    self.box.stop_karmada()

        self.project.config["waitSeconds"] = 5
        result = self.project.run(command, on_line=strike, args=["--parallel=2"])
        # After an outage, a real agent can take over a minute to watch again.
        self.project.config["waitSeconds"] = 180
        assert struck, result.text
        outage.cancel()
        outage.join()
        if not outlasted.is_set():
            repair()
            assert result.code, result.text
        assert "Traceback" not in result.text, result.text

    def finish(self):
        self.project.up()
        assert self.place.identity() == self.identity

    def close(self):
        self.project.run("destroy")
        self.place.remove()
        for line in self.lines.values():
            line.close()


def importing(scene):
    scene.interrupt("up", r"cluster/.* importing")
    scene.finish()


def installing(scene):
    scene.project.clusters["host"] = scene.host
    scene.project.config["controlPlane"] = hosted(scene.box, timeoutSeconds=12)
    scene.interrupt("up", r"karmada/release creating", "host")
    scene.project.config["controlPlane"]["timeoutSeconds"] = 120
    scene.finish()


def joining(scene):
    scene.project.clusters["west"]["join"], scene.project.clusters["east"]["join"] = "push", "pull"
    scene.project.config["controlPlane"]["timeoutSeconds"] = 10
    scene.interrupt("up", r"karmada/member/west creating")
    scene.project.config["controlPlane"]["timeoutSeconds"] = 120
    scene.finish()


def taking_over(scene):
    scene.project.set_mode("federated")
    scene.interrupt("up", r"federation/Service/.* creating")
    scene.finish()
    assert len(scene.place.marked()) == 8


def draining(scene):
    place, kept = scene.place, scene.place.uids("web", "east")
    scene.project.workloads["web"]["placement"] = {"weights": {"east": 1}}
    with place.watch() as history:
        scene.interrupt("up", r"federation/Deployment/.*/web updated")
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
    scene.interrupt("destroy", r"federation/Deployment/.* deleting")
    # The agent may need several times that bound.
    for _ in range(16 if scene.fault == "control-plane" else 1):
        result = scene.project.run("destroy")
        if "Waited 8 s for Karmada to let go" not in result.text:
            break
    assert result.code == 0, result.text
    assert (scene.place.identity(), scene.place.marked()) == (scene.identity, [])


@pytest.fixture(scope="module", params=["kill", "member", "control-plane"])
def scene(request, box, shared_karmada, tmp_path_factory):
    shared_karmada.uninstall()
    own = Scene(box, request.param, tmp_path_factory.mktemp("faults"))
    yield own
    own.close()


@pytest.mark.parametrize(
    "phase", [importing, installing, joining, taking_over, draining, destroying]
)
def test_the_next_run_finishes_the_job(scene, phase):
    if (scene.fault, phase) == ("control-plane", importing):
        pytest.skip("there is no control plane yet")
    phase(scene)
