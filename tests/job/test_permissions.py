"""The roles in examples/roles are enough for what the manual says, and the reader cannot write."""

import re
from dataclasses import replace

import yaml

from sandbox.api import kubeconfig, new
from tests.releases.support import CHARTS, listed, upgrade
from tests.support.codes import caused
from tests.support.objects import changed, config_map, deployment, service
from tests.support.projects import ROOT

RBAC = "rbac.authorization.k8s.io"
DEFINITIONS = ("apiextensions.k8s.io/v1", "customresourcedefinitions")


def sign_in(cluster, namespace, folder):
    """The keys of a stack's cluster, for an account that has no rights yet."""
    cluster.ensure(new("v1", "ServiceAccount", "pipeline", namespace))
    token = cluster.kubectl("create", "token", "pipeline", "-n", namespace).strip()
    path = folder / f"{cluster.name}.kubeconfig"
    path.write_text(kubeconfig({cluster.name: replace(cluster.access, token=token)}))
    return {"kubeconfig": {"path": str(path)}}


def grant(cluster, role, namespace, everywhere):
    body = yaml.safe_load((ROOT / f"examples/roles/{role}.yaml").read_text())
    cluster.ensure(body)
    binding = new(
        f"{RBAC}/v1",
        "ClusterRoleBinding" if everywhere else "RoleBinding",
        f"{namespace}-{role}",
        None if everywhere else namespace,
        roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": body["metadata"]["name"]},
        subjects=[{"kind": "ServiceAccount", "name": "pipeline", "namespace": namespace}],
    )
    return cluster.create(binding)


def test_the_example_roles_are_enough(box, fleet, place, tmp_path):
    ns, west = place.namespace, box.cluster("west")
    place.start(deployment("web", ns), service("web", ns), on=["west"])
    place.settle()
    fleet.clusters["west"] |= sign_in(west, ns, tmp_path)
    reader = grant(west, "reader", ns, everywhere=True)
    try:
        custom = [each["spec"]["names"]["kind"] for each in west.list(*DEFINITIONS)]
        skipped = [f"--skip={kind}" for kind in (*custom, "ServiceAccount", "ClusterRoleBinding")]
        fleet.clusters.pop("east"), fleet.clusters.pop("edge")
        fleet.moorage("discover", "-n", ns, *skipped)
        fleet.load()
        fleet.up()
        before = place.identity()

        web, *rest = fleet.manifests["web"]
        fleet.manifests["web"] = [changed(web, image="web:2"), *rest]
        fleet.declare("new", deployment("new", ns), config_map("new", ns), on=["west"])
        preview = fleet.succeed("preview", refresh=True).text
        assert "1 rolling restart" in preview and "a dry run is forbidden" in preview
        assert not fleet.report("review")["blocked"]
        assert {each["kind"] for each in fleet.report("status", code=1)["findings"]} == {"pending"}
        assert re.search(
            r'serviceaccount:.*:pipeline" cannot (create|patch|update) resource', fleet.refused()
        )
        assert place.identity() == before

        grant(west, "writer", ns, everywhere=False)
        assert "Receipt: 0 pods kept, 2 restarted, 2 started" in fleet.up().text
        fleet.assert_settled()
    finally:
        west.delete(reader)


def test_without_secrets_a_release_is_previewed_and_not_taken(box, plain, place, tmp_path):
    ns, west = place.namespace, box.cluster("west")
    upgrade(west, ns, "front", CHARTS / "front")
    place.settle()
    plain.discover(ns, contexts=["west"])
    plain.clusters["west"] = sign_in(west, ns, tmp_path)
    reader = grant(west, "reader", ns, everywhere=True)
    try:
        custom = [f"--skip={each['spec']['names']['kind']}" for each in west.list(*DEFINITIONS)]
        plain.config["clusters"] = {"west": plain.clusters["west"]}
        review = plain.report("review")
        assert [each["action"] for each in review["releases"]] == ["park"]
        assert "Helm's records in west" in " ".join(review["notChecked"])
        assert "Secret" in caused("forbidden", plain.refused())
        assert set(listed(west, ns)) == {"front"}
        plain.workloads = {}
        found = plain.moorage("discover", "-n", ns, *custom)
        assert "its Helm releases" in caused("not-taken", found.stderr)
        assert "observed" in found.stdout
    finally:
        west.delete(reader)
