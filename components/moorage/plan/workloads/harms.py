"""What the audit finds: the harms of a run, and what an evacuation does about them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from moorage.base.codes import Code
from moorage.base.findings import Findings
from moorage.kube.objects import Ref
from moorage.plan.workloads.record import Key

HarmKind = Literal["pods", "data", "addresses", "capacity"]


@dataclass(frozen=True, kw_only=True)
class Harm:
    """Something that a run takes away: ready pods, data, an address, or the fleet's capacity."""

    kind: HarmKind
    code: Code
    cluster: str
    ref: Ref
    """The object that is harmed."""
    objects: tuple[Ref, ...]
    """All that it concerns: the claims that go, the Services that lead nowhere, the workload."""
    causes: tuple[Key, ...]
    """The copies whose writes cause it. The verdict shows it in the row of the last."""
    reason: str
    """The harm in a few words, for that row."""
    message: str
    fix: str
    change: object = field(repr=False, hash=False)
    """All that its `allow` entry covers. The entry is a hash of this, so it is stored data."""
    has_consent: bool = False
    """The files ask for it in another way, as with `deleteData`, so it needs no entry."""

    @property
    def effect(self) -> Literal["deletion", "outage"]:
        """What the verdict counts it as."""
        return "deletion" if self.kind == "data" else "outage"


@dataclass(frozen=True, kw_only=True)
class EvacuationChoice:
    """Whether the pods stop in each evacuated cluster where that would do harm."""

    keeps_running: Mapping[str, int] = field(default_factory=dict)
    """The clusters whose pods go on running, with the number of those pods."""
    kept_copies: frozenset[Key] = frozenset()
    allowed_to_stop: frozenset[str] = frozenset()
    findings: Findings = field(default_factory=Findings)
