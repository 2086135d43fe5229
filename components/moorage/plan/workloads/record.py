"""What the last run set out to apply. It tells an edit from drift, and a move from a stranger.

The provider's own state cannot: a refresh writes drift into its inputs, and it knows nothing of
the copies that Karmada makes. The record is written before anything else in a run.
"""

import base64
import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from moorage.base.problems import CannotRun, Json, Problem, fingerprint
from moorage.base.stack_state import StackState
from moorage.kube.cleaning import content
from moorage.kube.objects import Ref
from moorage.model.workload_config import Mode, OnLeave
from moorage.plan.resource_names import CONTROL_PLANE, RECORD, as_stored

FORMAT = 1
Key = tuple[str, Ref]
"""A cluster and an object."""


@dataclass(frozen=True)
class Departure:
    """How a cluster left an object's placement."""

    how: OnLeave
    mark: str | None
    """`UID/version` of the live object at that moment. None if there was none."""

    def is_of(self, live: Json) -> bool:
        """Whether this is the object that left, and not a later one of the same name."""
        return self.mark is not None and self.mark.rpartition("/")[0] == live["metadata"]["uid"]


@dataclass(frozen=True)
class RecordedCopy:
    """One copy, template or policy. Its field names are stored data."""

    body: Json = field(repr=False)
    mode: Mode
    workload: str = ""
    counts: list[int] = field(default_factory=list)
    """Where a tie decides the replicas, the possible ones."""
    unwritten: str | None = None
    """The live object's version when a write was planned. If it still has that version, the
    write never happened, so the difference is ours and not drift."""
    held: bool = False
    deletable: bool = False
    departure: Departure | None = None
    admitted: dict[str, str] = field(default_factory=dict)
    """The fields that the cluster stores otherwise than they were sent, with a digest of each."""

    def is_due(self, live: Json) -> bool:
        """Whether a run meant to write this object, and did not get that far."""
        return self.unwritten is not None and self.unwritten == version_of(live)


@dataclass(frozen=True)
class Record:
    copies: Mapping[Key, RecordedCopy] = field(default_factory=dict)
    writes: Sequence[str] = ()
    """The last writes that moorage made itself, in words. A change makes a step in the preview."""
    packed: str | None = field(default=None, compare=False, repr=False)

    @classmethod
    def from_state(cls, state: StackState) -> "Record":
        entry = state.entries.get(RECORD)
        if not (stored := entry and entry.outputs.get("input")):
            return cls()
        if stored["format"] > FORMAT:
            message = "A later release of moorage wrote this stack's state."
            raise CannotRun(Problem("newer-state", RECORD, None, message, "Upgrade moorage."))
        rows = json.loads(zlib.decompress(base64.b64decode(stored["copies"])))
        copies = {(name or CONTROL_PLANE, Ref.of(row["body"])): _read(row) for name, row in rows}
        return cls(copies, stored.get("writes") or (), stored["copies"])

    def pack(self, before: "Record") -> str:
        """The copies as text. Another zlib may pack them differently, so equal ones are reused."""
        if before.packed and before.copies == self.copies:
            return before.packed
        rows = [(as_stored(key[0]), _row(self.copies[key])) for key in sorted(self.copies)]
        return base64.b64encode(zlib.compress(json.dumps(rows).encode())).decode()


def version_of(live: Json) -> str:
    """A digest that changes with every edit of an object, and not with its status."""
    meta = live["metadata"]
    edition = meta.get("generation") or meta.get("resourceVersion")
    return fingerprint([meta.get("uid"), edition, content(live)], 12)


def _row(copy: RecordedCopy) -> Json:
    left = copy.departure and {"left": copy.departure.how, "left_at": copy.departure.mark}
    row = vars(copy) | {"departure": None} | (left or {})
    return {key: value for key, value in row.items() if value}


def _read(row: Json) -> RecordedCopy:
    how, mark = row.pop("left", None), row.pop("left_at", None)
    return RecordedCopy(**row, departure=how and Departure(how, mark))
