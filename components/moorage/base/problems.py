"""What can be wrong, where it is, and how to fix it."""

import difflib
import hashlib
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from moorage.base.codes import Code
from moorage.base.secrecy import masked

Json = dict[str, Any]


@dataclass(frozen=True, order=True)
class Place:
    """A file, as the user would name it from the project's folder, and a line in it."""

    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True)
class Problem:
    """An error, a refusal or a warning."""

    code: Code
    subject: str
    """What it is about: an object, a workload, a cluster, a key or a file."""
    place: Place | None
    message: str
    fix: str = ""
    blocks: bool = True
    """False for a warning."""

    def __post_init__(self) -> None:
        for name in ("message", "fix"):
            object.__setattr__(self, name, masked(getattr(self, name)))

    def __str__(self) -> str:
        text = " ".join(filter(None, (self.message, self.fix, f"[{self.code}]")))
        return printable(f"{self.place}: {text}" if self.place else text)


def warning(code: Code, subject: str, place: Place | None, message: str, fix: str = "") -> Problem:
    return Problem(code, subject, place, message, fix, blocks=False)


def in_file(code: Code, place: Place, message: str, fix: str) -> Problem:
    """An error whose subject is the file itself."""
    return Problem(code, place.file, place, message, fix)


class MoorageError(Exception):
    """Something the user can cause and fix. It is shown without a traceback."""

    exit_code = 1

    def __init__(self, *problems: Problem) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__("\n".join(map(str, self.problems)))


class Refused(MoorageError):
    """An error in the files, or a change that would break a promise."""


class CannotRun(MoorageError):
    """The work could not start or finish: a cluster is unreachable, say."""

    exit_code = 2


def refuse_if_any(problems: Iterable[Problem]) -> None:
    if found := list(problems):
        raise Refused(*found)


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known name of which `word` may be a misspelling."""
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return by_lower[close[0]] if close else None


def suggest(word: str, known: Iterable[str]) -> str:
    """A fix for a name that is not among the known ones."""
    names = sorted(known)
    if close := closest(word, names):
        return f'Did you mean "{close}"?'
    if not names:
        return ""
    return f"Use one of: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."


def fingerprint(value: object, length: int = 6) -> str:
    """A stable digest of JSON data. It ends up in names and state, so it must never change."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def printable(text: str) -> str:
    """Names and values come from clusters, and must not be able to steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in masked(text))


@contextmanager
def without_traceback() -> Iterator[None]:
    """Pulumi's host for dynamic providers reports every error with its traceback."""
    try:
        yield
    except MoorageError as error:
        sys.tracebacklimit = 0
        raise error from None


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def abridged(names: Sequence[str], at_most: int = 12) -> str:
    """The first names, and how many more there are."""
    more = len(names) - at_most
    return ", ".join(names[:at_most]) + (f" and {more} more" if more > 0 else "")
