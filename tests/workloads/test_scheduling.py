"""The examples of the two procedures, on a real scheduler."""

import pytest

from tests.support import objects
from tests.support.objects import deployment


def nodes_of(place, app):
    return sorted(pod["spec"]["nodeName"] for pod in place.pods(app).values())


@pytest.mark.parametrize("mode", ["managed", "federated"])
def test_rules_put_pods_where_they_say(box, fleet, place, mode):
    ns, edge = place.namespace, box.cluster("edge")
    taints = edge.get("v1", "nodes", "control-plane")["spec"]["taints"]
    own = {"nodeSelector": {"kubernetes.io/os": "linux"}}

    def on(node):
        return {"nodeSelector": {"kubernetes.io/hostname": node}}

    rules = {
        "single": (objects.bare_pod("single", ns), {"controlPlaneNodes": "only"}),
        "agent": (objects.daemon_set("agent", ns), {"everyNode": True}),
        "pinned": (deployment("pinned", ns), {"nodeName": "node-2"}),
        "nginx": (deployment("nginx", ns, 1, pod=own), on("node-1")),
    }
    for key, (body, rule) in rules.items():
        fleet.declare(key, body, on=["edge"], mode=mode, scheduling=rule)
    elsewhere = {"edge": {"scheduling": {"pool": None, "controlPlaneNodes": "only"}}}
    fleet.declare(
        "both",
        deployment("both", ns, 1),
        on=["west", "edge"],
        mode=mode,
        scheduling={"pool": "system"},
        overrides=elsewhere,
    )
    fleet.up()
    assert nodes_of(place, "single") == ["control-plane"]
    assert nodes_of(place, "agent") == ["control-plane", "node-1", "node-2"]
    assert nodes_of(place, "pinned") == ["node-2", "node-2"]
    assert nodes_of(place, "both") == ["aks-system-vmss000000", "control-plane"]
    assert nodes_of(place, "nginx") == ["node-1"]

    fleet.workloads["nginx"]["scheduling"] = on("node-2")
    with place.watch() as history:
        assert "rolling restart, at least 1 ready" in fleet.up().text
    assert (nodes_of(place, "nginx"), history.fewest_ready("nginx")) == (["node-2"], 1)

    del fleet.workloads["nginx"]["scheduling"]
    fleet.up()
    assert (
        edge.read(rules["nginx"][0])["spec"]["template"]["spec"]["nodeSelector"]
        == own["nodeSelector"]
    )
    assert edge.get("v1", "nodes", "control-plane")["spec"]["taints"] == taints
