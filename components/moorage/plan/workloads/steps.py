"""What a plan consists of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, get_args

from moorage.base.codes import Code
from moorage.base.findings import Findings
from moorage.base.problems import Json, Place, Problem
from moorage.kube.comparing import Difference
from moorage.kube.objects import Ref, pod_path
from moorage.kube.storage import is_marked_keep
from moorage.model.rendered import Rendering
from moorage.model.stack import Declared, ReleaseKey
from moorage.model.workload_config import Mode
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.handover import Handover
from moorage.plan.workloads.harms import EvacuationChoice, Harm
from moorage.plan.workloads.last_run import Barrier
from moorage.plan.workloads.record import Key, Record, RecordedCopy

Action = Literal[
    "keep", "observe", "hold", "adopt", "take over", "release",
    "create", "update", "replace", "drain", "delete",
]  # fmt: skip
WRITING: tuple[Action, ...] = ("create", "update", "replace")
"""The actions that send a copy's content to its cluster."""
Route = Literal["observed", "held", "managed", "takeover", "follows Karmada", "not chosen", "gone"]
"""How a copy gets its content. `not chosen` is a cluster that Karmada's scheduler passed over, and
`gone` a copy that has run, or was revoked."""
How = Literal["read", "import", "keep", "write"]
Verb = Literal["create", "update", "replace", "apply", "adopt", "scale", "drain", "delete"]
Effect = Literal["deletion", "outage", "not known", "rolling restart", "scales", "unchanged"]
WORST_FIRST: tuple[Effect, ...] = get_args(Effect)


class Phase(IntEnum):
    """Each is complete in every cluster before the next one starts."""

    POLICIES = 0
    DEFINITIONS = 1
    SUPPORT = 2
    PODS = 3
    SHRINKING = 4
    LEAVING = 5

    @classmethod
    def of(cls, body: Json) -> "Phase":
        if body["kind"] in ("CustomResourceDefinition", "StorageClass"):
            return cls.DEFINITIONS
        return cls.SUPPORT if pod_path(body) is None else cls.PODS


@dataclass(frozen=True)
class Verdict:
    effect: Effect = "unchanged"
    before: int | None = None
    """Pods. None for an object that has none, or where only live state will tell."""
    after: int | None = None
    fewest_ready: int | None = None
    reason: str = ""
    cause: Difference | None = None
    place: Place | None = None
    stalls: bool = False
    """The new pods cannot start while the old ones run, and those never stop."""
    also_restarts: tuple[Ref, ...] = ()
    """The other objects whose pods this step restarts."""
    harms: tuple[Harm, ...] = ()
    """What the audit puts down to this step. A harm raises `effect` to an outage or a deletion."""
    effect_before_audit: Effect | None = None

    @property
    def pod_effect(self) -> Effect:
        """What the step does to the pods of its own object."""
        return self.effect_before_audit or self.effect


@dataclass(frozen=True, kw_only=True)
class Step:
    """What becomes of one object in one cluster."""

    cluster: str
    ref: Ref
    workload: str
    mode: Mode
    action: Action
    phase: Phase
    live: Json | None = field(repr=False)
    target: Json | None = field(repr=False)
    """What the cluster holds afterwards."""
    declared: Declared | None = field(repr=False)
    recorded: RecordedCopy | None = field(repr=False)
    changes: Sequence[Difference] = ()
    """What this run changes."""
    drift: Sequence[Difference] = ()
    """Where the live object is not what was applied."""
    stored: Json | None = field(default=None, repr=False)
    """The target as the cluster would store it, by a dry run."""
    admitted: Sequence[Difference] = ()
    """What admission would change besides, although the files do not ask for it."""
    immutable: bool | None = None
    """Whether the cluster refuses the changes in place. None if it has not said."""
    autoscaled: bool = False
    uncertain: bool = False
    """Karmada's scheduler decides whether the cluster gets it, and how many replicas."""
    revision: str | None = None
    """The template revision to wait for."""
    awaited: bool = False
    must_be_ready: bool = False
    unfinished: str | None = None
    """What an earlier run's rollout still lacks."""
    awaited_last: bool = False
    """Only that earlier rollout is awaited, which must not hold up the other workloads."""
    is_stuck: bool = False
    """It was unready before an evacuation, which neither waits for it nor counts on it."""
    verdict: Verdict = Verdict()

    @property
    def quiet(self) -> bool:
        idle = self.action in ("keep", "observe") or (self.action == "hold" and not self.changes)
        return idle and not (self.admitted or self.unfinished)

    @property
    def writes_content(self) -> bool:
        """Whether it changes more than a count."""
        edits = any(change.path != ("spec", "replicas") for change in self.changes)
        return self.action == "create" or (self.action in WRITING and edits)

    @property
    def label(self) -> str:
        return f"{self.ref} in {self.cluster}"

    def refusal(self, code: Code, place: Place | None, message: str, fix: str) -> Problem:
        return Problem(code, str(self.ref), place, message, fix)


