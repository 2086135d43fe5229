"""On real clusters, a gate opens only once pods have run the change."""

import pytest

from sandbox.processes import wait_for
from tests.stages.both_modes import APPROVED, APPS, CANARY, LATER, ORDER, SOAKING
from tests.support.codes import caused
from tests.support.objects import (
    argo_rollout,
    config_map,
    container_patch,
    daemon_set,
    definition,
    deployment,
    job,
    using,
)

pytestmark = pytest.mark.long
MODES = pytest.mark.parametrize("app", list(APPS), ids=list(APPS.values()))


def clusters_with_a_job(place):
    return {cluster for cluster, _ in place.all("batch/v1", "jobs")}


def test_a_paused_canary_keeps_the_gate_shut_and_an_undo_by_hand_is_drift(both, fleet, box):
    both.declare()
    # Karmada would undo a pause by hand, so the federated copy gets it from the files.
    fleet.workloads["web"]["overrides"] = {"edge": {"patch": {"spec": {"paused": False}}}}
    both.start(CANARY)
    pods = both.later_pods()
    api = deployment("api", both.namespace)
    box.cluster("edge").patch(api, {"spec": {"paused": True}})
    both.ship("never-ready", ["api"])
    assert fleet.up().outputs["rollout"]["waitingFor"] == "pods with the change"

    box.cluster("edge").patch(api, {"spec": {"paused": None}})
    both.ship("never-ready-2", ["api"])
    fleet.config["waitSeconds"] = 4
    caused("timed-out", fleet.refused())
    box.cluster("edge").patch(api, container_patch("api", image="api:1"))
    caused("drift", fleet.refused())

    both.ship("1", ["api"])
    both.ship("never-ready", ["web"])
    fleet.workloads["web"]["overrides"]["edge"]["patch"]["spec"]["paused"] = True
    fleet.config["waitSeconds"] = 90
    assert fleet.up().outputs["rollout"]["waitingFor"] == "pods with the change"
    assert both.later_pods() == pods


@MODES
def test_a_new_job_that_fails_in_the_canary_fails_the_gate(both, fleet, place, app):
    both.declare()
    both.start(CANARY)
    failing = job("migrate", both.namespace, "never-ready:1", activeDeadlineSeconds=2)
    fleet.manifests[app].append(failing)
    caused("gate-failed", fleet.refused())
    assert clusters_with_a_job(place) == {"edge"}


def test_a_job_that_is_gone_at_once_passes_and_runs_once(both, fleet, place):
    both.declare()
    both.start(CANARY)
    for name in APPS:
        smoke = job(f"{name}-smoke", both.namespace, ttlSecondsAfterFinished=0)
        fleet.workloads[name]["rollout"] = {"verify": smoke, "onFailure": "revert"}
    fleet.manifests["api"].append(job("migrate", both.namespace, ttlSecondsAfterFinished=0))
    both.ship("2")
    with place.watch() as history:
        assert "Traceback" not in fleet.up().text
        wait_for("the Jobs to go", lambda: not clusters_with_a_job(place))
        fleet.up()
    started = [
        cluster
        for _, cluster, event, pod in history.events
        if event == "ADDED" and pod["metadata"]["name"].startswith("migrate")
    ]
    assert (sorted(started), both.tags()) == (sorted(ORDER), ["2"] * 3)


def share_a_config_map(both, **user):
    """Give each app a ConfigMap that is a workload of its own."""
    both.declare(**user)
    for name, mode in APPS.items():
        both.fleet.manifests[name] = [using(both.fleet.manifests[name][0], "ConfigMap", name)]
        both.fleet.declare(f"{name}-config", config_map(name, both.namespace), on=ORDER, mode=mode)


def edit_the_config_maps(both, value):
    for name in APPS:
        both.fleet.manifests[f"{name}-config"] = [config_map(name, both.namespace, key=value)]


@MODES
def test_the_users_of_a_config_map_are_watched_with_their_sidecars(both, fleet, box, app):
    share_a_config_map(both)
    sidecar = {"name": "proxy", "image": "proxy:1", "restartPolicy": "Always"}
    fleet.manifests[app][0]["spec"]["template"]["spec"]["initContainers"] = [sidecar]
    both.start(SOAKING)
    edit_the_config_maps(both, "other")
    fleet.up()
    both.restart_a_container(app, "initContainerStatuses")
    assert "restarted" in caused("gate-failed", fleet.refused())
    later = [box.cluster(name).read(config_map(app, both.namespace)) for name in LATER]
    assert [live["data"] for live in later] == [{"key": "value"}] * 2


