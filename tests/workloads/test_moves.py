"""A pod stops only if the final state has no place for it, and after the new ones are ready."""

import pytest

from sandbox.api import dig
from sandbox.processes import wait_for
from tests.support.objects import (
    autoscaler,
    changed,
    container_patch,
    daemon_set,
    deployment,
    service,
)

MODES = ("managed", "federated")


@pytest.mark.parametrize("mode", MODES)
def test_reweight_and_drain_never_dip(fleet, place, mode):
    web = deployment("web", place.namespace, 6, image="slow-start:1")
    own = {"west": {"patch": container_patch("web", env=[{"name": "SITE", "value": "west"}])}}
    fleet.declare(
        "web",
        web,
        service("web", place.namespace),
        weights={"west": 2, "east": 1},
        mode=mode,
        overrides=own,
    )
    fleet.up()
    first = place.uids("web", "west")
    assert place.counts("web") == {"west": 4, "east": 2}

    with place.watch() as history:
        fleet.workloads["web"]["placement"]["weights"] = {"west": 1, "east": 1, "edge": 1}
        fleet.up()
        assert place.counts("web") == {"west": 2, "east": 2, "edge": 2}
        assert place.uids("web", "west") < first

        fleet.workloads["web"] |= {
            "placement": {"weights": {"east": 1, "edge": 2}},
            "overrides": {},
        }
        fleet.up()
    assert place.counts("web") == {"east": 2, "edge": 4}
    assert history.fewest_ready("web") == 6
    assert (history.started("web", "west"), history.started("web", "east")) == (set(), set())
    fleet.assert_settled()
    assert fleet.report("status")["findings"] == []

    fleet.workloads["web"]["placement"] = {"weights": {"west": 1, "east": 1, "edge": 1}}
    fleet.manifests["web"][0] = deployment("web", place.namespace, 6)
    fleet.up()
    assert (place.counts("web"), place.images("web")) == (
        {"west": 2, "east": 2, "edge": 2},
        {"web:1"},
    )


@pytest.mark.parametrize("mode", MODES)
def test_ways_to_leave(box, fleet, place, mode):
    ns = place.namespace
    bodies = {
        "kept": deployment("kept", ns),
        "deleted": daemon_set("deleted", ns),
        "zero": deployment("zero", ns),
    }
    bodies["zero"] = changed(bodies["zero"], resources={"requests": {"cpu": "10m"}})
    for key, body in bodies.items():
        fleet.declare(key, body, on=["west", "east"], mode=mode)
    fleet.declare("share", deployment("share", ns, 3), weights={"west": 2, "east": 1}, mode=mode)
    fleet.up()
    kept = place.uids("kept")

    fleet.workloads["kept"]["placement"] = {"clusters": ["west"], "onLeave": "keep"}
    fleet.workloads["deleted"]["placement"] = {"clusters": ["west"], "onLeave": "delete"}
    fleet.manifests["zero"][0]["spec"]["replicas"] = 0
    fleet.manifests["share"][0]["spec"]["replicas"] = 1
    fleet.up()
    assert place.uids("kept") == kept
    assert box.cluster("east").read(bodies["deleted"]) is None
    assert (place.counts("zero"), place.counts("share")) == ({}, {"west": 1})
    fleet.assert_settled()
    findings = fleet.report("status", code=1)["findings"]
    assert [
        (each["kind"], "kept still runs 2 pods in east" in each["message"]) for each in findings
    ] == [("leftover", True)]

    before = place.uids()
    fleet.succeed("destroy")
    assert place.uids() == before


@pytest.mark.parametrize("mode", MODES)
def test_hold_stages_a_change_and_keeps_a_fix_by_hand(box, fleet, place, mode):
    web = deployment("web", place.namespace)
    fleet.declare("web", web, on=["west", "east"], mode=mode)
    fleet.up()
    held = place.uids("web", "east")

    fleet.workloads["web"]["placement"]["hold"] = ["east"]
    fleet.manifests["web"] = [changed(web, image="web:2")]
    fleet.up()
    assert (place.images("web", "west"), place.uids("web", "east")) == ({"web:2"}, held)

    box.cluster("east").patch(web, container_patch("web", image="web:by-hand"))
    place.settle()
    assert not fleet.up().steps
    assert place.images("web", "east") == {"web:by-hand"}

    del fleet.workloads["web"]["placement"]["hold"]
    refusal = fleet.refused()
    assert "Lifting the hold would overwrite" in refusal
    assert '"web:2" in the files and "web:by-hand" live' in refusal
    fleet.allow(refusal)
    fleet.up()
    assert place.images("web") == {"web:2"}


def test_destroy_leaves_a_held_fix_alone(box, fleet, place):
    web = deployment("web", place.namespace)
    fleet.declare("web", web, on=["west", "east"], mode="federated")
    fleet.up()
    fleet.workloads["web"]["placement"]["hold"] = ["west", "east"]
    fleet.up()
    for member in ("west", "east"):
        box.cluster(member).patch(web, container_patch("web", image="web:by-hand"))
    place.settle()
    before = place.identity()
    fleet.succeed("destroy")
    assert (place.identity(), place.marked()) == (before, [])


def test_an_autoscalers_count_is_not_undone_in_any_mode(box, fleet, place):
    """web's autoscaler is in the files. That of api is only in the members."""
    ns, west = place.namespace, box.cluster("west")
    web, api = deployment("web", ns), deployment("api", ns)
    place.start(web, api, autoscaler("web", ns), autoscaler("api", ns), on=["west", "east"])
    place.settle()
    fleet.discover(ns)
    fleet.manifests["api"] = fleet.manifests["api"][:1]

    def counts():
        return [dig(west.read(each), "spec", "replicas") for each in (web, api)]

    for count, mode in enumerate(("observed", "managed", "federated"), start=3):
        fleet.set_mode(mode)
        fleet.up()
        # No metrics exist here. The real controller does act on a higher minimum.
        west.patch(autoscaler("api", ns), {"spec": {"minReplicas": count}})
        west.patch(web, {"spec": {"replicas": count}}, "/scale")
        wait_for("the autoscaler", lambda count=count: counts() == [count, count])
        west.patch(autoscaler("api", ns), {"spec": {"minReplicas": 1}})
        place.settle()
        if mode != "observed":
            for key, bodies in fleet.manifests.items():
                bodies[0] = changed(bodies[0], image=f"{key}:{mode}")
            fleet.up()
            assert place.images(None, "west") == {f"web:{mode}", f"api:{mode}"}
        assert counts() == [count, count]
    fleet.assert_settled(refresh=True)
    before = place.uids()
    fleet.succeed("destroy")
    assert place.uids() == before


def test_a_tie_is_taken_over_as_it_runs(fleet, place):
    ns, weights = place.namespace, {"west": 1, "east": 1}
    for number in range(6):
        name = f"web{number}"
        place.start(deployment(name, ns, 2), on=["west"])
        place.start(deployment(name, ns, 1), on=["east"])
        fleet.declare(name, deployment(name, ns, 3), weights=weights, mode="federated")
    fleet.declare("new", deployment("new", ns, 3), weights=weights, mode="federated")
    place.settle()
    before = place.uids()
    fleet.up()
    assert place.uids() - place.uids("new") == before
    assert sorted(place.counts("new").values()) == [1, 2]
    fleet.assert_settled()
