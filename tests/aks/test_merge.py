"""Edits, drift and Azure's own changes, as the planner tells them apart."""

from dataclasses import replace

import pytest

from tests.aks.bench import NEVER_APPLIED, Bench, notes, refusals, warnings, word_in, writes
from tests.aks.bodies import REMOVE, SPOT_KEY, SPOT_TAINT

CHANNEL = {"autoUpgradeProfile.upgradeChannel": "stable"}
SPOT = {
    "pools.spot": {
        "scaleSetPriority": "Spot",
        "nodeLabels": {SPOT_KEY: "spot"},
        "nodeTaints": [SPOT_TAINT],
    }
}


def running(version):
    keys = ["kubernetesVersion", "currentKubernetesVersion"]
    for pool in ("system", "apps", "burst"):
        keys += [f"pools.{pool}.orchestratorVersion", f"pools.{pool}.currentOrchestratorVersion"]
    return dict.fromkeys(keys, version)


@pytest.mark.parametrize(
    ("before", "azure"),
    [
        ({}, {"pools.burst.count": 8}),
        ({}, {"pools.apps.nodeImageVersion": "AKSUbuntu-newer"}),
        ({}, {"httpProxyConfig.noProxy": ["localhost", "10.0.0.0/16", "corp.example.invalid"]}),
        ({}, {"tags.policy": "added", "metricsProfile.costAnalysis.enabled": False}),
        (
            {},
            {"pools.apps.vmSize": "standard_d4ds_v5", "networkProfile.loadBalancerSku": "standard"},
        ),
        ({}, {"pools.apps.powerState.code": "Stopped", "pools.apps.count": 0}),
        ({}, {"powerState.code": "Stopped", "pools.apps.count": 0, "pools.system.count": 0}),
        (CHANNEL, running("1.31.7")),
        ({"kubernetesVersion": "1.30"}, {"currentKubernetesVersion": "1.30.9"}),
    ],
)
def test_azures_own_changes_are_no_drift(before, azure):
    bench = Bench(before)
    for history in (bench.history, NEVER_APPLIED):
        plan = bench.plan(azure=azure, history=history)
        assert writes(plan) == {}
        assert not warnings(plan)
        assert plan.record == bench.history.record


def test_a_write_after_an_automatic_upgrade_sends_the_versions_that_run():
    change = {"tags.a": "b", "pools.apps.count": 4, "pools.web": {"vmSize": "x", "count": 1}}
    sent = writes(Bench(CHANNEL).plan(change, running("1.31.7")))
    assert sent[None]["kubernetesVersion"] == "1.31.7"
    assert sent["apps"]["orchestratorVersion"] == sent["web"]["orchestratorVersion"] == "1.31.7"


def test_an_upgrade_in_the_portal_is_reported_and_cannot_be_overwritten():
    plan = Bench().plan(azure=running("1.31.7"))
    assert writes(plan) == {}
    assert '"1.31.7" in Azure and "1.30.4" in the spec' in warnings(plan, "drift")
    assert "overwrite:" not in warnings(plan)


def test_a_cluster_in_the_middle_of_an_upgrade_is_adopted():
    bench = Bench({"kubernetesVersion": "1.31.2", "provisioningState": "Upgrading"})
    assert writes(bench.adoption) == {}


def test_a_portal_edit_is_reported_and_stays_until_its_word_is_allowed():
    bench, azure = Bench(), {"pools.apps.count": 5}
    plan = bench.plan({"pools.apps.nodeLabels.new": "x"}, azure)
    assert writes(plan)["apps"]["count"] == 5
    assert "count is 5 in Azure and 3 in the spec" in warnings(plan, "drift")
    allow = [word_in(warnings(plan))]
    assert writes(bench.plan(azure=azure, allow=allow))["apps"]["count"] == 3
    assert writes(bench.plan(azure={"pools.apps.count": 6}, allow=allow)) == {}


def test_a_field_that_changed_on_both_sides_is_refused_until_allowed():
    bench, change, azure = Bench(), {"tags.team": "mine"}, {"tags.team": "theirs"}
    refusal = refusals(bench.plan(change, azure), "drift")
    assert '"theirs" in Azure and "mine" in the spec' in refusal
    assert (
        writes(bench.plan(change, azure, allow=[word_in(refusal)]))[None]["tags"]["team"] == "mine"
    )


def test_an_edit_that_azure_already_has_writes_nothing():
    change = {"tags.team": "both", "pools.apps.count": 5}
    assert writes(Bench().plan(change, change)) == {}


def test_an_edit_back_to_the_stored_value_still_differs_from_the_stored_inputs():
    bench, azure = Bench(), {"pools.apps.count": 5}
    history = replace(bench.history, record=bench.plan(azure, azure).record)
    stored = history.pools["apps"].settings
    for _ in range(3):
        plan = bench.plan(azure=azure, history=history)
        sent = writes(plan)["apps"]
        assert sent != stored
        assert {key: value for key, value in sent.items() if value not in ({}, [])} == (
            history.pools["apps"].settings
        )
        stored = sent
        history = replace(history, record=replace(history.record, blanks=plan.record.blanks))


def test_a_removed_tag_goes_and_a_tag_of_someone_elses_stays():
    sent = writes(Bench().plan({"tags.team": REMOVE}, {"tags.policy": "x"}))
    assert sent[None]["tags"] == {"cost_centre": "17", "policy": "x"}


