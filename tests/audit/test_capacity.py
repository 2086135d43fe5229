"""No pod stops in favour of pods that will not exist."""

import pytest

from moorage.kube.objects import Ref
from tests.support.objects import autoscaler, deployment, policy, with_spec
from tests.support.verdicts import applied, harms_of, headline_of

MODES = pytest.mark.parametrize("mode", ["managed", "federated"])
WEB = Ref.named("Deployment", "shop", "web")


@pytest.mark.parametrize(
    ("weights", "said"), [({"east": 1}, "no ready pod"), ({"east": 1, "west": 1}, "only 2 of 4")]
)
def test_the_end_of_an_evacuation_needs_the_copy_that_was_there(world, weights, said):
    world.declare(deployment("web", replicas=4), weights=weights)["placement"]["standby"] = ["edge"]
    assert world.up() == "green"
    world.clusters["east"] |= {"evacuate": True, "skip": True}
    assert world.up() == "green"
    del world.live["east"][WEB]
    world.clusters["east"] |= {"evacuate": False, "skip": False}
    refusal = world.refusal("capacity-lost")
    assert said in refusal
    assert "Its copy in east is gone" in refusal
    assert headline_of(world).startswith("BLOCKED. 1 outage,")


@MODES
@pytest.mark.parametrize("autoscaled", [False, True])
def test_a_drain_in_favour_of_a_copy_at_zero_is_an_outage(world, mode, autoscaled):
    scalers = [autoscaler("web")] if autoscaled else []
    world.run("west", deployment("web", replicas=9), *scalers)
    world.run("east", deployment("web", replicas=0), *scalers)
    overrides = {} if autoscaled else {"east": {"replicas": 0}}
    entry = world.declare(
        deployment("web", replicas=9), *scalers, on="west east", mode=mode, overrides=overrides
    )
    world.apply()
    entry["placement"]["clusters"] = ["east"]
    assert "no ready pod" in world.refusal("capacity-lost")


def test_a_drain_in_favour_of_a_skipped_cluster_is_one_too(world):
    entry = applied(world, deployment("web"), on="west east")
    world.clusters["east"]["skip"] = True
    entry["replicas"] = 1
    assert world.accepted().harms == []
    entry["placement"]["clusters"] = ["east"]
    assert harms_of(world) == [("capacity", ["web"])]


@MODES
def test_the_files_may_say_zero(world, mode):
    applied(world, deployment("web"), on="west east", mode=mode)["replicas"] = 0
    assert world.accepted().harms == []


@MODES
@pytest.mark.parametrize(("most", "started"), [(20, 9), (6, 6)])
def test_an_autoscaled_move_starts_with_the_pods_that_stop(world, mode, most, started):
    scaler = autoscaler("web", least=3)
    world.run("west", deployment("web", replicas=9), scaler)
    overrides = {
        "east": {"patch": {"HorizontalPodAutoscaler/web": {"spec": {"maxReplicas": most}}}}
    }
    entry = world.declare(deployment("web", replicas=1), scaler, mode=mode)
    world.apply()
    entry |= {"placement": {"clusters": ["east"]}, "overrides": overrides}
    plan = world.accepted()
    counts = {s.cluster: (s.verdict.before, s.verdict.after) for s in plan.steps if s.ref == WEB}
    assert counts == {"east": (0, started), "west": (9, 0)}
    assert ("capacity-lost" in {item.code for item in plan.findings.warnings}) == (started < 9)


def test_a_document_under_which_karmada_deletes_at_once_dips(world):
    web = deployment("web")

    def place(cluster):
        placement = {"clusterAffinity": {"clusterNames": [cluster]}}
        world.policies = [
            policy("p", "shop", web, placement=placement, preserveResourcesOnDeletion=False)
        ]

    place("west")
    applied(world, web, running_on="west", on=None, mode="federated")
    place("east")
    assert "no ready pod" in world.refusal("capacity-lost")


def test_a_workload_that_goes_with_its_owner_is_an_outage(world):
    owner = with_spec(deployment("owner"), replicas=0)
    entry = applied(world, owner, deployment("web"), on="west east", deletionPolicy="delete")
    uid = world.live["west"][Ref.of(owner)]["metadata"]["uid"]
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "owner", "uid": uid}
    world.live["west"][WEB]["metadata"]["ownerReferences"] = [reference]
    entry["manifests"] = [deployment("web")]
    assert "web goes down in west, because of Deployment/shop/owner" in world.refusal("outage")
