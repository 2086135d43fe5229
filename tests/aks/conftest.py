import os

import pytest

from sandbox.azure import schema
from sandbox.azure.arm import Arm
from sandbox.azure.endpoint import reader_of


@pytest.fixture(autouse=True)
def no_ambient_azure(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("ARM_", "AZURE_"))]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def arm_schema(tmp_path_factory):
    return schema.load(tmp_path_factory.mktemp("schema"))


@pytest.fixture
def arm(tmp_path, arm_schema):
    store = Arm(tmp_path / "arm")
    store.schema = arm_schema
    return store


@pytest.fixture
def reader(arm):
    with reader_of(arm) as serving:
        yield serving
