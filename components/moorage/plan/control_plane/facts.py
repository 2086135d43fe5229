"""What is live in the host, the control plane and each member."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from moorage.base.document import Document
from moorage.base.problems import Json
from moorage.kube import karmada_api
from moorage.kube.objects import dig
from moorage.model.control_plane.plane_config import ControlPlaneConfig, Membership
from moorage.plan.control_plane.record import PlaneRecord


def owner_mark(live: Json) -> str | None:
    owner: str | None = live["metadata"].get("annotations", {}).get(karmada_api.OWNER)
    return owner


@dataclass(frozen=True)
class HostFacts:
    runs_karmada: bool = False
    has_release: bool = False
    has_volume: bool = False
    storage_classes: dict[str, bool] = field(default_factory=dict)
    """Whether each is the default. Read only before an install."""


@dataclass(frozen=True)
class PlaneFacts:
    kubeconfig: Json = field(repr=False)
    empty: bool = False
    """The API answers, but holds nothing of Karmada."""
    identity: str = ""
    version: str | None = None
    clusters: dict[str, Json] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class MemberFacts:
    cluster_id: str
    runs_agent: bool = False
    accounts: dict[str, str | None] = field(default_factory=dict)
    """The ServiceAccounts through which some Karmada writes here, and each one's owner mark."""


@dataclass(frozen=True)
class Situation:
    """The three inputs: the files, the last applied state, and what is live."""

    config: ControlPlaneConfig
    members: Mapping[str, Membership]
    doc: Document = field(repr=False)
    clusters_doc: Document = field(repr=False)
    recorded: PlaneRecord
    host: HostFacts | None
    plane: PlaneFacts | None
    """None if there is no control plane yet, or it does not answer."""
    facts: Mapping[str, MemberFacts]
    owner: str
    reclaimed: bool = False
    """The keys come from the host's release, since the state has none."""
    may_rejoin: bool = False
    """A member that leads to another cluster was accepted as rebuilt."""

    @property
    def readable(self) -> Json | None:
        """How to read the control plane right now. None if it holds no data."""
        return self.plane.kubeconfig if self.plane and not self.plane.empty else None

    @property
    def hides_its_data(self) -> bool:
        """Whether it does not answer although its data is there. That is never taken for empty."""
        has_data = self.host and (self.host.has_volume or dig(self.config.values, "etcd", "mode"))
        return bool(has_data and self.recorded.kubeconfig and not self.plane)

    def joined(self, member: str) -> Json | None:
        return self.plane.clusters.get(member) if self.plane else None

    def is_rebuilt(self, member: str) -> bool:
        """Whether a member is another cluster than the one that joined under its name."""
        before = self.recorded.members.get(member)
        return before is not None and before.cluster_id != self.facts[member].cluster_id

    def is_adopted(self, member: str) -> bool:
        live, before = self.joined(member), self.recorded.members.get(member)
        if before:
            return before.adopted and (live is not None or self.plane is None)
        if live is None:
            return False
        # In our own Karmada, our mark is from a run cut short. Elsewhere it may be another stack's.
        return self.host is None or owner_mark(live) != self.owner