@dataclass(frozen=True, kw_only=True)
class CopyStep(Step):
    """For a cluster that is to hold the object."""

    target: Json = field(repr=False)
    declared: Declared = field(repr=False)
    route: Route
    overwrites: Sequence[Difference] = ()
    """The changes that would undo what someone else wrote."""
    extras: Sequence[Difference] = ()
    """The fields that only the live object has, and that stay."""
    unexpected: Sequence[Difference] = ()
    """Where a copy is not what Karmada sends, although nothing is under way."""
    left: bool = False
    """It has drifted, and `onDrift: leave` lets it be."""
    wanted_count: int | None = None
    """The replicas that the files want here. None if they leave that to others."""
    assumed_count: int = 0
    """The replicas that a cluster which cannot be read is taken to run."""

    @property
    def deletable(self) -> bool:
        """Whether this copy is deleted once its object leaves the files."""
        is_spared = is_marked_keep(self.live) and not self.declared.deletes_data
        return self.declared.deletable and not is_spared


@dataclass(frozen=True, kw_only=True)
class RemovalStep(Step):
    """For a cluster that leaves a placement, or an object that left the files."""

    phase: Phase = Phase.LEAVING
    by_karmada: bool = False
    """Karmada deletes the copy as soon as it sees the new template, and waits for nothing."""


@dataclass(frozen=True)
class ReleaseStep:
    """What becomes of one Helm release in one cluster."""

    key: ReleaseKey
    workload: str
    action: Literal["park", "keep", "hand back"]
    handover: Handover
    before: Rendering
    """That of the last run that finished."""
    after: Rendering
    event: Literal["install", "upgrade"] | None = None
    """What Helm would call this run."""

    @property
    def skipped_hooks(self) -> list[str]:
        return self.after.hooks_at(self.event) if self.event else []

    @property
    def newer_crds(self) -> list[str]:
        return self.after.crds_since(self.before) if self.event == "upgrade" else []


@dataclass(frozen=True)
class Tracking:
    """One resource of Pulumi's."""

    cluster: str
    ref: Ref
    how: How
    body: Json = field(repr=False)
    phase: Phase = Phase.POLICIES
    ignored: tuple[str, ...] = ("*",)
    deletable: bool = False
    absent: bool = False
    """moorage creates the object just before its import, so a preview cannot read it."""
    sealed: bool = False
    """It holds a secret, or a live value that may be one, so state has to encrypt it."""


@dataclass(frozen=True)
class Write:
    """A request that moorage sends itself, because the provider would not, or not safely."""

    cluster: str
    ref: Ref
    verb: Verb
    phase: Phase
    body: Json = field(default_factory=dict, repr=False)
    live: Json | None = field(default=None, repr=False)
    """The object that the plan saw."""
    autoscaled: bool = False
    orphans: bool = False
    """A replacement leaves in place what the old object owns."""


@dataclass(frozen=True)
class ObjectPlan:
    """All that is decided about one object, or about one thing that objects share."""

    steps: Sequence[Step] = ()
    resources: Sequence[Tracking] = ()
    writes: Sequence[Write] = ()
    record: Mapping[Key, RecordedCopy] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)


def combined(*parts: ObjectPlan) -> ObjectPlan:
    return ObjectPlan(
        tuple(step for part in parts for step in part.steps),
        tuple(resource for part in parts for resource in part.resources),
        tuple(write for part in parts for write in part.writes),
        {key: copy for part in parts for key, copy in part.record.items()},
        Findings.of(*(part.findings for part in parts)),
    )


@dataclass(frozen=True, kw_only=True)
class Prerequisites:
    """What a workload with `after` waits for."""

    rank: int
    """Workloads are written in the order of this number. Those without `after` have 0."""
    copies: Sequence[Key]


@dataclass(frozen=True)
class Plan:
    """The plan for all of a stack's workloads."""

    steps: Sequence[Step]
    resources: Sequence[Tracking]
    writes: Sequence[Write]
    record: Record
    findings: Findings
    barrier: Barrier | None
    guarded: Mapping[Ref, Sequence[str]]
    """Templates whose deletion would not leave their copies alone, with the held clusters."""
    placements: Mapping[Ref, Json]
    """For each template, the spec of the policy that its binding has to follow."""
    releases: Sequence[ReleaseStep] = ()
    armed: Sequence[Key] = ()
    """The copies for which this run puts `deletionPolicy: delete` or `deleteData` in force."""
    emptied_services: frozenset[Key] = frozenset()
    """The Services that the audit expects to end without endpoints."""
    evacuation: EvacuationChoice = field(default_factory=EvacuationChoice)
    prerequisites: Mapping[str, Prerequisites] = field(default_factory=dict)
    """By workload."""

    @property
    def harms(self) -> list[Harm]:
        """All that the audit has found."""
        return [harm for step in self.steps for harm in step.verdict.harms]

    @property
    def holds_before_writing(self) -> dict[Ref, Sequence[str]]:
        """The held clusters of each template that this run writes."""
        written = {
            ref
            for (cluster, ref), copy in self.record.copies.items()
            if cluster == CONTROL_PLANE and copy.intent
        }
        return {ref: held for ref, held in self.guarded.items() if held and ref in written}
