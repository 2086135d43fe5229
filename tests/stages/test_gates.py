"""The gates, against what scripted clusters hold."""

import pytest

from moorage.kube.objects import Ref
from moorage.live.stages.gates import Gates
from moorage.plan.aks.node_effects import AksChange
from moorage.plan.stages.planner import plan_stages
from sandbox.api import new
from tests.plan.world import World
from tests.support.codes import raises
from tests.support.objects import deployment, job


class Scripted:
    """A client that reads a dict of objects, and gives each new Job one condition."""

    def __init__(self, objects, outcome):
        self.objects, self.outcome, self.read = objects, outcome, objects.get

    def serves(self, *_):
        return True

    namespaced = serves

    def list(self, _, kind, *__, **___):
        return [body for ref, body in self.objects.items() if ref.kind == kind]

    def create(self, body):
        conditions = [{"type": self.outcome, "status": "True"}]
        self.objects[Ref.of(body)] = body | {"status": {"conditions": conditions}}


def pod(restarts=0, ready_since="12:00"):
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    status = {
        "containerStatuses": [{"restartCount": restarts}],
        "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": ready_since}],
    }
    meta = {"uid": "1", "ownerReferences": [owner]}
    return new("v1", "Pod", "web-1", "shop", metadata=meta, status=status)


@pytest.fixture
def world():
    world = World()
    world.declare(deployment("web"), on="edge west", rollout={"verify": job("smoke")})
    world.up()
    canary = {"name": "canary", "clusters": ["edge"], "soak": "1h"}
    world.config |= {"moorage:stages": [canary], "moorage:waitSeconds": 1}
    return world


def gate_of(world, run, outcome="Complete"):
    gates = Gates(world.stack(), run, {"edge": Scripted(world.live["edge"], outcome)}, print)
    return lambda: gates.pass_through(run.waves[-1].gates[0])


def test_a_job_that_fails_closes_the_gate(world):
    world.workloads["web"]["images"] = {"web": "web:2"}
    run = world.staged()
    with raises("gate-failed", f"smoke-{run.change.id} has failed in edge"):
        gate_of(world, run, "Failed")()
    assert run.progress.verified == []


@pytest.mark.parametrize(
    ("later", "said"), [(pod(restarts=3), "restarted"), (pod(2, "12:05"), "lost its readiness")]
)
def test_a_soak_notices_what_happened_between_two_runs(world, later, said):
    world.workloads["web"]["images"] = {"web": "web:2"}
    world.put("edge", pod(restarts=2))
    look = gate_of(world, world.staged())
    look()
    look()
    world.put("edge", later)
    with raises("gate-failed", f"web-1 in edge {said}"):
        look()


def test_after_an_aks_change_the_nodes_and_every_workload_have_to_be_ready(world):
    upgrades = [AksChange(name, "apps", "reimages", "") for name in ("edge", "west")]
    run = plan_stages(world.inputs(), world.plan(), upgrades, {}, 0, lambda e, _: world._plan(e))
    world.live["edge"][Ref.of(deployment("web"))]["status"]["availableReplicas"] = 1
    with raises("timed-out", "1 of 2 pods are ready; the node control-plane of edge is not ready"):
        gate_of(world, run)()
