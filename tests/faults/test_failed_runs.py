"""A run that fails, a Karmada that lags, and a second stack."""

import threading

import pytest

from moorage.kube.objects import with_metadata
from sandbox.api import dig, new
from sandbox.neighbours import deny, mutating_webhook
from sandbox.processes import wait_for
from tests.support.codes import caused
from tests.support.objects import (
    autoscaler,
    changed,
    claim,
    config_map,
    deployment,
    image_of,
    job,
    mounting,
    policy,
    with_env,
    with_spec,
)
from tests.support.projects import Project

MODES = pytest.mark.parametrize("mode", ["managed", "federated"])
HELD_OBJECTS = 30
LAG_SECONDS = 10


@MODES
def test_a_stuck_move_fails_every_run_and_ends_as_todays_files_say(fleet, place, box, mode):
    ns = place.namespace
    web, west = deployment("web", ns), box.cluster("west")
    fleet.declare("web", web, on=["west"], mode=mode)
    fleet.up()
    kept, fleet.config["waitSeconds"] = place.uids(), 4
    fleet.manifests["web"] = [changed(web, image="never-ready:2")]
    fleet.workloads["web"]["placement"] = {"clusters": ["east"], "onLeave": "delete"}
    caused("timed-out", fleet.refused())
    fleet.declare("other", config_map("other", ns), on=["west"], mode=mode)
    text = fleet.refused()
    assert "an earlier rollout is not finished" in text
    caused("timed-out", text)
    assert "unfinished" in {each["code"] for each in fleet.report("status", code=1)["findings"]}
    assert (place.uids(on="west"), bool(west.read(config_map("other", ns)))) == (kept, True)

    fleet.manifests["web"], fleet.config["waitSeconds"] = [web], 90
    fleet.workloads["web"]["placement"]["onLeave"] = "drain"
    fleet.up()
    assert (west.read(web)["spec"]["replicas"], place.counts("web")) == (0, {"east": 2})
    fleet.assert_settled()


def test_a_run_that_stops_before_its_writes_leaves_nothing_behind(fleet, place, box):
    ns, west = place.namespace, box.cluster("west")
    web, api, data = deployment("web", ns), deployment("api", ns), claim("data", ns)
    placement = {"clusterAffinity": {"clusterNames": ["west", "east"]}}
    fleet.policies = [
        policy("data", ns, data, placement=placement, preserveResourcesOnDeletion=False)
    ]
    fleet.declare("web", web, on=["west", "east"], mode="federated")
    fleet.declare("api", api, on=["west"])
    fleet.declare("data", data, mode="federated")
    fleet.up()

    fleet.workloads["web"]["placement"]["hold"] = ["east"]
    fleet.manifests["api"] = [changed(api, image="api:2")]
    policies = {"apiGroups": ["policy.karmada.io"], "apiVersions": ["*"], "resources": ["*"]}
    with mutating_webhook(box.karmada, ns, deny, in_dry_runs=False, also=policies):
        assert "no write today" in fleet.refused()
    del fleet.workloads["web"]["placement"]["hold"]
    fleet.workloads["api"]["placement"]["hold"] = ["west"]
    fleet.up()
    assert image_of(west.read(api)) == "api:1"
    del fleet.workloads["api"]["placement"]["hold"]
    written = len(box.karmada.writes())
    fleet.up()
    assert image_of(west.read(api)) == "api:2"
    assert [each for each in box.karmada.writes()[written:] if each["namespace"] == ns] == []

    placement["clusterAffinity"]["clusterNames"] = ["east"]
    assert "PersistentVolumeClaim" in caused("unasked-deletion", fleet.refused())
    assert "deletionTimestamp" not in west.read(data)["metadata"]


