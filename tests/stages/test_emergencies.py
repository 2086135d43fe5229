"""On real clusters, no rollout holds up an evacuation, and no evacuation ends delivery."""

import pytest

from sandbox.processes import wait_for
from tests.stages.both_modes import APPROVED, APPS, CANARY, ORDER
from tests.support.codes import caused
from tests.support.objects import container_patch, deployment
from tests.support.watching import is_ready

pytestmark = pytest.mark.long
EVEN = dict.fromkeys(ORDER, 1)


def declare_divided(both, *names_and_modes):
    for name, mode in names_and_modes:
        both.fleet.declare(name, deployment(name, both.namespace, 6), weights=EVEN, mode=mode)


def test_new_workloads_go_out_before_an_evacuation_and_during_it(both, fleet, place):
    declare_divided(both, ("old", "managed"))
    both.start(CANARY, APPROVED)
    declare_divided(both, *APPS.items())
    assert fleet.up().outputs["rollout"]["waitingFor"] == "approval"
    fleet.clusters["east"]["evacuate"] = True
    fleet.up()
    declare_divided(both, ("late-web", "federated"), ("late-api", "managed"))
    waiting = fleet.up().outputs["rollout"]
    assert waiting["waitingFor"] == "approval"
    done = fleet.up(env={"MOORAGE_APPROVE": waiting["word"]})
    assert done.outputs["rollout"].get("waitingFor") is None
    for name in fleet.workloads:
        assert place.counts(name) == {"edge": 3, "west": 3}


def test_an_evacuation_goes_through_beside_a_stuck_canary_and_a_hot_fix(both, fleet, place, box):
    healthy = {"fixed": "federated", "plain": "managed"}
    declare_divided(both, *APPS.items(), *healthy.items())
    both.start(CANARY)
    both.ship("never-ready")
    fleet.config["waitSeconds"] = 4
    caused("timed-out", fleet.refused())
    box.karmada.patch(
        deployment("fixed", both.namespace), container_patch("fixed", image="fixed:fix")
    )
    wait_for("the hot fix", lambda: place.images("fixed") == {"fixed:fix"})
    wait_for("its pods", lambda: sum(map(is_ready, place.pods("fixed").values())) == 6)
    fleet.config["waitSeconds"] = 90
    fleet.clusters["east"]["evacuate"] = True
    fleet.up()
    assert [place.counts(name) for name in healthy] == [{"edge": 3, "west": 3}] * 2
    assert (place.images("fixed"), both.tags()[1:]) == ({"fixed:fix"}, ["1", "1"])

    box.cluster("west").patch(deployment("plain", both.namespace), {"spec": {"replicas": 5}})
    caused("cannot-accept", fleet.moorage("accept", "plain", code=1).stderr)
    fleet.moorage("check")
