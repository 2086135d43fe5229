"""Install, join, upgrade, renew, rebuild and leave. None of it may touch a member's pods."""

import pytest

from sandbox.api import ApiError, dig, new
from sandbox.processes import wait_for
from tests.karmada.scenes import (
    CLUSTERS,
    as_admin,
    as_agent,
    inventory,
    is_etcds_volume,
    ready_members,
    running_fleet,
)
from tests.support.codes import caused
from tests.support.objects import changed, config_map
from tests.support.projects import Project, changed_resources, hosted, reached

JOINS = {"west": "push", "east": "pull", "edge": "pull"}


def test_a_control_planes_whole_life(box, own_karmada, place, tmp_path):
    project = running_fleet(box, place, tmp_path / "fleet", JOINS, version="v1.17.5")
    taint = {"key": "edge", "effect": "NoSchedule"}
    project.clusters["edge"] |= {
        "labels": {"tier": "edge"},
        "region": "north",
        "zones": ["a"],
        "taints": [taint],
    }
    place.start(config_map("unrelated", place.namespace))
    before = place.identity()
    held = {name: inventory(box.cluster(name)) for name in ("host", *JOINS)}
    settings = project.config["controlPlane"]
    try:
        karmada = as_admin(project.up())
        assert ready_members(karmada) == {name: join.title() for name, join in JOINS.items()}
        edge = karmada.get(CLUSTERS, "clusters", "edge")
        assert (
            edge["metadata"]["labels"]["tier"],
            edge["spec"]["region"],
            edge["spec"]["zones"],
        ) == ("edge", "north", ["a"])
        assert {
            s["metadata"]["name"] for s in karmada.list("v1", "secrets", "karmada-cluster")
        } == {"west", "west-impersonator"}
        agent = as_agent(box.cluster("east"))
        assert agent.list("work.karmada.io/v1alpha1", "works", "karmada-es-east")
        for target in (
            ("work.karmada.io/v1alpha1", "works", "karmada-es-edge"),
            ("v1", "secrets", "karmada-cluster"),
        ):
            with pytest.raises(ApiError, match="forbidden"):
                agent.list(*target)
        project.assert_settled(refresh=True)

        settings["version"] = "v1.19.0"
        assert caused("karmada-upgrade", project.refused())
        settings["version"] = "v1.18.1"
        order = [urn.split("::")[-1] for _, urn in project.up().steps]
        assert order.index("karmada/release") < order.index("karmada/agent/east")

        expiry = project.report("status")["certificates"]
        settings["endpoint"] = f"https://localhost:{box.karmada_port}"
        settings["certificates"] = {"validityDays": 3000, "renewBeforeDays": 1000}
        assert "New certificates under the same CA" in project.up().text
        renewed = project.report("status")["certificates"]
        assert {name for name in expiry if renewed[name] == expiry[name]} == {
            "ca",
            "front-proxy-ca",
        }
        project.assert_settled()
        assert place.identity() == before

        box.lose_karmada_data()
        assert "The control plane has lost its data" in project.up().text
        assert place.identity() == before
        project.assert_settled()

        project.workloads["web"]["placement"]["clusters"] = ["west", "edge"]
        del project.clusters["east"]["join"]
        assert ("delete", "karmada/member/east") in changed_resources(project.up())
        assert place.identity() == before
        assert {cluster for cluster, *_ in place.marked()} == {"west", "edge"}

        project.manifests["web"][0] = changed(project.manifests["web"][0], image="web:2")
        project.up()
        assert (place.images("web", "edge"), place.images("web", "east")) == ({"web:2"}, {"web:1"})
        before = place.identity()
    finally:
        project.succeed("destroy")
    assert (place.identity(), place.marked()) == (before, [])

    def left_behind():
        found = (
            (name, each) for name in held for each in inventory(box.cluster(name)) - held[name]
        )
        return [
            (name, each)
            for name, each in found
            if each[1] != place.namespace and not (name == "host" and is_etcds_volume(*each))
        ]

    wait_for("the garbage collector", lambda: not left_behind(), 30)


def test_what_is_refused_before_an_install(box, own_karmada, tmp_path):
    clusters = reached(host=None, west="push", east="push") | {
        # By another way, so that only the cluster itself can show it.
        "twin": {"kubeconfig": {"path": str(box.cluster("west").kubeconfig)}, "join": "push"}
    }
    project = Project(box, tmp_path / "fleet", clusters, hosted(box))
    east = box.cluster("east")
    east.ensure(new("v1", "Namespace", "karmada-cluster"))
    account = east.create(new("v1", "ServiceAccount", "karmada-other", "karmada-cluster"))
    try:
        refusal = project.refused()
    finally:
        east.delete(account)
        east.kubectl("delete", "namespace", "karmada-cluster")
    assert "twin is the same cluster as the member west" in caused("same-cluster", refusal)
    assert "east belongs to another Karmada" in caused("other-karmada", refusal)
    assert not box.cluster("host").get(
        "apps/v1", "deployments", "karmada-apiserver", "karmada-system"
    )


def test_the_components_stand_alone(box, own_karmada, tmp_path):
    project = Project(box, tmp_path / "alone")
    args = {
        "settings": hosted(box, components=["descheduler"], storage={"deletionPolicy": "delete"}),
        "clusters": reached(host=None, west="push"),
    }
    program = (
        "import pulumi, moorage\npulumi.export('kubeconfig', moorage.ControlPlane('karmada', "
        f"{args!r}).kubeconfig)"
    )
    (project.folder / "__main__.py").write_text(program)
    host = box.cluster("host")
    try:
        assert ready_members(as_admin(project.up())) == {"west": "Push"}
        estimator = host.get(
            "apps/v1", "deployments", "karmada-scheduler-estimator-west", "karmada-system"
        )
        assert dig(estimator, "spec", "template", "spec", "containers")[0]["image"].endswith(
            ":v1.18.1"
        )
        project.assert_settled()
    finally:
        project.succeed("destroy")
    wait_for(
        "etcd's claim to go",
        lambda: not host.list("v1", "persistentvolumeclaims", "karmada-system"),
        30,
    )


def test_members_of_an_existing_karmada_pass_the_same_gate(box, fleet):
    fleet.clusters["west"]["labels"] = {"tier": "prod"}
    fleet.clusters["east"]["join"] = "push"
    refusal = fleet.refused()
    assert 'its labels.tier is unset in the control plane but "prod" here' in refusal
    assert 'its join is "pull" in the control plane but "push" here' in refusal
    fleet.config["controlPlane"] = {"kubeconfig": {"context": "host"}}
    assert caused("not-karmada", fleet.refused())