def test_an_explicit_empty_value_reaches_the_request():
    change = {"pools.apps.nodeLabels": {}, "pools.apps.nodeTaints": [], "autoScalerProfile": {}}
    sent = writes(Bench().plan(change))
    assert (sent["apps"]["nodeLabels"], sent["apps"]["nodeTaints"]) == ({}, [])
    assert sent[None]["autoScalerProfile"] == {}


@pytest.mark.parametrize("key", ["tags", "sku", "networkProfile", "pools.apps.nodeTaints"])
def test_a_removed_key_changes_nothing_and_says_so(key):
    plan = Bench().plan({key: REMOVE})
    assert writes(plan) == {}
    assert "left the spec, and stays" in warnings(plan, "setting-stays")


def test_an_add_on_keeps_azures_letter_case():
    change = {"addonProfiles.omsAgent": REMOVE, "addonProfiles.omsagent": {"enabled": True}}
    sent = writes(Bench().plan(change))[None]["addonProfiles"]
    assert sorted(sent) == ["azurepolicy", "omsAgent"]
    assert sent["omsAgent"] == {"enabled": True, "config": {"useAADAuth": "true"}}


def test_a_no_proxy_edit_keeps_azures_entries_and_announces_the_reimage():
    azure = {"httpProxyConfig.noProxy": ["konnectivity", "localhost", "corp.example.invalid"]}
    plan = Bench().plan({"httpProxyConfig.noProxy": ["localhost", "new"]}, azure)
    assert writes(plan)[None]["httpProxyConfig"]["noProxy"] == ["konnectivity", "localhost", "new"]
    assert "REIMAGES every pool (10 nodes)" in notes(plan)[0]
    assert plan.drains


def test_a_spot_pool_keeps_its_label_and_taint():
    change = {"pools.spot.nodeLabels": {"a": "b"}, "pools.spot.nodeTaints": ["c=d:NoExecute"]}
    plan = Bench(SPOT).plan(change)
    assert writes(plan)["spot"]["nodeLabels"] == {SPOT_KEY: "spot", "a": "b"}
    assert writes(plan)["spot"]["nodeTaints"] == [SPOT_TAINT, "c=d:NoExecute"]
    assert "EVICTS" in "".join(notes(plan))


def test_a_taint_from_the_portal_survives_an_edit_of_the_list():
    azure = {"pools.apps.nodeTaints": ["a=b:NoSchedule", "portal=x:NoSchedule"]}
    plan = Bench().plan({"pools.apps.nodeTaints": ["mine=y:NoSchedule"]}, azure)
    assert writes(plan)["apps"]["nodeTaints"] == ["portal=x:NoSchedule", "mine=y:NoSchedule"]
    assert "portal=x" in warnings(plan, "drift")


def test_only_edits_that_reimage_say_so():
    plan = Bench().plan({"pools.apps.osSKU": "AzureLinux", "pools.system.count": 4})
    assert sorted(notes(plan)) == [
        'west, pool apps: REIMAGES 3 nodes, and their pods restart: osSKU "Ubuntu" -> "AzureLinux"',
        "west, pool system: count 3 -> 4",
    ]


def test_a_pinned_pool_stays_behind_and_is_reported():
    plan = Bench().plan({"kubernetesVersion": "1.31", "pools.apps.orchestratorVersion": "1.30.4"})
    assert list(writes(plan)) == [None, "system", "burst"]
    assert "pool apps: it stays at 1.30.4" in warnings(plan, "pool-stays-behind")


def test_the_new_system_pool_is_written_before_the_old_one_steps_down():
    change = {
        "pools.system.mode": "User",
        "pools.zeta": {"mode": "System", "vmSize": "x", "count": 2},
    }
    assert list(writes(Bench().plan(change))) == ["zeta", "system"]


def test_a_pool_deleted_in_the_portal_is_created_again_only_when_allowed_after_a_refresh():
    bench, azure = Bench(), {"pools.apps": REMOVE}
    plan = bench.plan(azure=azure)
    assert writes(plan) == {}
    allow = [word_in(warnings(plan, "deleted-outside"))]
    assert "pulumi refresh" in refusals(bench.plan(azure=azure, allow=allow), "stale-state")
    pools = {name: pool for name, pool in bench.history.pools.items() if name != "apps"}
    again = bench.plan(azure=azure, history=replace(bench.history, pools=pools), allow=allow)
    assert again.pools["apps"].action == "create"


def test_a_pool_from_the_portal_is_imported_only_as_it_is():
    azure = {"pools.extra": {"count": 2}}
    assert "pool extra" in warnings(Bench().plan(azure=azure), "pool-not-in-spec")
    assert Bench().plan(azure, azure).pools["extra"].action == "import"
    assert "adopting changes nothing" in refusals(
        Bench().plan({"pools.extra.count": 5}, azure), "aks-adoption-differs"
    )


def test_an_observed_cluster_reports_differences_and_refuses_none():
    plan = Bench().plan({"dnsPrefix": "x"}, {"pools.extra": {}}, NEVER_APPLIED, mode="observed")
    assert writes(plan) == {}
    assert 'dnsPrefix is "west" in Azure and "x" in the spec' in warnings(plan, "observed-differs")
    assert "pool extra" in warnings(plan, "observed-differs")


def test_a_write_warns_of_settings_that_the_api_version_lacks():
    bench = Bench({"futureProfile.enabled": True})
    assert not warnings(bench.plan())
    assert "lacks futureProfile" in warnings(bench.plan({"tags.a": "b"}), "unknown-aks-setting")
