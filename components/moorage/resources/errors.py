"""Hand refusals to the engine."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import pulumi

from moorage.problems import MoorageError


@contextmanager
def as_run_errors() -> Iterator[None]:
    """Only raising stops a run: after a logged error, the engine deletes what is unregistered."""
    try:
        yield
    except MoorageError as error:
        raise pulumi.RunError(str(error)) from None


@contextmanager
def without_traceback() -> Iterator[None]:
    """Pulumi's host for dynamic providers reports every error with its traceback."""
    try:
        yield
    except MoorageError as error:
        sys.tracebacklimit = 0
        raise error from None
