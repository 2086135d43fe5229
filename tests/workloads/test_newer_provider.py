"""Users' provider is newer than the sandbox's. These tests put its known differences in place."""

from sandbox.api import new
from tests.support.objects import deployment


def as_created_since_4_29(karmada, body):
    """By a plain create, under the provider's own name."""
    entries = karmada.read(body)["metadata"]["managedFields"]
    ours = next(each for each in entries if each["manager"] == "moorage")
    ours |= {"manager": "pulumi-kubernetes", "operation": "Update"}
    karmada.patch(body, {"metadata": {"managedFields": entries}})


def test_a_field_that_leaves_the_files_goes(box, fleet, place):
    ns, west = place.namespace, box.cluster("west")
    selector = {"selector": {"matchLabels": {"app": "web"}}}
    web = deployment("web", ns)
    web["metadata"]["labels"] = {"passing": "true"}
    budget = new("policy/v1", "PodDisruptionBudget", "web", ns, spec=selector | {"minAvailable": 1})
    fleet.declare("web", web, budget, on=["west"], mode="federated")
    fleet.up()
    before = place.uids()
    for body in (web, budget):
        as_created_since_4_29(box.karmada, body)

    # The provider updates the Deployment. It would replace the budget, so moorage writes that.
    del web["metadata"]["labels"]
    budget["spec"] = selector | {"maxUnavailable": 1}
    fleet.up()
    assert west.read(budget)["spec"] == budget["spec"]
    assert "passing" not in box.karmada.read(web)["metadata"]["labels"]
    assert place.uids() == before
    fleet.assert_settled()
