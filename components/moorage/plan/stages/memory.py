"""What state holds of a staged rollout. The field names are stored data.

Which copies have the change is read from the clusters, and is not stored.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

from moorage.base.problems import Json
from moorage.base.stack_state import StackState
from moorage.kube.objects import Ref
from moorage.plan.resource_names import ROLLOUT, ROLLOUT_PROGRESS
from moorage.plan.workloads.record import Key


@dataclass(frozen=True)
class Change:
    """All the edits that go through the stages together. It is stored before the first write."""

    number: int = 0
    id: str = ""
    """What approvals are bound to. No secret goes into it."""
    digest: str = field(default="", repr=False)
    """Of the files' content, secrets included."""
    reaches: dict[str, list[str]] = field(default_factory=dict)
    """For each cluster that it changes, the workloads."""
    sent: list[str] = field(default_factory=list)
    """The clusters that a run has set out to change."""
    unready: dict[str, list[str]] = field(default_factory=dict)
    """For each cluster that it changes in Azure, the objects that were not ready before."""
    new: list[str] = field(default_factory=list)
    """The objects that it creates."""
    held: list[str] = field(default_factory=list)
    """Those that wait by a hold."""
    before: dict[Key, Json] = field(default_factory=dict, repr=False)
    """What each copy was before it."""

    @classmethod
    def from_state(cls, state: StackState) -> Self:
        stored = json.loads(state.input_of(ROLLOUT) or "{}")
        before = {(name, Ref.of(body)): body for name, body in stored.pop("before", ())}
        return cls(**stored, before=before)

    def as_text(self) -> str:
        before = [(key[0], self.before[key]) for key in sorted(self.before)]
        return json.dumps(vars(self) | {"before": before}, sort_keys=True)


@dataclass
class Progress:
    """Which gates a change has passed. A run fills this in, and stores it as it ends or fails."""

    number: int = 0
    began: float = 0
    approved: list[str] = field(default_factory=list)
    verified: list[str] = field(default_factory=list)
    """The clusters that were ready, and passed their Jobs."""
    soaking: dict[str, Json] = field(default_factory=dict)
    """By stage: `since` when, and the `pods` as they were then."""
    soaked: list[str] = field(default_factory=list)
    failure: str = ""
    """Why it stopped for good, if it has."""
    done: bool = False
    written: list[str] = field(default_factory=list)
    """The resource names of the managed copies that a run wrote before it failed."""
    written_by_run: int = 0

    @classmethod
    def from_state(cls, state: StackState, number: int) -> Self:
        """That of an earlier change counts for nothing."""
        stored = cls(**json.loads(state.input_of(ROLLOUT_PROGRESS) or "{}"))
        return stored if stored.number == number else cls(number)

    def enter(self, stage: str, clusters: Collection[str], now: float) -> None:
        """Note that these clusters get the change. Their stage has to prove itself anew."""
        self.began = self.began or now
        self.approved = sorted({*self.approved, stage})
        self.verified = [name for name in self.verified if name not in clusters]
        self.soaked = [name for name in self.soaked if name != stage]
        self.soaking.pop(stage, None)

    def note_written(self, run: int, names: Collection[str]) -> None:
        """Note the copies that the run with this number has written."""
        earlier = self.written if self.written_by_run == run else []
        self.written = sorted({*earlier, *names})
        self.written_by_run = run

    def as_text(self) -> str:
        stored = dict(vars(self))
        # Left out when empty, so that the progress of an earlier release needs no update.
        if not self.written:
            del stored["written"], stored["written_by_run"]
        return json.dumps(stored, sort_keys=True)
