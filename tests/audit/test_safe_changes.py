"""The audit finds no harm in a safe change to real applications."""

import pytest
import yaml

from moorage.kube.objects import Ref, dig
from tests.plan.bench import Bench

APPLICATIONS = (
    "sock-shop/complete-demo.yaml",
    "aks-store/aks-store-all-in-one.yaml",
    "online-boutique/kubernetes-manifests.yaml",
)


def goes_down_in_any_rollout(body):
    spec = body["spec"]
    is_single = body["kind"] == "StatefulSet" and spec.get("replicas", 1) == 1
    return is_single or dig(spec, "strategy", "type") == "Recreate"


@pytest.mark.parametrize("mode", ["managed", "federated"])
@pytest.mark.parametrize("application", APPLICATIONS)
def test_a_new_image_is_refused_only_where_no_pod_would_be_left(shared, application, mode):
    documents = yaml.safe_load_all((shared / "data/workloads" / application).read_text())
    bodies = [body for body in documents if body and body["kind"] not in ("Namespace", "Secret")]
    bench = Bench()
    for body in bodies:
        body["metadata"]["namespace"] = "shop"
    bench.run("west east", *bodies)
    bench.declare(*bodies, on="west east", mode=mode)
    bench.forbidden = {"Secret"}
    bench.apply()

    controllers = [body for body in bodies if body["kind"] in ("Deployment", "StatefulSet")]
    for body in controllers:
        body["spec"]["template"]["spec"]["containers"][0]["image"] += "-next"
    refused = {(problem.code, problem.subject) for problem in bench.plan().findings.refusals}
    expected = filter(goes_down_in_any_rollout, controllers)
    assert refused == {("outage", str(Ref.of(body))) for body in expected}
