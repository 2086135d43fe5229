"""Hand refusals to the engine."""

from collections.abc import Iterator
from contextlib import contextmanager

import pulumi

from moorage.base.problems import MoorageError


@contextmanager
def as_run_errors() -> Iterator[None]:
    """Only raising stops a run: after a logged error, the engine deletes what is unregistered."""
    try:
        yield
    except MoorageError as error:
        raise pulumi.RunError(str(error)) from None
