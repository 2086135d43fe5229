"""After an operation that Azure accepted and then failed, the next run announces what it sends."""

import copy
from dataclasses import replace

import pytest

from moorage.plan.aks.facts import describe_cluster
from tests.aks.bench import Bench, notes, refusals, warnings, writes
from tests.aks.bodies import cluster_body, edit
from tests.aks.test_engine import POOL, Azure
from tests.support.codes import caused

FAILED = {"pools.apps.provisioningState": "Failed"}


def after_failing(bench, spec, azure):
    """The history after a run with this spec, which left Azure and the state like this."""
    stored = describe_cluster(edit(copy.deepcopy(bench.body), azure))
    return replace(bench.history, pools=dict(stored.pools), attempt=bench.plan(spec).attempt)


@pytest.mark.parametrize("in_azure", [3, 50])
@pytest.mark.parametrize("today", [3, 10, 50])
def test_the_next_request_has_todays_value_whatever_azure_kept(in_azure, today):
    bench, azure = Bench(), FAILED | {"pools.apps.count": in_azure}
    history = after_failing(bench, {"pools.apps.count": 50}, azure)
    plan = bench.plan({"pools.apps.count": today}, azure, history)
    assert {pool: body["count"] for pool, body in writes(plan).items()} == {"apps": today}
    assert "is sent again" in notes(plan)[-1]
    assert "outside Pulumi" not in warnings(plan)
    finished = replace(history, record=plan.record, attempt=plan.attempt)
    assert not writes(
        bench.plan({"pools.apps.count": today}, {"pools.apps.count": today}, finished)
    )


def test_that_request_passes_every_guard():
    bench, spec = Bench(), {"pools.apps.count": 50}
    history = after_failing(bench, spec, spec)
    busy = spec | {"pools.apps.provisioningState": "Scaling"}
    assert refusals(bench.plan(spec, busy, history), "aks-busy")
    assert refusals(bench.plan({"pools.apps.count": 9}, {"pools.apps.count": 7}, history), "drift")


def test_a_failed_reimage_is_checked_against_budgets_again():
    bench = Bench()
    spec = {"kubernetesVersion": "1.31.2"}
    history = replace(bench.history, attempt=bench.plan(spec).attempt)
    assert "apps" in {each.pool for each in bench.plan(None, FAILED, history).drains}


def test_through_the_engine_a_revert_never_sends_the_failed_body_again(box, tmp_path):
    azure = Azure(box, tmp_path / "project")
    names = ("reverted", "retried", "created")
    azure.found(**{name: cluster_body(f"failed-{name}") for name in names})
    azure.up()
    for name in names:
        azure.edit(
            name,
            {"pools.big": POOL | {"count": 50}} if name == "created" else {"pools.apps.count": 50},
        )
        azure.arm.fail_next_write(azure.ids[name])
    assert azure.run("up", args=["--continue-on-error"]).text.count("QuotaExceeded") >= 3
    assert azure.state.count('"initErrors"') == 3

    azure.edit("reverted", {"pools.apps.count": 3})
    azure.edit("created", {"pools.big.count": 2})
    text = azure.up().text
    assert (text.count("is sent again"), bool(caused("aks-failed", text))) == (3, True)
    sent = [[r.body["properties"]["count"] for r in azure.arm.writes(azure.ids[n])] for n in names]
    assert sent == [[50, 3], [50, 50], [50, 2]]
    assert "aks-failed" not in azure.assert_settled().text
