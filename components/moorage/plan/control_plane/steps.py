"""What the plan for a control plane consists of."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from moorage.base.findings import Findings
from moorage.base.problems import Json, fingerprint
from moorage.model.control_plane.chart import ChartSource
from moorage.model.control_plane.plane_config import ControlPlaneConfig
from moorage.plan.control_plane import certificates as certs
from moorage.plan.control_plane.record import AppliedRelease, Footprint, Registration


@dataclass(frozen=True)
class Release:
    footprint: Footprint
    source: ChartSource
    values: Json = field(repr=False)
    before: AppliedRelease | None
    rejoins: int | None = None
    """Those of an agent's member. Each one makes Pulumi write the release, to the new cluster."""

    @property
    def description(self) -> str:
        """Shows in `helm history`, and tells the next run whether anything changed."""
        description = f"moorage {fingerprint([self.source, self.values], 12)}"
        return f"{description}, rejoin {self.rejoins}" if self.rejoins else description

    @property
    def changes(self) -> bool:
        before = self.before
        return not (before and before.deployed and before.description == self.description)


@dataclass(frozen=True)
class Install:
    keys: certs.Keys
    rebuilds: int
    release: Release
    agents: dict[str, Release]


@dataclass(frozen=True)
class EvictingTaint:
    """A NoExecute taint that a member gets in this run."""

    cluster: str
    key: str


@dataclass(frozen=True)
class ControlPlanePlan:
    config: ControlPlaneConfig | None = None
    kubeconfig: Json | None = field(default=None, repr=False)
    """How to read the control plane right now. None if it is not installed, or holds no data."""
    final_kubeconfig: Json | None = field(default=None, repr=False)
    """How to reach it once this run has written its release."""
    install: Install | None = None
    members: Mapping[str, Registration] = field(default_factory=dict)
    skipped: Collection[str] = ()
    """The members that this run neither writes to nor waits for."""
    repair_only: bool = False
    """What it holds cannot be read until its release is written, so the run stops after that."""
    notes: Sequence[str] = ()
    evicting_taints: Sequence[EvictingTaint] = ()
    findings: Findings = field(default_factory=Findings)
    certificates: Mapping[str, datetime] = field(default_factory=dict)
    """When each certificate that is in use expires."""
    member_health: Mapping[str, str] = field(default_factory=dict)
    """ "Ready", or why not."""
