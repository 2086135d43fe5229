"""What is live in the host, the control plane and each member."""

from dataclasses import dataclass, field

from moorage.base.problems import Json
from moorage.kube import karmada_api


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
