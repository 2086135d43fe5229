"""Run `helm` and `kubectl`. Nothing passes through a shell."""

import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field

from moorage.base.problems import CannotRun, Json, Place, Problem

_SECONDS = 300
_WHERE_FROM = {"helm": "Install Helm 3 or 4", "kubectl": "Install kubectl"}


class ProgramFailed(Exception):
    """Holds what the program said."""


@dataclass(frozen=True)
class Rendered:
    """What a chart or an overlay gave for one set of inputs."""

    renderer: str
    objects: list[Json] = field(repr=False)
    again: list[Json] = field(repr=False)
    """A second rendering, which shows what is random."""
    chart: str = ""
    version: str = ""
    digest: str = ""
    hooks: dict[str, list[str]] = field(default_factory=dict)
    crds: list[Json] = field(default_factory=list, repr=False)
    stand_ins: tuple[str, ...] = ()
    """What `objects` got in place of the secret values."""


def run(line: list[str], place: Place, env: Mapping[str, str] | None = None) -> str:
    """Return what it printed. Default `env`: the user's, with their logins."""
    try:
        done = subprocess.run(
            line,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
            timeout=_SECONDS,
        )
    except OSError as error:
        message = f"Cannot run `{line[0]}`: {error.strerror}."
        fix = f"{_WHERE_FROM[line[0]]}, and put it on PATH. Only `moorage vendor` needs it."
        raise CannotRun(Problem("missing-program", line[0], place, message, fix)) from None
    except subprocess.TimeoutExpired:
        raise ProgramFailed(f"it did not finish in {_SECONDS} seconds") from None
    if done.returncode:
        said = (each.strip() for each in done.stderr.splitlines())
        text = " ".join(each for each in said if each and "--debug" not in each)
        raise ProgramFailed(text.removeprefix("Error: ").removeprefix("error: ").rstrip("."))
    return done.stdout
