"""AKS upgrades in stages, through the real engine and against the stand-in for Azure."""

from tests.aks.bodies import cluster_body
from tests.aks.test_engine import Azure
from tests.support.codes import caused

NAMES = ("first", "second", "third")


def test_an_upgrade_that_fails_in_the_first_stage_leaves_the_others_unwritten(box, tmp_path):
    azure = Azure(box, tmp_path / "project")
    azure.found(**{name: cluster_body(f"staged-{name}") for name in NAMES})
    azure.up()
    azure.config["stages"] = [
        {"name": "canary", "clusters": ["first"]},
        {"name": "next", "clusters": ["second"]},
        {"name": "last", "clusters": ["third"], "approval": True},
    ]
    for name in NAMES:
        azure.edit(name, {"kubernetesVersion": "1.31.2"})
    for flags in ([], ["--continue-on-error"]):
        azure.arm.fail_next_write(azure.ids["first"])
        result = azure.run("up", args=flags)
        assert (result.code != 0, "QuotaExceeded" in result.text) == (True, True)
        assert [bool(azure.writes(name)) for name in NAMES] == [True, False, False], result.text

    result = azure.up()
    caused("aks-failed", result.text)
    assert [bool(azure.writes(name)) for name in NAMES] == [True, True, False]
    asked = [each.path for each in azure.arm.writes() if "staged-" in each.path]
    assert asked == sorted(asked, key=lambda path: "staged-second" in path)
    assert not azure.succeed("preview").steps
    azure.up(env={"MOORAGE_APPROVE": result.outputs["rollout"]["word"]})
    assert {azure.live(name)["properties"]["kubernetesVersion"] for name in NAMES} == {"1.31.2"}
    azure.assert_settled()
