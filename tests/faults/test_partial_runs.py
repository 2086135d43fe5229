"""`--target` and `--exclude` make no write that skips the order or a gate."""

import pytest

from sandbox.api import new
from tests.support.codes import caused
from tests.support.objects import deployment


def only(flag, name):
    return {"args": [flag, f"**::{name}"]}


def test_a_partial_run_is_refused_and_a_destroy_is_none(plain, place, box):
    ns = place.namespace
    key = new("v1", "Secret", "key", ns, stringData={"key": "value"})
    place.start(key, on=["west"])
    plain.declare("web", deployment("web", ns), on=["edge", "west"], deletionPolicy="delete")
    plain.workloads["web"]["secrets"] = {f"{ns}/key": {"from": "live"}}
    before = place.writes()
    # Without a record yet, moorage itself would copy the Secret.
    first = plain.run("up", **only("--target", f"cluster/west/Deployment/{ns}/web"))
    assert (first.code != 0, place.writes()) == (True, before)
    plain.up()

    plain.config["stages"] = [{"name": "canary", "clusters": ["edge"]}]
    plain.workloads["web"]["images"] = {"web": "web:2"}
    before = place.writes()
    for flags in (
        only("--target", f"cluster/edge/Deployment/{ns}/web"),
        only("--exclude", "fleet/record"),
    ):
        result = plain.run("up", **flags)
        assert result.code != 0, result.text
        caused("partial-run", result.text)
        assert "Traceback" not in result.text, result.text
    assert place.writes() == before

    plain.succeed("destroy", args=["--run-program"])
    assert [box.cluster(name).read(deployment("web", ns)) for name in ("edge", "west")] == [
        None
    ] * 2


@pytest.mark.long
def test_a_template_is_not_written_without_its_policy(fleet, place):
    web = deployment("web", place.namespace, 6)
    fleet.declare("web", web, weights={"west": 2, "east": 1}, mode="federated")
    steps = fleet.up().steps
    (policy,) = (urn for _, urn in steps if ":PropagationPolicy::" in urn)
    pods = place.uids()
    fleet.workloads["web"]["placement"]["weights"] = {"west": 1, "east": 2}
    result = fleet.run("up", args=["--exclude", policy])
    assert "has left out the write" in caused("partial-run", result.text)
    assert place.uids() == pods
    fleet.up()
    assert place.counts("web") == {"west": 2, "east": 4}
