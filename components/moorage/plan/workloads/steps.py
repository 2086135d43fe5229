"""What a plan consists of."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

from moorage.base.problems import Json, Place, Problem
from moorage.kube.comparing import Difference
from moorage.kube.objects import Ref, pod_path
from moorage.model.stack import Declared
from moorage.plan.workloads.last_run import Barrier
from moorage.plan.workloads.record import Record

Action = Literal[
    "keep", "observe", "hold", "adopt", "take over", "release",
    "create", "update", "replace", "drain", "delete",
]  # fmt: skip
How = Literal["read", "import", "keep", "write"]
Verb = Literal["create", "update", "replace", "apply", "adopt", "scale", "drain", "delete"]
Effect = Literal["unchanged", "scales", "rolling restart", "outage", "deletion"]
WORST_FIRST: tuple[Effect, ...] = ("deletion", "outage", "rolling restart", "scales", "unchanged")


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


@dataclass
class Step:
    """What becomes of one object in one cluster."""

    cluster: str
    ref: Ref
    workload: str
    mode: str
    action: Action
    live: Json | None = field(default=None, repr=False)
    target: Json | None = field(default=None, repr=False)
    """What the cluster holds afterwards."""
    declared: Declared | None = field(default=None, repr=False)
    changes: list[Difference] = field(default_factory=list)
    """What this run changes."""
    drift: list[Difference] = field(default_factory=list)
    """Where the live object is not what was applied."""
    autoscaled: bool = False
    uncertain: bool = False
    """Karmada's scheduler decides whether the cluster gets it, and how many replicas."""
    phase: Phase = Phase.PODS
    revision: str = ""
    """The template revision to wait for."""
    awaited: bool = False
    must_be_ready: bool = False
    verdict: Verdict = Verdict()

    @property
    def quiet(self) -> bool:
        return self.action in ("keep", "observe") or (self.action == "hold" and not self.changes)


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


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    resources: list[Tracking] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    record: Record = field(default_factory=Record)
    gate: Barrier | None = None
    guarded: dict[Ref, list[str]] = field(default_factory=dict)
    """Templates whose deletion would not leave their copies alone, with the held clusters."""
    placements: dict[Ref, Json] = field(default_factory=dict)
    """For each template, the spec of the policy that its binding has to follow."""
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    drift: list[Problem] = field(default_factory=list)
    """Those of the problems and warnings that stem from a change in a cluster."""
    unchecked: list[str] = field(default_factory=list)
