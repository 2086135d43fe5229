"""What runs set out to apply, and how far they got. docs/architecture.md draws the states.

It tells an edit from drift, and a move from a stranger. The provider's own state cannot: a refresh
writes drift into its inputs, and it knows nothing of the copies that Karmada makes.
A run stores the record before anything else, and its number after its last wait.
"""

import base64
import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from moorage.base.problems import CannotRun, Json, Problem, fingerprint
from moorage.base.stack_state import StackState
from moorage.kube.cleaning import content
from moorage.kube.comparing import differences
from moorage.kube.objects import Ref, replicas, with_replicas
from moorage.kube.patching import same
from moorage.model.workload_config import Mode, OnLeave
from moorage.plan.resource_names import CONTROL_PLANE, FINISHED, RECORD, as_stored

FORMAT = 2
Key = tuple[str, Ref]
"""A cluster and an object."""
Progress = Literal["intended", "written", "seen ready", "let go"]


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
class Intent:
    """A write that no run has seen through yet. Its field names are stored data."""

    earlier: list[Json] = field(default_factory=list, repr=False)
    """The other contents of ours that the cluster may hold, oldest first."""
    creates: bool = False
    must_be_ready: bool = False
    sealed: bool = False
    """One of the earlier contents holds a secret."""
    evacuates: bool = False
    """It is part of an evacuation, or of the way back."""


@dataclass(frozen=True)
class RecordedCopy:
    """One copy, template or policy. Its field names are stored data."""

    body: Json = field(repr=False)
    mode: Mode
    workload: str = ""
    counts: list[int] = field(default_factory=list)
    """Where a tie decides the replicas, the possible ones."""
    held: bool = False
    deletable: bool = False
    deletes_data: bool = False
    """The files had `deleteData`, so its deletion may take claims and CRDs."""
    departure: Departure | None = None
    admitted: dict[str, str] = field(default_factory=dict)
    """The fields that the cluster stores otherwise than they were sent, with a digest of each."""
    intent: Intent | None = None
    written: bool = field(default=False, compare=False)
    """The cluster holds what was intended. Only `as_found` sets this."""
    sealed: bool = False
    """The body holds a secret, which a later run's config may no longer know."""
    owes_restart: str = ""
    """The ConfigMap or Secret that changed while `restartOnChange` could not roll this copy."""
    recreations: int = 0
    """How often it was created again on request, so that one word does it once."""
    covers: list[str] = field(default_factory=list)
    """The evacuated clusters that its count allows for."""
    overridden: dict[str, str] = field(default_factory=dict, compare=False)
    """The fields that overrides set, with a digest of the values that they hide."""
    unwritten: str | None = field(default=None, compare=False)
    """Format 1's intent: the version of the live object when a write was planned."""

    @property
    def progress(self) -> Progress:
        if self.departure:
            return "let go"
        return "seen ready" if not self.intent else "written" if self.written else "intended"

    def as_found(self, live: Json | None) -> "RecordedCopy":
        """This entry with the body that really reached the cluster, of all that runs meant."""
        if live and self.unwritten and self.unwritten == version_of(live):
            return replace(self, body=content(live), intent=Intent([self.body]), sealed=True)
        if not (live and self.intent):
            return self
        known = [*self.intent.earlier, self.body]
        body = min(known, key=lambda each: _distance(each, live))
        return replace(
            self,
            body=body,
            # In mid-move, a copy has its new content at its old size.
            counts=[*self.counts, *(n for each in known if (n := replicas(each)) is not None)],
            intent=Intent(known, must_be_ready=self.intent.must_be_ready),
            written=same(body, self.body),
            sealed=self.sealed or self.intent.sealed,
        )


@dataclass(frozen=True)
class Identity:
    """What a cluster is known by. Its field names are stored data."""

    uid: str = ""
    """That of its namespace kube-system. It is empty if no run was allowed to read that."""
    objects: tuple[str, ...] = ()
    """The UIDs of some objects that it had when it was taken as a rebuilt cluster."""

    @classmethod
    def from_stored(cls, stored: Json) -> "Identity":
        return cls(stored.get("uid", ""), tuple(stored.get("objects", ())))

    def as_stored(self) -> Json:
        fields = {"uid": self.uid, "objects": list(self.objects)}
        return {key: value for key, value in fields.items() if value}


