"""`promote`, Karmada's own documents, and a control plane that holds things already."""

import json
import random

from moorage.model.division import divide
from sandbox.api import dig, new
from sandbox.processes import wait_for
from tests.support import objects
from tests.support.codes import caused
from tests.support.objects import changed, config_map, deployment, policy, service, weighted

BINDINGS = "work.karmada.io/v1alpha2"


def test_nginx_is_promoted_from_a_push_and_from_a_pull_member(box, fleet, place):
    ns = place.namespace
    uses = {"envFrom": [{"configMapRef": {"name": "shared"}}]}
    place.start(config_map("shared", ns), deployment("bystander", ns), on=["west", "east"])
    place.start(changed(deployment("nginx", ns, 1), **uses), service("nginx", ns), on=["west"])
    place.start(changed(deployment("nginx-pull", ns, 1), **uses), on=["east"])
    place.settle()
    before = place.identity()
    assert (
        "+  mode: federated"
        in fleet.moorage("promote", "deploy", "nginx", "-n", ns, "-C", "west", "--dry-run").stdout
    )
    assert not list(fleet.folder.glob("stacks/dev/workloads/*"))
    fleet.moorage("promote", "deployment", "nginx", "-n", ns, "-C", "west")
    fleet.load()
    kubeconfig = f"--cluster-kubeconfig={box.cluster('east').kubeconfig}"
    fleet.moorage("promote", "deployment.v1.apps", "nginx-pull", "-n", ns, "-C", "east", kubeconfig)
    fleet.load()
    assert place.marked() == []
    fleet.up()
    assert place.identity() == before
    assert {name for *_, name in place.marked()} == {"nginx", "nginx-pull", "shared"}

    assert (
        'Did you mean "nginx"?'
        in fleet.moorage("promote", "deploy/ngnix", "-n", ns, "-C", "west", code=1).stderr
    )
    assert (
        "Karmada ignores"
        in fleet.moorage("promote", "deploy/coredns", "-nkube-system", "-Cwest", code=1).stderr
    )
    fleet.moorage("promote", "namespace", ns, "-C", "west,east")
    fleet.load()
    fleet.up()
    assert place.identity() == before
    assert ("east", "Deployment", ns, "bystander") in place.marked()


def test_documents_place_override_and_let_go(box, fleet, place):
    ns = place.namespace
    web, other = deployment("web", ns, 6), deployment("other", ns)
    placing = policy(
        "web", ns, web, placement=weighted(west=2, east=1), preserveResourcesOnDeletion=False
    )
    everywhere = policy(
        ns,
        "",
        other,
        kind="ClusterPropagationPolicy",
        placement={"clusterAffinity": {"exclude": ["edge"]}},
    )
    fleet.policies = [placing, everywhere, objects.tag_override("tags", web, "east", "east")]
    fleet.declare("web", web, mode="federated")
    fleet.declare("other", other, mode="federated")
    fleet.up()
    assert (place.counts("web"), place.images("web", "east")) == (
        {"west": 4, "east": 2},
        {"web:east"},
    )
    assert place.counts("other") == {"west": 2, "east": 2}
    fleet.assert_settled(refresh=True)

    west = place.uids("web", "west")
    fleet.policies[2] = objects.tag_override("tags", web, "east", "newer")
    assert "1 rolling restart" in fleet.up().text
    assert place.images("web", "east") == {"web:newer"}
    del fleet.policies[2]
    fleet.up()
    assert (place.images("web"), place.uids("web", "west")) == ({"web:1"}, west)

    placing["spec"]["placement"] = weighted(west=1, edge=2)
    # Without preserving, Karmada stops east's pods before edge's are ready.
    fleet.allow(caused("capacity-lost", fleet.refused("preview")))
    fleet.up()
    wait_for("east's pods to go", lambda: place.counts("web") == {"west": 2, "edge": 4})
    fleet.assert_settled()

    before = place.uids()
    fleet.succeed("destroy")
    assert (place.uids(), place.marked()) == (before, [])


