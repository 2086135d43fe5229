import pytest

from tests.plan.bench import Bench


@pytest.fixture
def bench():
    return Bench()
