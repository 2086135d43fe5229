"""What the last run set out to apply. It tells an edit from drift, and a move from a stranger.

The provider's own state cannot: a refresh writes drift into its inputs, and it knows nothing of
the copies that Karmada makes. The record is written before anything else in a run.
"""

import base64
import json
import zlib
from dataclasses import asdict, dataclass, field

from moorage.base.problems import CannotRun, Json, Problem, fingerprint
from moorage.base.stack_state import StackState
from moorage.kube.cleaning import content
from moorage.kube.objects import Ref
from moorage.plan import resource_names

FORMAT = 1

Key = tuple[str, Ref]
"""A cluster and an object."""


@dataclass(frozen=True)
class RecordedCopy:
    """One copy. Its field names are stored data."""

    body: Json = field(repr=False)
    mode: str
    workload: str = ""
    counts: list[int] = field(default_factory=list)
    """Where a tie decides the replicas, the possible ones."""
    unwritten: str = ""
    """The live object's version before the last write. While it lasts, that write is still due."""
    held: bool = False
    deletable: bool = False
    left: str = ""
    """What `onLeave` said when the cluster left the placement."""
    left_at: str = ""
    """The live object's UID and version at that moment."""


@dataclass(frozen=True)
class Record:
    copies: dict[Key, RecordedCopy] = field(default_factory=dict)
    writes: list[str] = field(default_factory=list)
    """The last writes that moorage made itself, in words. A change makes a step in the preview."""
    packed: str = field(default="", compare=False, repr=False)

    @classmethod
    def from_state(cls, applied: StackState) -> "Record":
        entry = applied.entries.get(resource_names.RECORD)
        if not (stored := entry and entry.outputs.get("input")):
            return cls()
        if stored["format"] > FORMAT:
            message = "A later release of moorage wrote this stack's state."
            raise CannotRun(Problem(None, message, "Upgrade moorage."))
        rows = json.loads(zlib.decompress(base64.b64decode(stored["copies"])))
        copies = {(cluster, Ref.of(row["body"])): RecordedCopy(**row) for cluster, row in rows}
        return cls(copies, stored.get("writes") or [], stored["copies"])

    def pack(self, before: "Record") -> str:
        """The copies as text. Another zlib may pack them differently, so equal ones are reused."""
        if before.packed and before.copies == self.copies:
            return before.packed
        rows = [
            (cluster, {key: value for key, value in vars(copy).items() if value})
            for (cluster, _), copy in sorted(self.copies.items(), key=lambda item: item[0])
        ]
        return base64.b64encode(zlib.compress(json.dumps(rows).encode())).decode()


def version_of(live: Json) -> str:
    """Changes with every edit of an object, and not with its status."""
    meta = live["metadata"]
    edition = meta.get("generation") or meta.get("resourceVersion")
    return fingerprint([meta.get("uid"), edition, content(live)], 12)


def ref_as_json(ref: Ref) -> Json:
    return asdict(ref)
