"""Bounded waits that say what they wait for."""

import time
from collections.abc import Callable

from moorage.base.problems import CannotRun, Problem

_REPORT_EVERY_SECONDS = 15
_SHOWN = 10
_FIRST_PAUSE = 0.2
# A role that was only just bound takes a moment to count. Beyond that, waiting mends no 403.
_NEW_RIGHTS_SECONDS = 15


def wait_until(
    pending: Callable[[], list[str]],
    what: str,
    seconds: float,
    fix: str,
    report: Callable[[str], None] | None = None,
) -> None:
    """Poll until `pending` lists nothing. A cluster that cannot be read counts as pending.

    If that lasts to the end, the error has a second problem: why it could not be read.
    """
    started = reported = time.monotonic()
    pause, most = _FIRST_PAUSE, 0
    last_allowed = started
    while True:
        unreadable: tuple[Problem, ...] = ()
        try:
            waiting = pending()
        except CannotRun as error:
            unreadable = error.problems
            waiting = [problem.message for problem in unreadable]
        if not any(problem.code == "forbidden" for problem in unreadable):
            last_allowed = time.monotonic()
        elif time.monotonic() - last_allowed >= min(seconds, _NEW_RIGHTS_SECONDS):
            raise CannotRun(*unreadable)
        if not waiting:
            return
        more = [f"and {len(waiting) - _SHOWN} more"] if len(waiting) > _SHOWN else []
        listed = "; ".join(line.rstrip(".") for line in waiting[:_SHOWN] + more)
        now, most = time.monotonic(), max(most, len(waiting))
        if now - started >= seconds:
            message = f"Waited {seconds:g} s for {what}: {listed}."
            raise CannotRun(Problem("timed-out", what, None, message, fix), *unreadable[:1])
        if report and now - reported >= _REPORT_EVERY_SECONDS:
            done = f"{most - len(waiting)} of {most} done, " if most > 1 else ""
            report(f"Waiting for {what} ({done}{now - started:.0f} of {seconds:g} s): {listed}")
            reported = now
        # Where things get done, look again when the rest should be.
        done_so_far = most - len(waiting)
        left = (now - started) * len(waiting) / done_so_far if done_so_far else pause
        time.sleep(min(pause, max(left, _FIRST_PAUSE)))
        pause = min(pause * 1.3, 2)
