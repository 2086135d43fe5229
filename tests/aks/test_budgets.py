"""Which PodDisruptionBudgets stop a drain."""

from dataclasses import replace

import pytest

from moorage.base.findings import Findings
from moorage.plan.aks.guard_budgets import guard_budgets
from tests.aks.bench import Bench, refusals, warnings, word_in
from tests.aks.bodies import REMOVE, edit

UPGRADE = {"kubernetesVersion": "1.31.2"}
NOT_READY = {"Pod.status.conditions": []}


def judged(change, objects=None, **config):
    cluster = {
        "PodDisruptionBudget": {
            "metadata": {"namespace": "shop", "name": "cart"},
            "spec": {"selector": {"matchLabels": {"app": "cart"}}},
            "status": {"expectedPods": 1, "disruptionsAllowed": 0},
        },
        "Pod": {
            "metadata": {"labels": {"app": "cart"}},
            "spec": {"nodeName": "n"},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        },
        "Node": {"metadata": {"name": "n", "labels": {"kubernetes.azure.com/agentpool": "apps"}}},
    }
    edit(cluster, objects or {})
    plan = Bench(marked=["aks/west/pools/apps"]).plan(change, **config)
    found = guard_budgets(plan.model, plan.drains, lambda _version, kind, _ns: [cluster[kind]])
    return replace(plan, findings=Findings.of(plan.findings, found))


@pytest.mark.parametrize(
    ("change", "objects"),
    [
        (UPGRADE, {}),
        (UPGRADE, NOT_READY),
        ({"pools.apps.osSKU": "AzureLinux"}, {}),
        ({"pools.apps.count": 2}, {}),
        ({"pools.apps": REMOVE}, {}),
        ({"apiServerAccessProfile.enableVnetIntegration": True}, {}),
        ({"httpProxyConfig.httpProxy": "http://other.example.invalid/"}, {}),
    ],
)
def test_a_budget_that_holds_a_pod_on_a_drained_node_refuses(change, objects):
    assert "PodDisruptionBudget shop/cart" in refusals(
        judged(change, objects), "budget-blocks-drain"
    )


@pytest.mark.parametrize(
    ("change", "objects"),
    [
        (UPGRADE, {"PodDisruptionBudget.status.disruptionsAllowed": 1}),
        (UPGRADE, {"Pod.metadata.labels.app": "other"}),
        (UPGRADE, {"Pod.status.phase": "Succeeded"}),
        (UPGRADE, {"Pod.metadata.ownerReferences": [{"kind": "DaemonSet"}]}),
        (
            UPGRADE,
            {**NOT_READY, "PodDisruptionBudget.spec.unhealthyPodEvictionPolicy": "AlwaysAllow"},
        ),
        ({**UPGRADE, "pools.apps.orchestratorVersion": "1.30.4"}, {}),
    ],
)
def test_a_budget_that_the_drain_does_not_meet_is_no_obstacle(change, objects):
    assert not refusals(judged(change, objects))


def test_an_allow_word_accepts_one_upgrade_only():
    allow = [word_in(refusals(judged(UPGRADE)))]
    accepted = judged(UPGRADE, allow=allow)
    assert not refusals(accepted)
    assert "shop/cart" in warnings(accepted)
    assert refusals(judged({"kubernetesVersion": "1.31.3"}, allow=allow))