def test_templates_and_policies_that_exist_are_adopted(box, fleet, place):
    ns = place.namespace
    web = changed(deployment("web", ns, 3), args=["--old"])
    placing = policy("web", ns, web, placement=weighted(west=2, east=1))
    skip = {"labels": {"namespace.karmada.io/skip-auto-propagation": "true"}}
    for body in (new("v1", "Namespace", ns, metadata=skip), placing, web):
        box.karmada.kubectl("create", "-f", "-", input=json.dumps(body))
    wait_for("Karmada to place it", lambda: len(place.uids()) == 3)
    place.settle()
    before = place.identity()

    fleet.policies = [policy("web", ns, web, placement=weighted(west=4, east=2))]
    fleet.declare("web", web, mode="federated")
    assert "weight is 4 in the files and 2 live" in fleet.refused()
    fleet.policies = [placing]
    fleet.up()
    assert place.identity() == before
    fleet.assert_settled(refresh=True)

    fleet.manifests["web"] = [deployment("web", ns, 3)]
    fleet.up()
    assert not any("args" in pod["spec"]["containers"][0] for pod in place.pods().values())
    before = place.uids()
    fleet.succeed("destroy")
    assert place.uids() == before


def test_an_edit_in_a_member_is_undone_and_one_in_the_control_plane_is_reported(box, fleet, place):
    web = deployment("web", place.namespace)
    fleet.declare("web", web, on=["west"], mode="federated")
    fleet.up()
    box.karmada.patch(web, objects.container_patch("web", image="web:9"))
    wait_for("Karmada to send it", lambda: place.images("web") == {"web:9"})
    assert "changed in the control plane" in str(fleet.report("status", code=1)["findings"])
    fleet.allow(fleet.refused())
    fleet.up()
    assert place.images("web") == {"web:1"}
    fleet.assert_settled()


def test_a_field_that_the_control_plane_would_drop_stops_the_takeover(fleet, place):
    # Behind a feature gate that is off, so the API server drops it without an error.
    body = changed(deployment("web", place.namespace), lifecycle={"stopSignal": "SIGUSR1"})
    body["spec"]["template"]["spec"]["os"] = {"name": "linux"}
    fleet.declare("web", body, on=["west"], mode="federated")
    assert "stopSignal" in caused("field-dropped", fleet.refused())
    assert not place.uids()


def test_dynamic_weights_and_spread_constraints(real_karmada, fleet, place):
    ns = place.namespace
    dynamic, spread = deployment("dynamic", ns, 6), deployment("spread", ns)
    by_room = {"replicaScheduling": {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}}
    two = {"spreadConstraints": [{"spreadByField": "cluster", "minGroups": 2, "maxGroups": 2}]}
    fleet.policies = [
        policy("dynamic", ns, dynamic, placement=by_room, preserveResourcesOnDeletion=False),
        policy("spread", ns, spread, placement=two, preserveResourcesOnDeletion=False),
    ]
    fleet.declare("dynamic", dynamic, mode="federated")
    fleet.declare("spread", spread, mode="federated")
    assert fleet.moorage("check").stdout.count("only live state can tell") == 2
    fleet.up()
    assert (len(place.uids("dynamic")), list(place.counts("spread").values())) == (6, [2, 2])
    fleet.assert_settled()
    fleet.manifests["spread"] = [changed(spread, image="spread:2")]
    fleet.up()
    assert place.images("spread") == {"spread:2"}
    before = place.uids()
    fleet.succeed("destroy")
    assert place.uids() == before


def test_the_division_equals_that_of_karmadas_scheduler(real_karmada, box, fleet, place):
    seeded, ns, karmada = random.Random(7), place.namespace, box.karmada
    skip = {"labels": {"namespace.karmada.io/skip-auto-propagation": "true"}}
    karmada.create(new("v1", "Namespace", ns, metadata=skip))
    expected, ties = {}, 0
    for number in range(240):
        names = seeded.sample(place.clusters, seeded.choice((2, 3, 3)))
        weights = {name: seeded.randint(1, seeded.choice((2, 5, 100))) for name in names}
        body = deployment(f"case{number}", ns, seeded.randint(1, seeded.choice((5, 30, 200))))
        # Suspended: the binding is all that is looked at.
        karmada.create(
            policy(
                f"case{number}",
                ns,
                body,
                placement=weighted(**weights),
                suspension={"dispatching": True},
            )
        )
        total, uid = body["spec"]["replicas"], karmada.create(body)["metadata"]["uid"]
        (expected[f"case{number}-deployment"],) = divide(total, weights, uid)
        assert expected[f"case{number}-deployment"] in divide(total, weights)
        ties += len(divide(total, weights)) - 1

    def scheduled():
        return {
            each["metadata"]["name"]: {target["name"]: target["replicas"] for target in targets}
            for each in karmada.list(BINDINGS, "resourcebindings", ns)
            if (targets := dig(each, "spec", "clusters"))
        }

    wait_for("the scheduler", lambda: len(scheduled()) == len(expected), 180)
    assert scheduled() == expected
    assert ties >= 10
