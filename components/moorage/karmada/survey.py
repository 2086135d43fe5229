"""Read what the control plane's decisions rest on: its host, its API and each member."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from moorage.karmada import names, objects, owned
from moorage.karmada.leaving import etcd_claims
from moorage.karmada.readiness import running_version
from moorage.live.client import Client
from moorage.model.references import is_default_class
from moorage.problems import CannotRun, Json, Place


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


def read_host(host: Client) -> HostFacts:
    if host.get("apps/v1", "Deployment", f"{names.RELEASE}-apiserver", names.SYSTEM_NAMESPACE):
        return HostFacts(runs_karmada=True, has_release=True, has_volume=True)
    labels = f"owner=helm,name={names.RELEASE}"
    return HostFacts(
        has_release=bool(
            host.list("v1", "Secret", names.SYSTEM_NAMESPACE, labels, metadata_only=True)
        ),
        has_volume=bool(etcd_claims(host)),
        storage_classes={
            each["metadata"]["name"]: is_default_class(each)
            for each in host.list("storage.k8s.io/v1", "StorageClass")
        },
    )


def read_control_plane(kubeconfigs: Iterable[Json], place: Place | None) -> PlaneFacts | CannotRun:
    """By the first kubeconfig that works; otherwise, why the first one does not."""
    failures = []
    for kubeconfig in kubeconfigs:
        try:
            client = Client(kubeconfig, "the control plane", place)
            # By name, since an API server that outlived its etcd answers lists from its cache.
            if not client.get("v1", "Namespace", names.CLUSTER_NAMESPACE):
                return PlaneFacts(kubeconfig, empty=True)
            clusters = client.list(names.CLUSTER_API, "Cluster")
            return PlaneFacts(
                kubeconfig,
                identity=_identity(client),
                version=running_version(client),
                clusters={cluster["metadata"]["name"]: cluster for cluster in clusters},
            )
        except CannotRun as error:
            failures.append(error)
    return failures[0]


def read_member(member: Client) -> MemberFacts:
    accounts = member.list("v1", "ServiceAccount", names.CLUSTER_NAMESPACE, metadata_only=True)
    agent = member.get("apps/v1", "Deployment", names.AGENT_RELEASE, names.SYSTEM_NAMESPACE)
    return MemberFacts(
        cluster_id=_identity(member),
        runs_agent=agent is not None,
        accounts={
            name: owned.owner_of(account)
            for account in accounts
            if (name := account["metadata"]["name"]).startswith("karmada-")
            and name != objects.ESTIMATOR
        },
    )


def _identity(client: Client) -> str:
    """Karmada knows a cluster by this."""
    namespace = client.get("v1", "Namespace", "kube-system") or {"metadata": {"uid": ""}}
    return str(namespace["metadata"]["uid"])
