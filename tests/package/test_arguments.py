"""What a program can get wrong in its use of a Fleet. Pulumi's mocks are enough for this."""

import subprocess
import sys

import pytest

from tests.support.codes import caused

PROGRAM = """
import pulumi, moorage
from pulumi.output import UNKNOWN

class Mocks(pulumi.runtime.Mocks):
    def new_resource(self, args):
        return args.name, args.inputs
    def call(self, args):
        return {}

pulumi.runtime.set_mocks(Mocks())
"""


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("moorage.Fleet('a', {'clusters': pulumi.Output.from_input(UNKNOWN)})", "output-argument"),
        ("for name in 'ab': moorage.Fleet(name, {'clusters': {}})", "second-fleet"),
    ],
)
def test_a_wrong_use_of_a_fleet_is_refused(line, code):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM + line], capture_output=True, text=True, check=False
    )
    assert "RunError" in caused(code, done.stderr)
