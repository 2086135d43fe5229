import pytest

from tests.stages.both_modes import BothModes
from tests.support.fake_prometheus import FakePrometheus


@pytest.fixture
def prometheus():
    fake = FakePrometheus()
    yield fake
    fake.close()


@pytest.fixture
def both(fleet, place):
    return BothModes(fleet, place)