def test_a_restart_for_a_config_map_waits_for_its_stage_and_for_its_hold(both, fleet, place):
    share_a_config_map(both, restartOnChange=True)
    for name in APPS:
        fleet.workloads[f"{name}-config"]["rollout"] = {"staged": False}
    both.start(CANARY, APPROVED)
    pods = both.later_pods()
    edit_the_config_maps(both, "second")
    rows = [row for row in fleet.report("review")["changes"] if row["workload"] in APPS]
    assert [row["later"] for row in rows if row["cluster"] == "west"] == [True, True]
    waiting = fleet.up().outputs["rollout"]
    assert both.later_pods() == pods
    fleet.up(env={"MOORAGE_APPROVE": waiting["word"]})
    assert both.later_pods() & pods == set()

    fleet.config["stages"] = None
    pods = place.uids(on="west")
    for name in APPS:
        fleet.workloads[name]["placement"]["hold"] = ["west"]
    edit_the_config_maps(both, "third")
    fleet.up()
    assert place.uids(on="west") == pods
    for name in APPS:
        fleet.workloads[name]["placement"]["hold"] = []
    fleet.up()
    assert place.uids(on="west") & pods == set()


@MODES
def test_a_soak_fails_if_an_unready_pod_takes_the_place_of_its_own(both, fleet, place, box, app):
    both.declare()
    both.start(SOAKING)
    both.ship("2")
    fleet.up()
    (pod,) = place.pods(app, "edge").values()
    owner = pod["metadata"]["ownerReferences"][0]["name"]
    edge = box.cluster("edge")
    edge.kubectl("cordon", "node-1", "node-2")
    try:
        edge.delete({"apiVersion": "v1", "kind": "Pod"} | pod)
        wait_for(
            f"{owner} to replace it", lambda: place.uids(app, "edge") - {pod["metadata"]["uid"]}
        )
        fleet.config["stages"][0]["soak"] = "1s"
        fleet.config["waitSeconds"] = 4
        assert fleet.run("up").code != 0
    finally:
        edge.kubectl("uncordon", "node-1", "node-2")
    assert both.tags()[1:] == ["1", "1"]


def test_a_degraded_argo_rollout_fails_the_gate(plain, place, box):
    rollout = argo_rollout("web", place.namespace)
    kind = definition("Rollout", "argoproj.io")
    kind["spec"]["versions"][0]["name"] = "v1alpha1"
    for cluster in map(box.cluster, ORDER):
        cluster.ensure(kind)
        wait_for("the kind", lambda cluster=cluster: "Rollout" in str(cluster.resources()))
    plain.declare("web", rollout, on=ORDER)
    plain.up()
    plain.config["stages"] = [SOAKING]
    plain.workloads["web"]["images"] = {"web": "web:2"}
    caused("blind-gate", plain.up().text)
    box.cluster("edge").patch(rollout, {"status": {"phase": "Degraded"}})
    assert "Degraded" in caused("gate-failed", plain.refused())
    assert "web:2" not in str(box.cluster("west").read(rollout))
    for cluster in ORDER:
        box.cluster(cluster).delete(kind)


def test_a_misscheduled_daemon_set_pod_is_not_waited_for(both, fleet, box):
    for name, mode in APPS.items():
        body = daemon_set(name, both.namespace)
        fleet.declare(name, body, on=ORDER, mode=mode)
    both.start(CANARY)
    edge = box.cluster("edge")
    edge.kubectl("taint", "node", "node-2", "example.org/later=true:NoSchedule")
    try:
        # A new pod template would remove that pod, so this edit leaves it alone.
        for name in APPS:
            fleet.manifests[name][0]["spec"]["minReadySeconds"] = 1
        fleet.config["waitSeconds"] = 30
        fleet.up()
        statuses = [edge.read(daemon_set(name, both.namespace))["status"] for name in APPS]
        assert [status["numberMisscheduled"] for status in statuses] == [1, 1]
    finally:
        edge.kubectl("taint", "node", "node-2", "example.org/later-")
    in_west = [box.cluster("west").read(daemon_set(name, both.namespace)) for name in APPS]
    assert [live["spec"]["minReadySeconds"] for live in in_west] == [1, 1]
