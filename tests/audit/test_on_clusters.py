"""What the audit announces is what real API servers do, judged by UIDs."""

import pytest

from sandbox.neighbours import mutating_webhook
from sandbox.processes import wait_for
from tests.support.codes import caused
from tests.support.objects import (
    autoscaler,
    changed,
    claim,
    database,
    deployment,
    mounting,
    service,
    stateful_set,
    with_spec,
)


def modes(in_ci):
    """Both modes, of which CI has the time for one."""
    return pytest.mark.parametrize(
        "mode",
        [
            pytest.param(mode, marks=() if mode == in_ci else pytest.mark.long)
            for mode in ("managed", "federated")
        ],
    )


def claims_in(place):
    return {
        (cluster, body["metadata"]["name"]): body["metadata"]["uid"]
        for cluster, body in place.all("v1", "persistentvolumeclaims")
        if "deletionTimestamp" not in body["metadata"]
    }


@modes(in_ci="managed")
def test_claims_go_only_as_announced(fleet, place, mode):
    ns = place.namespace
    fleet.declare("scaled", database("scaled", ns, whenScaled="Delete"), on=["west"], mode=mode)
    moved = database("moved", ns, 4, whenScaled="Delete")
    fleet.declare("moved", moved, weights={"west": 1, "east": 1}, mode=mode)
    uploads = deployment("uploads", ns, 1, pod=mounting("uploads"))
    kept = claim("uploads", ns, storageClassName="default")
    fleet.declare("uploads", uploads, kept, on=["west"], mode=mode, deletionPolicy="delete")
    # Karmada replaces nothing.
    for name in ("grown", "renamed"):
        fleet.declare(name, database(name, ns, 2, whenDeleted="Delete"), on=["west"])
    assert "only let go: PersistentVolumeClaim/uploads" in caused("deletion-armed", fleet.up().text)
    claims = claims_in(place)
    grown_pods, renamed_pods = place.uids("grown"), place.uids("renamed")

    fleet.workloads["scaled"]["replicas"] = 1
    fleet.workloads["moved"]["placement"]["weights"] = {"west": 1, "east": 3}
    fleet.manifests["grown"] = [database("grown", ns, 2, "2Gi", whenDeleted="Delete")]
    fleet.manifests["renamed"] = [with_spec(fleet.manifests["renamed"][0], serviceName="other")]
    del fleet.workloads["uploads"]
    refusal = fleet.refused()
    assert "1 outage, 0 rolling restarts, 4 deletions" in refusal
    assert claims_in(place) == claims

    fleet.allow(refusal)
    assert " kept, 3 deleted." in fleet.up().text
    announced = {("west", f"data-{name}") for name in ("scaled-1", "scaled-2", "moved-1")}
    assert all(name in caused("volumes-deleted", refusal) for _, name in announced)
    wait_for("the claims to go", lambda: not announced & claims_in(place).keys())
    assert claims.items() - claims_in(place).items() == {(key, claims[key]) for key in announced}
    assert place.uids("grown") == grown_pods
    assert len(place.uids("renamed") - renamed_pods) == 2
    wait_for("the deleted workload's pod to go", lambda: not place.uids("uploads"))
    fleet.assert_settled()


