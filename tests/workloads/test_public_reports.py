"""Public bug reports against Karmada and Pulumi's provider that no other test replays."""

import json

from sandbox.api import dig, new
from sandbox.processes import wait_for
from tests.support.line import Line
from tests.support.objects import daemon_set, deployment
from tests.support.projects import changed_resources


def test_a_rule_on_a_hand_applied_daemon_set_leaves_its_other_fields(box, plain, place):
    """pulumi-kubernetes 2629, 2639, 2718 and 2104."""
    west = box.cluster("west")
    agent = daemon_set(
        "agent", place.namespace, pod={"nodeSelector": {"kubernetes.io/os": "linux"}}
    )
    west.kubectl("apply", "-f", "-", input=json.dumps(agent))
    place.settle()
    original = west.read(agent)["spec"]
    plain.discover(place.namespace, contexts=["west"])
    plain.up()
    for rule in ({"pool": "apps"}, {"nodeSelector": {"agentpool": "apps"}}, None):
        plain.workloads["agent"]["scheduling"] = rule
        plain.up()
        spec = west.read(agent)["spec"]
        selector = spec["template"]["spec"]["nodeSelector"]
        assert len(selector) == 1 + bool(rule)
        spec["template"]["spec"]["nodeSelector"] = {
            "kubernetes.io/os": selector["kubernetes.io/os"]
        }
        assert spec == original


def test_another_server_in_the_kubeconfig_replaces_nothing(box, plain, place, tmp_path):
    """pulumi-kubernetes 4019."""
    west = box.cluster("west")
    line = Line(west.port)
    plain.declare("web", deployment("web", place.namespace), on=["west"])
    plain.up()
    plain.clusters["west"] = line.access(west, tmp_path)
    assert changed_resources(plain.up()) == {("update", "cluster/west")}
    line.close()


def test_a_restart_in_a_member_is_undone_and_a_lost_object_holds_nothing_up(box, fleet, place):
    """Karmada 5120 and 7463, and pulumi-kubernetes 3023."""
    web, east = deployment("web", place.namespace), box.cluster("east")
    agent = new("apps/v1", "Deployment", "karmada-agent", "karmada-system")
    fleet.declare("web", web, on=["east"], mode="federated")
    fleet.config["waitSeconds"] = 8
    fleet.up()
    restart = ("-n", place.namespace, "rollout", "restart", "deployment/web")
    east.kubectl(*restart)
    wait_for(
        "Karmada to undo it",
        lambda: not dig(east.read(web), "spec", "template", "metadata", "annotations"),
    )
    east.patch(agent, {"spec": {"replicas": 0}})
    try:
        wait_for("the agent to stop", lambda: not east.list("v1", "pods", "karmada-system"))
        east.kubectl(*restart)
        assert "restartedAt" in str(fleet.report("status", code=1)["findings"])
        assert (
            f"Waited 8 s for Karmada to let go: Deployment/{place.namespace}/web in east"
            in fleet.refused("destroy")
        )
        east.delete(web)
        fleet.succeed("destroy")
    finally:
        east.patch(agent, {"spec": {"replicas": 1}})
    assert len(box.karmada.list("cluster.karmada.io/v1alpha1", "clusters")) == 3
