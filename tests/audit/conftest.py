import pytest

from sandbox.api import new
from tests.plan.world import World


@pytest.fixture
def world():
    """The model of a fleet, with a default storage class in each cluster."""
    world = World()
    is_default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    for name in world.clusters:
        world.put(name, new("storage.k8s.io/v1", "StorageClass", "default", metadata=is_default))
    return world
