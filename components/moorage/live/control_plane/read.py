"""Read what the control plane's decisions rest on: its host, its API and each member."""

from collections.abc import Iterable

from moorage.base.problems import CannotRun, Json, Place
from moorage.kube import karmada_api
from moorage.kube.references import is_default_class
from moorage.live.client import Client
from moorage.live.control_plane.readiness import running_version
from moorage.live.control_plane.unjoin import etcd_claims
from moorage.plan.control_plane import member_rbac
from moorage.plan.control_plane.facts import HostFacts, MemberFacts, PlaneFacts, owner_mark
from moorage.plan.resource_names import CONTROL_PLANE


def read_host(host: Client) -> HostFacts:
    if host.get(
        "apps/v1", "Deployment", f"{karmada_api.RELEASE}-apiserver", karmada_api.SYSTEM_NAMESPACE
    ):
        return HostFacts(runs_karmada=True, has_release=True, has_volume=True)
    labels = f"owner=helm,name={karmada_api.RELEASE}"
    return HostFacts(
        has_release=bool(
            host.list("v1", "Secret", karmada_api.SYSTEM_NAMESPACE, labels, metadata_only=True)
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
            client = Client(kubeconfig, CONTROL_PLANE, place)
            # By name, since an API server that outlived its etcd answers lists from its cache.
            if not client.get("v1", "Namespace", karmada_api.CLUSTER_NAMESPACE):
                return PlaneFacts(kubeconfig, empty=True)
            clusters = client.list(karmada_api.CLUSTER_API, "Cluster")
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
    accounts = member.list(
        "v1", "ServiceAccount", karmada_api.CLUSTER_NAMESPACE, metadata_only=True
    )
    agent = member.get(
        "apps/v1", "Deployment", karmada_api.AGENT_RELEASE, karmada_api.SYSTEM_NAMESPACE
    )
    return MemberFacts(
        cluster_id=_identity(member),
        runs_agent=agent is not None,
        accounts={
            name: owner_mark(account)
            for account in accounts
            if (name := account["metadata"]["name"]).startswith("karmada-")
            and name != member_rbac.ESTIMATOR
        },
    )


def _identity(client: Client) -> str:
    """Karmada knows a cluster by this."""
    namespace = client.get("v1", "Namespace", "kube-system") or {"metadata": {"uid": ""}}
    return str(namespace["metadata"]["uid"])