def test_what_is_gone_stays_gone_and_a_claim_stays(plain, place, box):
    ns, west = place.namespace, box.cluster("west")
    once = job("once", ns, image="never-ready:1")
    key = new("v1", "Secret", "key", ns, stringData={"key": "revoked"})
    web, data = deployment("web", ns, 1, pod=mounting("data")), claim("data", ns)
    place.start(once, key, on=["west"])
    plain.declare("once", once, on=["west"])
    plain.declare("key", on=["west"], secrets={f"{ns}/key": {"from": "live"}})
    del plain.workloads["key"]["manifests"]
    plain.declare("web", web, data, on=["west", "east"], deletionPolicy="delete", deleteData=True)
    plain.up()
    uid = west.read(data)["metadata"]["uid"]

    west.kubectl("delete", "job/once", "secret/key", f"-n{ns}")
    plain.workloads["web"]["placement"] = {"clusters": ["east"], "onLeave": "delete"}
    plain.allow(caused("data-left-behind", plain.refused("preview")))
    assert caused("stays-gone", plain.up().text).count("is gone from west") >= 2
    plain.assert_settled()
    plain.save()
    (plain.folder / "stacks/dev/workloads.yaml").write_text("")
    caused("empty-stack", (emptied := box.pulumi("up", plain.folder)).text)
    assert (emptied.code != 0, emptied.steps) == (True, [])
    plain.succeed("destroy")
    assert [west.read(each) for each in (once, key, web)] == [None] * 3
    assert west.read(data)["metadata"].keys() & {"deletionTimestamp"} == set()
    assert west.read(data)["metadata"]["uid"] == uid


def test_one_word_undoes_what_was_listed_and_a_count_is_edited_beside_an_autoscaler(
    fleet, place, box
):
    ns, west = place.namespace, box.cluster("west")
    web, api = deployment("web", ns), deployment("api", ns)
    place.start(autoscaler("api", ns), on=["west"])
    fleet.declare("web", web, on=["west"])
    fleet.declare("api", api, on=["west", "east"], mode="federated")
    fleet.up()
    west.patch(web, {"spec": with_env(with_spec(web, replicas=3), ("MODE", "debug"))["spec"]})
    fleet.workloads["api"]["overrides"] = {"east": {"replicas": 4}}
    said = caused("drift", fleet.refused("preview"))
    assert ("spec.replicas" in said, ".env" in said, "debug" in said) == (True, True, False)
    fleet.allow(said)
    assert "1 rolling restart" in fleet.up().text
    assert (place.counts("web"), place.counts("api")) == ({"west": 2}, {"west": 2, "east": 4})
    fleet.assert_settled()


def test_held_copies_get_nothing_while_karmada_lags(fleet, place, box, real_karmada):
    ns, held = place.namespace, ["west", "east"]
    bodies = [deployment(f"web-{n}", ns, 1) for n in range(HELD_OBJECTS)]
    fleet.declare("web", *bodies, on=[*held, "edge"], mode="federated")
    fleet.up()
    place.settle()

    def held_copies():
        return {key: version for key, version in place.versions().items() if key[0] in held}

    before, started = held_copies(), threading.Event()
    fleet.workloads["web"]["placement"]["hold"] = held
    fleet.manifests["web"] = [changed(each, image="web:2") for each in bodies]

    def lag():
        with box.lagging_karmada():
            started.set()
            policies = ("policy.karmada.io/v1alpha1", "propagationpolicies", ns)
            wait_for("the run's writes", lambda: "suspension" in str(box.karmada.list(*policies)))
            threading.Event().wait(LAG_SECONDS)

    (lagging := threading.Thread(target=lag)).start()
    started.wait()
    fleet.up()
    lagging.join()
    assert {image_of(box.cluster("edge").read(each)) for each in bodies} == {"web:2"}
    assert sum(key[1] == "Deployment" for key in before) == 2 * HELD_OBJECTS
    assert held_copies() == before


def test_a_second_stack_is_refused_until_the_first_lets_go(fleet, place, box, tmp_path):
    ns = place.namespace
    second = Project(box, tmp_path / "second", fleet.clusters, fleet.config["controlPlane"])
    for key, mode in (("web", "federated"), ("api", "managed")):
        for project in (fleet, second):
            project.declare(key, deployment(key, ns), on=["west"], mode=mode)
    fleet.up()
    before, first = place.uids(), f"The stack {tmp_path.name}-project/dev"
    assert f"{first} writes Deployment/{ns}/web" in caused("other-stack", second.refused())
    web, writes = second.workloads.pop("web"), place.writes()
    second.up()
    assert place.writes() == writes
    second.manifests["api"] = [with_metadata(*second.manifests["api"], labels={"team": "b"})]
    (refusal,) = second.report("review", code=1)["refusals"]
    assert f"{first} writes Deployment/{ns}/api" in refusal["message"]

    fleet.workloads.clear()
    fleet.up()
    second.workloads["web"] = web
    second.up()
    second.assert_settled()
    assert place.uids() == before
    assert dig(box.cluster("west").read(deployment("api", ns)), "metadata", "labels", "team") == "b"
