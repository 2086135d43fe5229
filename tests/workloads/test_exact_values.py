"""Values that Pulumi or YAML would alter arrive as they were, through real servers."""

import pytest

from moorage.kube.objects import with_metadata
from sandbox.api import dig
from sandbox.processes import wait_for
from tests.support.objects import collector, definition, deployment, with_env

GROUP = "values.example.org"
TEXT = "a\x85b\u2028c\U0001f600"


@pytest.mark.parametrize("mode", ["managed", "federated"])
def test_odd_values_are_adopted_created_and_edited_exactly(fleet, place, box, mode):
    ns, west = place.namespace, box.cluster("west")
    group = f"{mode}.{GROUP}"
    spec = {"batch": None, "id": 1234567890123456789, "labels": {"__address__": "a"}, "text": TEXT}
    kind = definition("Collector", group)
    running, fresh = (collector(name, ns, group, **spec) for name in ("running", "fresh"))
    web = with_env(
        deployment("web", ns, 4),
        ("TEXT", TEXT),
        *[("MODE", "a"), ("MODE", "b")] * (mode == "managed"),
    )
    place.start(kind, web, on=["west"])
    wait_for("the kind", lambda: west.answers(f"/apis/{group}/v1/collectors"))
    place.start(running, on=["west"])
    place.settle()
    before = place.uids()

    def assert_arrived():
        for body in (*fleet.manifests["running"], *fleet.manifests["fresh"]):
            assert west.read(body)["spec"] == body["spec"]
        live = west.read(web)["spec"]["template"]["spec"]["containers"][0]["env"]
        assert live == web["spec"]["template"]["spec"]["containers"][0]["env"]
        assert place.uids() == before
        fleet.assert_settled()

    try:
        for key, body in {"kind": kind, "running": running, "fresh": fresh, "web": web}.items():
            fleet.declare(key, body, on=["west"], mode=mode)
        fleet.up()
        assert_arrived()

        fleet.manifests["running"] = [collector("running", ns, group, **spec, debug=None)]
        fleet.manifests["fresh"] = [collector("fresh", ns, group, id=1)]
        fleet.manifests["web"] = [with_metadata(web, labels={"team": "a"})]
        assert "2 effects not known" in fleet.up().text
        assert dig(west.read(web), "metadata", "labels", "team") == "a"
        assert_arrived()
    finally:
        fleet.succeed("destroy")
        west.delete(kind)
