"""Hand refusals to the engine."""

from collections.abc import Iterator
from contextlib import contextmanager

import pulumi

from moorage.base.findings import Findings
from moorage.base.problems import MoorageError, refuse_if_any


@contextmanager
def as_run_errors() -> Iterator[None]:
    """Only raising stops a run: after a logged error, the engine deletes what is unregistered."""
    try:
        yield
    except MoorageError as error:
        raise pulumi.RunError(str(error)) from None


def announce(component: pulumi.Resource, findings: Findings, *notes: str) -> None:
    """Log a plan's warnings and notes, then raise its refusals."""
    for each in findings.warnings:
        pulumi.log.warn(str(each), component)
    for note in filter(None, notes):
        pulumi.log.info(note, component)
    refuse_if_any(findings.refusals)
