"""On real clusters, a revert writes only where the change was, and leaves no pod stuck."""

import re

import pytest

from tests.stages.both_modes import APPS, CANARY, SOAKING
from tests.support.codes import caused
from tests.support.objects import container_patch, deployment, stateful_set, using

pytestmark = pytest.mark.long
REVERT = {"onFailure": "revert"}


def test_a_failed_rotation_leaves_later_stages_alone_and_its_retry_restarts_them(both, fleet):
    both.declare(rollout=REVERT, restartOnChange=True)
    for name in APPS:
        fleet.manifests[name] = [using(fleet.manifests[name][0], "Secret", name)]
        fleet.workloads[name]["secrets"] = {f"{both.namespace}/{name}": {"from": "config"}}
    both.set_password("first-password")
    both.start(SOAKING)
    pods = both.later_pods()
    both.set_password("second-password")
    fleet.up()
    both.restart_a_container("api")
    caused("gate-failed", fleet.refused())
    assert (both.later_pods(), both.passwords("west")) == (pods, {"first-password"})

    retry = re.search(r"retry:\w+", fleet.refused("preview"))[0]
    fleet.config["stages"] = [CANARY]
    fleet.up(env={"MOORAGE_APPROVE": retry})
    assert (both.later_pods() & pods, both.passwords("west")) == (set(), {"second-password"})


def test_a_revert_leaves_a_hot_fix_that_was_accepted_during_the_soak(both, fleet, place, box):
    both.declare(rollout=REVERT)
    both.start(SOAKING)
    both.ship("2")
    fleet.up()
    box.cluster("west").patch(
        deployment("api", both.namespace), container_patch("api", image="api:fix")
    )
    place.settle()
    fleet.moorage("accept", "api")
    fleet.load()
    fleet.up()
    pods = both.later_pods()
    reverts = fleet.report("review")["rollout"]["reverts"]
    assert {revert["cluster"] for revert in reverts} == {"edge"}
    both.restart_a_container("web")
    caused("rollout-failed", fleet.refused())
    assert (both.tags(), both.later_pods()) == (["1", "1 fix", "1"], pods)


def test_a_stuck_stateful_set_comes_back_by_either_revert(both, fleet):
    both.declare(stateful_set, replicas=2, rollout=REVERT)
    both.start(CANARY)
    pods = both.later_pods()
    fleet.config["waitSeconds"] = 12
    both.ship("never-ready")
    caused("rollout-failed", fleet.refused())
    assert both.tags() == ["1"] * 3

    for name in APPS:
        fleet.workloads[name]["rollout"] = {}
    both.ship("never-ready-2")
    caused("timed-out", fleet.refused())
    assert both.tags()[0] == "1 never-ready-2"
    fleet.config["waitSeconds"] = 90
    both.ship("1")
    fleet.up()
    assert (both.tags(), both.later_pods()) == (["1"] * 3, pods)
