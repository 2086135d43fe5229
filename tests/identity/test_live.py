"""A cluster is known by its identity, on real API servers, and judged by UIDs."""

import pytest

from sandbox.processes import end_session, wait_for
from tests.karmada.scenes import ready_members
from tests.releases.support import CHARTS, listed, upgrade
from tests.support.codes import caused
from tests.support.objects import changed, config_map, deployment, service
from tests.support.projects import Project, hosted, reached


def by_file(box, cluster):
    """Return the keys of a cluster that is reached through a kubeconfig of its own."""
    return {"kubeconfig": {"path": str(box.cluster(cluster).kubeconfig)}}


def status_codes(project):
    return {finding["code"] for finding in project.report("status", code=1)["findings"]}


def deletions(place):
    return [write for write in place.writes() if write["verb"] == "delete"]


def kill_before_it_saves(project):
    """Run `up` without checkpoints, and kill it once it has done all its work."""

    def kill(text, session):
        if "Receipt" in text:
            end_session(session)

    program = project.folder / "__main__.py"
    original = program.read_text()
    # An output that is still open keeps the engine from saving before the kill arrives.
    program.write_text(
        f"{original}\nimport asyncio, pulumi\npulumi.export('_', asyncio.sleep(120))"
    )
    project.save()
    assert project.box.pulumi("up", project.folder, checkpoints=False, on_line=kill).code
    program.write_text(original)
    project.command("pulumi", "cancel", "--yes", "--stack=dev")


def test_one_cluster_under_other_names(box, plain, place):
    web = deployment("web", place.namespace, replicas=3)
    place.start(web, on=["west"])
    place.settle()
    deleting = {"deletionPolicy": "delete"}
    plain.config["clusters"] = reached(west=None)
    plain.declare("web", web, on=["west"], **deleting)
    plain.up()
    before = place.identity()

    plain.clusters["admin"] = by_file(box, "west")
    plain.declare("web", web, on=["admin"], **deleting)
    assert "admin is the same cluster as west" in caused("same-cluster", plain.refused())

    del plain.clusters["west"]
    plain.workloads["web"]["placement"]["onLeave"] = "delete"
    assert "`deletionPolicy: retain`" in caused("same-cluster", plain.refused())

    plain.config["clusters"] = reached(west=None)
    plain.declare("web", web, on=["west"])
    plain.up()
    plain.config["clusters"] = {"admin": by_file(box, "west")}
    plain.declare("web", web, on=["admin"])
    assert "Verdict" not in plain.up().text
    assert place.identity() == before
    assert "cluster/west" not in plain.state


def test_a_context_that_leads_elsewhere(box, plain, place):
    web = deployment("web", place.namespace)
    settings = config_map("settings", place.namespace)
    place.start(web, on=["west", "east"])
    place.start(settings, on=["west"])
    place.settle()
    plain.config["clusters"] = {"main": by_file(box, "west")}
    plain.declare("web", web, settings, on=["main"], deletionPolicy="delete")
    plain.up()
    before = place.identity()
    writes_in_east = len(box.cluster("east").writes())

    plain.clusters["main"] = by_file(box, "east")
    plain.manifests["web"] = [changed(web, image="web:2"), settings]
    refusal = plain.refused()
    assert "main now leads to another cluster" in caused("another-cluster", refusal)
    assert status_codes(plain) == {"another-cluster"}
    assert len(box.cluster("east").writes()) == writes_in_east, "not even a dry run"
    assert place.identity() == before

    plain.manifests["web"] = [web, settings]
    plain.allow(refusal)
    plain.up()
    pods, objects = place.identity()
    assert objects.pop(("east", "ConfigMap", place.namespace, "settings"))
    assert (pods, objects) == before

    del plain.clusters["main"]["allow"]
    plain.manifests["web"] = [
        changed(web, image="web:2"),
        config_map("settings", place.namespace, key="2"),
    ]
    plain.up()
    assert (place.images("web", "west"), place.images("web", "east")) == ({"web:1"}, {"web:2"})
    assert place.uids(on="west") <= pods
    assert not deletions(place)


def test_a_release_that_a_killed_run_parked(box, plain, place):
    west = box.cluster("west")
    upgrade(west, place.namespace, "front", CHARTS / "front")
    place.settle()
    plain.discover(place.namespace, contexts=["west"])
    plain.config["clusters"] = reached(west=None)
    taking_over = plain.workloads
    pods = place.uids()

    kill_before_it_saves(plain)
    assert listed(west, place.namespace) == {}

    plain.workloads = {}
    assert f"{place.namespace}/front in west" in caused("unsaved-takeover", plain.refused())
    assert status_codes(plain) == {"unsaved-takeover"}

    plain.workloads = taking_over
    plain.up()
    plain.workloads = {}
    plain.up()
    assert set(listed(west, place.namespace)) == {"front"}
    assert place.uids() == pods


