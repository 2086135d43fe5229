import json

import pytest

from sandbox.api import dig, new
from sandbox.cloud import NO_ADDRESS
from sandbox.processes import SandboxError, wait_for

NAMESPACE = "untidy"


@pytest.fixture(scope="module")
def west(box):
    west = box.cluster("west")
    namespace = west.create(new("v1", "Namespace", NAMESPACE))
    yield west
    west.delete(namespace)


def test_the_image_decides_when_a_pod_is_ready_and_jobs_complete(west):
    def ready():
        found = west.list("apps/v1", "deployments", NAMESPACE)
        return {d["metadata"]["name"] for d in found if d["status"].get("readyReplicas")}

    for image in ("never-ready", "slow-start", "ordinary"):
        west.kubectl("-n", NAMESPACE, "create", "deployment", image, f"--image={image}")
    west.kubectl("-n", NAMESPACE, "create", "job", "once", "--image=job")
    wait_for("the slow pod", lambda: "slow-start" in ready())
    assert ready() == {"ordinary", "slow-start"}
    assert west.get("batch/v1", "jobs", "once", NAMESPACE)["status"]["succeeded"] == 1


def test_load_balancers_get_addresses_unless_marked_and_claims_get_volumes(west):
    kind, spec = ("v1", "Service"), {"type": "LoadBalancer", "ports": [{"port": 80}]}
    marked = {"annotations": {NO_ADDRESS: "true"}}
    pending = west.create(new(*kind, "pending", NAMESPACE, metadata=marked, spec=spec))
    served = west.create(new(*kind, "served", NAMESPACE, spec=spec))
    wait_for("an address", lambda: dig(west.read(served), "status", "loadBalancer", "ingress"))
    assert west.read(pending)["status"]["loadBalancer"] == {}

    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "3Gi"}}}
    claim = west.create(new("v1", "PersistentVolumeClaim", "data", NAMESPACE, spec=size))
    capacity = wait_for("a volume", lambda: west.read(claim)["status"].get("capacity"))
    assert capacity == {"storage": "3Gi"}


def test_the_audit_log_has_what_users_wrote_and_were_refused(west):
    earlier = len(west.writes())
    manifest = json.dumps(new("v1", "ConfigMap", "audited", NAMESPACE))
    west.kubectl("create", "--dry-run=server", "-f", "-", input=manifest)
    west.kubectl("create", "-f", "-", input=manifest)
    with pytest.raises(SandboxError, match="already exists"):
        west.kubectl("create", "-f", "-", input=manifest)
    seen = [(w["verb"], w["name"], w["code"], w["dryRun"]) for w in west.writes()[earlier:]]
    assert seen == [
        ("create", "audited", 201, True),
        ("create", "audited", 201, False),
        ("create", "audited", 409, False),
    ]