@dataclass(frozen=True)
class Record:
    copies: Mapping[Key, RecordedCopy] = field(default_factory=dict)
    writes: Sequence[str] = ()
    """The last writes that moorage made itself, in words. A change makes a step in the preview."""
    run: int = 0
    """The number of the last run that had something to see through."""
    finished: int = 0
    """That of the last one that did."""
    stack: str = ""
    """`PROJECT/STACK`, as it was when the first record was stored."""
    stored: Json | None = field(default=None, compare=False, repr=False)
    """What state holds, as long as the copies are the same."""
    identities: Mapping[str, Identity] = field(default_factory=dict)
    """The cluster that each name stands for."""

    @classmethod
    def from_state(cls, state: StackState) -> "Record":
        stored, finished = (state.input_of(name) for name in (RECORD, FINISHED))
        if not stored:
            return cls(finished=finished or 0)
        if stored["format"] > FORMAT:
            message = "A later release of moorage wrote this stack's state."
            raise CannotRun(Problem("newer-state", RECORD, None, message, "Upgrade moorage."))
        rows = json.loads(zlib.decompress(base64.b64decode(stored["copies"])))
        run = stored.get("run", 0)
        copies = {
            (name or CONTROL_PLANE, Ref.of(row["body"])): _read(row, run == finished)
            for name, row in rows
        }
        clusters = stored.get("clusters", {})
        return cls(
            copies,
            writes=stored.get("writes") or (),
            run=run,
            finished=finished or 0,
            stack=stored.get("stack", ""),
            stored=stored,
            identities={name: Identity.from_stored(known) for name, known in clusters.items()},
        )

    def followed_by(
        self, copies: Mapping[Key, RecordedCopy], writes: Sequence[str], stack: str
    ) -> "Record":
        """The record of the next run."""
        own = replace(self, writes=writes or self.writes, stack=stack)
        # A record from before `overridden` gets it with the next change, and needs no step for it.
        if copies == self.copies and all(
            self.copies[key].overridden in ({}, each.overridden)
            and same(self.copies[key].body, each.body)
            for key, each in copies.items()
        ):
            return own
        busy = any(each.intent and not each.held for each in copies.values())
        run = max(self.run, self.finished) + 1 if busy else self.run
        return replace(own, copies=copies, run=run, stored=None)

    def as_input(self) -> Json:
        """What to store. Another zlib may pack equal copies differently, so those are reused."""
        if self.stored:
            kept = {key: value for key, value in self.stored.items() if key != "clusters"}
            # A new identity is stored with the next change, so that it needs no step of its own.
            stored_names = self.stored.get("clusters", ())
            return kept | {"writes": list(self.writes)} | self._clusters_input(stored_names)
        rows = [(as_stored(key[0]), _row(self.copies[key])) for key in sorted(self.copies)]
        packed = base64.b64encode(zlib.compress(json.dumps(rows).encode())).decode()
        own = {"copies": packed, "writes": list(self.writes), "run": self.run, "stack": self.stack}
        return {"format": FORMAT, **own, **self._clusters_input(self.identities)}

    def _clusters_input(self, names: Iterable[str]) -> Json:
        """Return the key that holds the identities of these clusters, or no key if none has one."""
        clusters = {
            name: self.identities[name].as_stored() for name in names if name in self.identities
        }
        return {"clusters": clusters} if clusters else {}


def intending(before: RecordedCopy | None, body: Json, live: Json | None) -> Intent:
    """The intent to write `body` over an entry as it was found."""
    if not (before and live):
        return Intent()
    known = before.intent.earlier if before.intent else [before.body]
    if (count := replicas(live)) is not None and count in before.counts:
        known = [*known, with_replicas(before.body, count)]
    # The files may go back and forth between failed runs.
    earlier: list[Json] = []
    for content_before in known:
        if not any(same(content_before, listed) for listed in (body, *earlier)):
            earlier.append(content_before)
    return Intent(earlier)


def version_of(live: Json) -> str:
    """A digest that changes with every edit of an object, and not with its status."""
    meta = live["metadata"]
    edition = meta.get("generation") or meta.get("resourceVersion")
    return fingerprint([meta.get("uid"), edition, content(live)], 12)


def _distance(body: Json, live: Json) -> tuple[int, int]:
    """The count only breaks a tie, since a move gives a copy its content before its size."""
    found = differences(body, live)
    return sum(each.path != ("spec", "replicas") for each in found), len(found)


def _row(copy: RecordedCopy) -> Json:
    left = copy.departure and {"left": copy.departure.how, "left_at": copy.departure.mark}
    nested = {"departure": None, "written": None, "intent": copy.intent and vars(copy.intent)}
    return {key: value for key, value in (vars(copy) | nested | (left or {})).items() if value}


def _read(row: Json, finished: bool) -> RecordedCopy:
    how, mark, intent = (row.pop(key, None) for key in ("left", "left_at", "intent"))
    # No run waits for a held copy, so its intent outlasts them.
    unfinished = intent and (row.get("held") or not finished)
    return RecordedCopy(
        **row,
        departure=how and Departure(how, mark),
        intent=Intent(**intent) if unfinished else None,
    )
