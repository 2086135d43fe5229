"""What the plan of a staged run consists of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from moorage.base.findings import Findings
from moorage.base.problems import Json
from moorage.model.stages import Stage
from moorage.plan.aks.node_effects import AksChange
from moorage.plan.resource_names import tracked
from moorage.plan.stages.memory import Change, Progress
from moorage.plan.stages.pending import Pending
from moorage.plan.workloads.record import Key
from moorage.plan.workloads.steps import Plan, Step, Tracking


@dataclass(frozen=True)
class Gate:
    """What some clusters have to show before the next ones get the change."""

    stage: Stage
    clusters: tuple[str, ...]
    verifies: bool
    soak: Literal["none", "start", "sit out"]
    """Of the whole stage. `start` also checks on one that has begun, and ends the run."""


@dataclass(frozen=True)
class Wait:
    """Why a run ends before the change is through."""

    what: Literal["soak", "approval", "a held cluster", "pods with the change", "the next run"]
    stage: Stage
    word: str | None = None


@dataclass(frozen=True)
class Wave:
    """Some gates, and then the clusters that get the change together, if any."""

    gates: Sequence[Gate]
    clusters: tuple[str, ...] = ()
    plan: Plan | None = field(default=None, repr=False)
    """Pulumi writes a resource once in a run. So after the first wave, moorage does the writing."""


@dataclass(frozen=True)
class Undo:
    """How `onFailure: revert` brings the clusters back."""

    plan: Plan = field(repr=False)
    patches: Mapping[Key, Sequence[Json]] = field(repr=False)
    """For the managed copies, whose content by then is not known in advance."""
    reverts: Sequence[Step] = field(default=(), repr=False)
    """Each copy that goes back, with what that does to its pods."""


@dataclass(frozen=True, kw_only=True)
class StagedRun:
    change: Change
    progress: Progress
    pending: Pending = field(repr=False)
    whole: Plan = field(repr=False)
    """As if there were no stages. In an evacuation, just this run."""
    in_azure: Sequence[AksChange]
    """The AKS changes that go through the stages."""
    waves: Sequence[Wave]
    wait: Wait | None
    outcome: Plan = field(repr=False)
    """All the waves as one plan. It has the record, and every resource."""
    late: Sequence[Tracking] = field(repr=False)
    """The resources of objects that a later wave creates."""
    undo: Undo | None
    findings: Findings
    paused: bool = False
    """The run only changes counts, as for an evacuation, and delivers no staged content."""
    canaries: Mapping[str, Stage] = field(default_factory=dict)
    """For each changed workload, the first stage in which it has pods."""

    @property
    def released(self) -> set[str]:
        return {name for wave in self.waves for name in wave.clusters}

    @property
    def is_due(self) -> bool:
        return bool(self.pending or self.in_azure)

    def written(self, steps: Sequence[Step], reached: Sequence[str]) -> list[str]:
        """Name the managed copies among these awaited steps that now hold the change."""
        return [
            tracked(step.cluster, step.ref)
            for step in steps
            if step.mode == "managed" and step.cluster in reached
            if (step.writes_content and step.cluster in self.released) or step.unfinished
        ]

    def watched(self, clusters: Sequence[str]) -> list[Step]:
        """The copies that have to be ready: the changed workloads', or all for AKS."""
        change = self.change
        return [
            step
            for step in self.outcome.steps
            if step.cluster in clusters and step.declared and step.cluster in step.declared.variants
            if step.action != "hold" and (step.live or step.action == "create")
            if step.workload in change.reaches.get(step.cluster, ())
            or str(step.ref) not in change.unready.get(step.cluster, [str(step.ref)])
        ]
