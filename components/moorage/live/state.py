"""Read the last applied state from inside the Pulumi program."""

import time
from weakref import WeakKeyDictionary

import pulumi

from moorage.applied import LastApplied
from moorage.problems import CannotRun, Json, Problem

_READ = "pulumi:pulumi:readStackResourceOutputs"
_ATTEMPTS = 6
_BY_RUN: WeakKeyDictionary[pulumi.Resource, LastApplied] = WeakKeyDictionary()


def read_last_applied() -> LastApplied:
    """Read once per run: a later read would also show what this run wrote."""
    run = pulumi.runtime.get_root_resource()
    assert run is not None, "only a Pulumi program has a last applied state"
    if run not in _BY_RUN:
        _BY_RUN[run] = LastApplied.from_outputs(_resources())
    return _BY_RUN[run]


def _resources() -> Json:
    """The engine may be writing the checkpoint just now, and some backends then show half of it."""
    stack = f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
    for attempt in range(_ATTEMPTS):
        try:
            answer = pulumi.runtime.invoke(_READ, {"stackName": stack})
        except Exception as error:
            # The SDK raises a plain Exception for whatever the engine reports.
            reason = str(error).rpartition("returned an error: ")[2]
            time.sleep(0.2 * (attempt + 1))
        else:
            return dict((answer.value or {}).get("outputs") or {})
    raise CannotRun(Problem(None, f"Cannot read the stack's state: {reason}.", "Run again."))