@modes(in_ci="federated")
def test_no_address_and_no_last_pod_is_lost_unasked(fleet, place, box, mode):
    ns, both = place.namespace, ["west", "east"]
    front = [deployment("front", ns), service("front", ns, type="LoadBalancer")]
    back = [deployment("back", ns, 4), service("back", ns)]
    local = stateful_set("local", ns, pod={"volumes": [{"name": "d", "hostPath": {"path": "/d"}}]})
    fleet.declare("front", *front, on=both, mode=mode)
    fleet.declare("back", *back, weights={"west": 1, "east": 1}, mode=mode)
    fleet.declare("local", local, on=both, mode=mode)
    idle_in_west = {"west": {"replicas": 0}}
    fleet.declare("only", deployment("only", ns, 3), on=both, mode=mode, overrides=idle_in_west)
    fleet.up()
    pods, in_east = place.uids(), place.uids(on="east")

    fleet.manifests["back"][1] = with_spec(back[1], selector={"app": "bakc"})
    for name in ("front", "only"):
        fleet.workloads[name]["placement"]["clusters"] = ["west"]
    refusal = fleet.refused()
    assert "4 outages" in refusal
    assert f"In east, Service/{ns}/front has no endpoints" in caused("address-lost", refusal)
    assert f"In west, Service/{ns}/back has no endpoints" in caused("address-lost", refusal)
    assert f"no ready pod of Deployment/{ns}/only" in caused("capacity-lost", refusal)
    assert place.uids() == pods

    fleet.manifests["back"] = back
    for name in ("front", "only"):
        fleet.workloads[name]["placement"]["clusters"] = both
    fleet.clusters["east"]["evacuate"] = True
    said = fleet.up().text
    assert "east is evacuated, and keeps 4 pods running" in said
    assert (place.uids(on="east"), place.counts("back")) == (in_east, {"west": 4, "east": 2})

    stay_behind = place.uids("local", "east") | place.uids("only", "east")
    fleet.allow(caused("keeps-running", said))
    assert "Verdict: 1 outage" in fleet.up().text
    wait_for("east's pods to stop", lambda: place.uids(on="east") == stay_behind)
    assert len(stay_behind) == 5


@pytest.mark.long
@modes(in_ci=None)
def test_a_cluster_that_comes_back_empty_stops_no_pod(fleet, place, box, mode):
    web = deployment("web", place.namespace, 3)
    fleet.declare("web", web, on=["west"], mode=mode, overrides={"west": {"replicas": 4}})
    fleet.workloads["web"]["placement"]["standby"] = ["edge"]
    fleet.up()
    fleet.clusters["west"] |= {"evacuate": True, "skip": True}
    fleet.up()
    box.cluster("west").delete(web)
    wait_for("west to be empty", lambda: place.counts("web") == {"edge": 4})
    fleet.clusters["west"] |= {"evacuate": False, "skip": False}
    with place.watch() as history:
        result = fleet.run("up")
    # Karmada fills west first. A managed copy that was deleted is created only on request.
    assert (result.code == 0) == (mode == "federated"), result.text
    assert ("[capacity-lost]" in result.text) == (mode == "managed")
    assert history.fewest_ready("web") == 4


@modes(in_ci="federated")
def test_an_autoscaled_workload_moves_with_the_pods_that_run(fleet, place, box, mode):
    web = deployment("web", place.namespace, 1)
    scaler = autoscaler("web", place.namespace, least=3)
    place.start(with_spec(web, replicas=9), scaler, on=["west"])
    place.settle()
    fleet.declare("web", web, scaler, on=["west"], mode=mode)
    fleet.up()
    fleet.workloads["web"]["placement"]["clusters"] = ["east"]
    with place.watch() as history:
        fleet.up()
    assert (place.counts("web"), history.fewest_ready("web")) == ({"east": 9}, 9)


def test_a_harm_that_no_dry_run_showed_fails_the_run(plain, place, box):
    web, address = deployment("web", place.namespace), service("web", place.namespace)
    plain.declare("web", web, address, on=["west"])
    plain.up()

    def misdirect(body):
        if body["kind"] == "Service":
            body["spec"]["selector"] = {"app": "elsewhere"}

    services = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["services"]}
    plain.manifests["web"] = [
        changed(web, image="web:2"),
        with_spec(address, sessionAffinity="ClientIP"),
    ]
    west = box.cluster("west")
    with mutating_webhook(west, place.namespace, misdirect, in_dry_runs=False, also=services):
        said = plain.refused()
    assert "0 of 1 Service kept endpoints" in said
    assert "has lost its endpoints" in caused("unannounced-harm", said)
