"""Work on several clusters at once."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from moorage.base.problems import CannotRun, MoorageError

T = TypeVar("T")
_AT_ONCE = 16


def in_parallel(names: Iterable[str], read: Callable[[str], T]) -> dict[str, T]:
    """Every cluster's failure is reported, not only the first."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        pending = {name: pool.submit(read, name) for name in names}
    errors = [
        error for each in pending.values() if isinstance(error := each.exception(), MoorageError)
    ]
    if len(errors) > 1:
        raise CannotRun(*(problem for error in errors for problem in error.problems))
    return {name: each.result() for name, each in pending.items()}
