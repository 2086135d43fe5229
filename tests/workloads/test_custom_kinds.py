"""Letting go of a CRD, whose deletion in the control plane deletes every template of its kind."""

import re

import pytest

from sandbox.api import new
from sandbox.processes import wait_for
from tests.support.codes import caused
from tests.support.objects import definition, policy
from tests.support.watching import is_marked


@pytest.fixture
def herd(box, fleet, place):
    """A custom resource in west, federated with its CRD by a policy that does not preserve."""
    group, west = f"{place.namespace}.example.org", box.cluster("west")
    kind = definition("Herd", group)
    body = new(f"{group}/v1", "Herd", "cows", place.namespace, spec={"size": 3})
    west.create(kind)
    west.kubectl("wait", "--for=condition=Established", f"crd/herds.{group}")
    west.create(body)
    only_west = {"clusterAffinity": {"clusterNames": ["west"]}}
    fleet.policies = [
        policy(
            "cows", place.namespace, body, placement=only_west, preserveResourcesOnDeletion=False
        )
    ]
    fleet.declare("kind", kind, on=["west"], mode="federated")
    fleet.declare("herd", body, mode="federated")
    fleet.up()
    assert is_marked(west.read(body))
    yield kind, west.read(body)
    west.delete(kind)


def assert_let_go(box, kind, before):
    west = box.cluster("west")
    after = west.read(before)
    assert after and after["metadata"]["uid"] == before["metadata"]["uid"]
    assert not is_marked(after) and not is_marked(west.read(kind))


def test_a_kind_is_let_go_of_without_the_garbage_collector(box, fleet, herd):
    fleet.workloads.clear()
    fleet.policies.clear()
    with box.lagging_garbage_collector():
        text = fleet.up().text
    assert_let_go(box, *herd)
    order = re.findall(r" federation/(preserve/)?(Herd|CustomResourceDefinition)\S* deleted ", text)
    kinds = ("Herd", "CustomResourceDefinition")
    assert order == [(prefix, kind) for kind in kinds for prefix in ("preserve/", "")], text


def test_a_crd_stays_while_the_control_plane_has_other_templates_of_its_kind(
    box, fleet, place, herd
):
    kind, ours = herd
    theirs = box.karmada.create(new(ours["apiVersion"], "Herd", "goats", place.namespace))
    fleet.workloads.clear()
    fleet.policies.clear()
    assert "goats" in caused("unasked-deletion", fleet.refused("preview"))
    assert "goats" in caused("unasked-deletion", fleet.refused("destroy"))
    assert box.karmada.read(theirs) == theirs

    # The way on that the refusal names.
    name = f"federation/CustomResourceDefinition/{kind['metadata']['name']}"
    urn = re.search(rf'"(urn:[^"]*::{re.escape(name)})"', fleet.state)[1]
    drop = ["pulumi", "state", "delete", urn, "--target-dependents", "--stack=dev", "--yes"]
    box.run(drop, fleet.folder)
    fleet.succeed("destroy")
    assert box.karmada.read(theirs) == theirs

    box.karmada.delete(kind)
    wait_for("Karmada to let go of the CRD", lambda: not is_marked(box.cluster("west").read(kind)))
    assert_let_go(box, kind, ours)