@pytest.mark.long
def test_a_new_workload_that_a_killed_run_federated(fleet, place):
    web = deployment("web", place.namespace)
    place.start(web, on=["west", "east"])
    place.settle()
    fleet.up()
    before = place.identity()
    fleet.declare("web", web, on=["west", "east"], mode="federated")
    taking_over = fleet.workloads
    kill_before_it_saves(fleet)
    assert len(place.marked()) == 2

    fleet.workloads = {}
    assert f"Deployment/{place.namespace}/web" in caused("unsaved-takeover", fleet.refused())
    assert status_codes(fleet) == {"unsaved-takeover"}

    fleet.workloads = taking_over
    fleet.up()
    fleet.workloads = {}
    fleet.up()
    assert (place.identity(), place.marked()) == (before, [])


@pytest.mark.long
def test_a_rebuilt_cluster_has_its_release_parked(box, plain, place):
    west = box.cluster("west")
    east = box.cluster("east")
    for cluster in (west, east):
        upgrade(cluster, place.namespace, "front", CHARTS / "front")
    front = west.get("v1", "services", "front", place.namespace)
    east.patch(service("front", place.namespace), {"spec": {"ports": front["spec"]["ports"]}})
    place.settle()
    pods = place.uids()
    plain.discover(place.namespace, contexts=["west"])
    plain.config["clusters"] = reached(west=None)
    plain.up()

    plain.clusters["west"] = by_file(box, "east")
    plain.allow(plain.refused())
    plain.up()
    assert listed(east, place.namespace) == {}
    del plain.clusters["west"]["allow"]
    plain.assert_settled()
    plain.succeed("destroy")
    assert (listed(west, place.namespace), set(listed(east, place.namespace))) == ({}, {"front"})
    assert place.uids() == pods


@pytest.mark.long
@pytest.mark.parametrize("join", ["push", "pull"])
def test_a_rebuilt_member_joins_again(box, real_karmada, own_karmada, place, tmp_path, join):
    """Karmada's own programs are needed: their watches on the old cluster are what is at stake."""
    web = deployment("web", place.namespace)
    address = service("web", place.namespace)
    place.start(web, address, on=["west", "edge"])
    place.start(address, on=["east"])
    place.settle()
    clusters = reached(host=None, edge="push") | {"main": by_file(box, "west") | {"join": join}}
    project = Project(box, tmp_path / "fleet", clusters, hosted(box))
    divided = {"mode": "federated", "weights": {"main": 1, "edge": 1}, "replicas": 4}
    project.declare("web", web, address, **divided)
    try:
        project.up()
        pods, objects = place.identity()

        project.clusters["admin"] = by_file(box, "edge")
        assert "admin is the same cluster as edge" in caused("same-cluster", project.refused())
        del project.clusters["edge"]
        project.workloads["web"]["placement"] = {"weights": {"main": 1, "admin": 1}}
        project.clusters["admin"]["join"] = "push"
        assert "remove its `join`" in caused("same-cluster", project.refused())
        del project.clusters["admin"]
        project.clusters.update(reached(edge="push"))
        project.declare("web", web, address, **divided)

        project.clusters["main"] |= by_file(box, "east")
        refusal = project.refused()
        assert "main now leads" in caused("another-cluster", refusal)
        project.allow(refusal)
        assert "main was rebuilt, and joins again" in project.up().text
        assert ready_members(box.karmada) == {"main": join.title(), "edge": "Push"}
        assert place.counts("web") == {"west": 2, "east": 2, "edge": 2}
        assert place.uids(on="west") | place.uids(on="edge") == pods
        assert all(place.identity()[1][key] == kept for key, kept in objects.items())
        del project.clusters["main"]["allow"]
        project.assert_settled()

        project.manifests["web"] = [changed(web, image="web:2"), address]
        project.up()
        assert (place.images("web", "west"), place.images("web", "east")) == ({"web:1"}, {"web:2"})
        box.cluster("east").delete(address)
        wait_for("Karmada to watch the new cluster", lambda: box.cluster("east").read(address))
    finally:
        project.succeed("destroy")
        clear_karmada_from(box.cluster("west"), join)


def clear_karmada_from(cluster, join):
    """Remove what stays in a member that was replaced, so that other tests can join it."""
    if join == "pull":
        cluster.helm("uninstall", "karmada-agent", "--namespace=karmada-system")
    namespaces = ("karmada-cluster", "karmada-system")
    cluster.kubectl("delete", "namespace", *namespaces, "--ignore-not-found")
    for kind in ("clusterroles", "clusterrolebindings"):
        for body in cluster.list("rbac.authorization.k8s.io/v1", kind):
            if body["metadata"]["name"].startswith("karmada-"):
                cluster.kubectl("delete", kind, body["metadata"]["name"])
