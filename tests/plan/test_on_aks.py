"""Workloads on AKS: nodes that are yet to be made, and what is tied to one cluster."""

import pytest

from moorage.kube.objects import with_metadata
from sandbox.api import new
from tests.support.objects import deployment, service

POOL = "kubernetes.azure.com/agentpool"
GPU = {"vmSize": "Standard_NC6s_v3", "count": 0, "availabilityZones": ["1", "2"]}
DNS_LABEL = "service.beta.kubernetes.io/azure-dns-label-name"


def selecting(bench, **labels):
    bench.declare(deployment("web", pod={"nodeSelector": labels}))


@pytest.mark.parametrize(
    ("pool", "key", "value", "fits"),
    [
        (GPU, "topology.kubernetes.io/zone", "westeurope-2", True),
        (GPU, "topology.kubernetes.io/zone", "westeurope-3", False),
        (GPU, "kubernetes.azure.com/accelerator", "nvidia", True),
        (GPU | {"vmSize": "Standard_D4ds_v5"}, "kubernetes.azure.com/accelerator", "nvidia", False),
        (GPU, "kubernetes.azure.com/os-sku", "Ubuntu", True),
        (GPU, "kubernetes.azure.com/os-skew", "Ubuntu", False),
        ({"type": "VirtualMachines"}, "kubernetes.io/arch", "arm64", True),
    ],
)
def test_an_empty_pool_gets_the_labels_of_aks(bench, pool, key, value, fits):
    bench.pools = {"west": {"next": pool}}
    selecting(bench, **{POOL: "next", key: value})
    assert bench.accepted() if fits else bench.refusal("no-node")


def test_under_node_auto_provisioning_only_a_pinned_pod_is_refused(bench):
    selecting(bench, **{"karpenter.sh/capacity-type": "spot"})
    assert bench.refusal("no-node")
    made = {"labels": {"karpenter.sh/nodepool": "default"}}
    bench.put("west", new("v1", "Node", "made", metadata=made))
    assert "has to make a node" in bench.warning("no-node")
    selecting(bench, **{POOL: "nowhere"})
    assert bench.refusal("no-node")


@pytest.mark.parametrize(
    "body",
    [
        with_metadata(service("web"), annotations={DNS_LABEL: "shop"}),
        service("web", type="LoadBalancer", loadBalancerIP="192.0.2.1"),
        with_metadata(
            new("v1", "ServiceAccount", "web", "shop"),
            annotations={"azure.workload.identity/client-id": "1"},
        ),
    ],
)
def test_what_belongs_to_one_cluster_is_a_warning_in_a_new_one(bench, body):
    bench.declare(body, on="west")
    assert not bench.apply().findings.warnings
    bench.declare(body, on="west east")
    assert "in east gets the same" in bench.warning("does-not-travel")
