"""What a planner has to say besides its steps, and the `allow` words that accept a refusal."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

from moorage.base.codes import DRIFT_CODES
from moorage.base.problems import Problem, fingerprint

Risk = Literal["overwrite", "outage", "replace", "other-owner", "data-loss"]


@dataclass(frozen=True)
class NotChecked:
    """Something that the plan could not look at."""

    text: str


@dataclass(frozen=True)
class Allowed:
    """A refusal that a word of `allow` has lifted."""

    owner: str
    word: str


Finding = Problem | NotChecked | Allowed


@dataclass(frozen=True)
class Findings:
    """What guards have yielded, in order and without repeats."""

    items: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, *found: Iterable[Finding]) -> Self:
        return cls(tuple(dict.fromkeys(each for part in found for each in part)))

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.items)

    @property
    def refusals(self) -> list[Problem]:
        return [each for each in self if isinstance(each, Problem) and each.blocks]

    @property
    def warnings(self) -> list[Problem]:
        return [each for each in self if isinstance(each, Problem) and not each.blocks]

    @property
    def drift(self) -> list[Problem]:
        """The refusals and warnings that stem from a change in a cluster or in Azure."""
        return [each for each in self if isinstance(each, Problem) and each.code in DRIFT_CODES]

    @property
    def not_checked(self) -> list[str]:
        return [each.text for each in self if isinstance(each, NotChecked)]


@dataclass(frozen=True)
class AllowList:
    """The `allow` key of a workload, of a cluster, or of its `aks` block."""

    owner: str
    words: Collection[str]

    def judge(self, risk: Risk, change: object, problem: Problem) -> Allowed | Problem:
        """Lift `problem` if the list holds the word for this very change; else offer that word.

        Words are kept in users' files, so what goes into `change` is stored data.
        """
        word = f"{risk}:{fingerprint(change)}"
        if word in self.words:
            return Allowed(self.owner, word)
        offer = f"To accept this, add `allow: [{word}]` to {self.owner}."
        return replace(problem, fix=f"{problem.fix} {offer}".strip())
