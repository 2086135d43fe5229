"""Work on several clusters or objects at once."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from moorage.base.problems import CannotRun, MoorageError, Refused

K = TypeVar("K")
T = TypeVar("T")
_AT_ONCE = 16


def in_parallel(names: Iterable[K], work: Callable[[K], T]) -> dict[K, T]:
    """Do `work` for each name at once, and raise with every failure, not only the first."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        pending = {name: pool.submit(work, name) for name in names}
    errors = [e for each in pending.values() if isinstance(e := each.exception(), MoorageError)]
    if len(errors) > 1:
        failure = CannotRun if any(isinstance(each, CannotRun) for each in errors) else Refused
        raise failure(*(problem for error in errors for problem in error.problems))
    return {name: each.result() for name, each in pending.items()}
