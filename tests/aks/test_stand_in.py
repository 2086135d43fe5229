"""The stand-in has the traps of the real provider and of AKS, or it would pass anything."""

import pytest

from sandbox.azure import diff, schema
from sandbox.azure.service import ArmError
from tests.aks.bodies import REMOVE, cluster_body, cluster_id, edit, leaves, pool_body

WEST = cluster_id("west")


@pytest.fixture(autouse=True)
def west(arm):
    arm.add(cluster_body())


@pytest.mark.parametrize(
    ("old", "new", "replaces"),
    [
        ({"location": "West Europe"}, {"location": "westeurope"}, []),
        ({"sku": {"tier": "Paid"}}, {"sku": {"tier": "Standard"}}, []),
        ({"resourceName": "West"}, {"resourceName": "west"}, [True]),
        ({}, {"tags": {}}, [False]),
        ({"networkProfile": {}}, {"networkProfile": {"podCidr": "x"}}, [True]),
        ({"linuxProfile": {"a": "1"}}, {"linuxProfile": {"a": "2"}}, [True]),
        ({"linuxProfile": {"a": "1"}}, {"linuxProfile": {"a": "1", "b": "2"}}, [False]),
        ({"windowsProfile": {"a": "1"}}, {}, [True]),
    ],
)
def test_the_diff_replaces_where_the_provider_does(old, new, replaces):
    assert [change.replaces for change in diff.changes(schema.CLUSTER, old, new)] == replaces


def test_a_refresh_adds_inputs_that_the_program_never_set():
    assert diff.refreshed({"a": 1}, {"a": 1, "b": 1}, {"a": 1, "b": 2}) == {"a": 1, "b": 2}


def test_a_put_loses_what_it_omits_but_for_add_ons(arm):
    omitted = dict.fromkeys(["tags", "httpProxyConfig", "addonProfiles"], REMOVE)
    arm.send("PUT", WEST, edit(cluster_body(), omitted))
    after = leaves(arm.cluster(WEST))
    assert after["addonProfiles.azurepolicy.enabled"] is True
    assert not any(path.startswith(("tags", "httpProxyConfig")) for path in after)


def test_a_stale_pool_list_undoes_scaling(arm):
    with arm.portal(WEST) as cluster:
        edit(cluster, {"pools.apps.count": 8})
    arm.send("PUT", WEST, cluster_body())
    assert leaves(arm.cluster(WEST))["pools.apps.count"] == 3


@pytest.mark.parametrize(
    ("azure", "request_", "said"),
    [
        ({"pools.apps": REMOVE}, {}, "new agent pool"),
        ({"powerState.code": "Stopped"}, {}, "stopped"),
        ({"pools.apps.provisioningState": "Scaling"}, {}, "409"),
        ({}, {"kubernetesVersion": "1.32"}, "skipped"),
        ({}, {"kubernetesVersion": "1.29"}, "downgrade"),
        ({"autoUpgradeProfile.upgradeChannel": "patch"}, {"kubernetesVersion": "1.31"}, "alone"),
        ({}, {"pools.apps.orchestratorVersion": "1.31"}, "must stay"),
        ({}, {"pools.apps.maxPods": 30}, "maxPods"),
        ({}, {"pools.burst.count": REMOVE}, "count is required"),
        ({}, {"pools.system.mode": "User"}, "one system pool"),
    ],
)
def test_arm_rejects_and_records(arm, azure, request_, said):
    with arm.portal(WEST) as cluster:
        edit(cluster, azure)
    with pytest.raises(ArmError, match=said):
        arm.send("PUT", WEST, edit(cluster_body(), request_))
    assert [write.status >= 400 for write in arm.writes(WEST)] == [True]
    assert arm.cluster(WEST) == cluster


def test_a_second_operation_is_rejected_while_one_runs(arm):
    with arm._operation(WEST.lower()), pytest.raises(ArmError, match="409"):
        arm.send("PUT", f"{WEST}/agentPools/web", {"properties": pool_body("web")})
