"""Unjoin a member, and clear what a release leaves behind.

Karmada loses its access to a member before it hears that the member leaves. So it cannot delete
anything there, whatever its Works say, and nothing waits for it or for an agent.
"""

import contextlib
import json
import os
from collections.abc import Iterator

from moorage.karmada import names, objects, owned
from moorage.karmada.joining import Link
from moorage.karmada.objects import manifest
from moorage.karmada.records import Footprint
from moorage.live.client import ApiError, Client
from moorage.live.waiting import wait_until
from moorage.problems import CannotRun, Json

# The Kubernetes provider's own switch, so that one word covers its resources and ours.
GIVE_UP = "PULUMI_K8S_DELETE_UNREACHABLE"
REACH_SECONDS = 20

_WAY_ON = (
    f"Restore the route and run again. If it is gone for good, run again with {GIVE_UP}=true, "
    "which leaves everything in it as it is."
)
_MARK_DOMAINS = (
    "clusterpropagationpolicy.karmada.io",
    "clusterresourcebinding.karmada.io",
    "propagationpolicy.karmada.io",
    "resourcebinding.karmada.io",
    "work.karmada.io",
)
_MARKS = (
    "karmada.io/managed",
    "resourcetemplate.karmada.io/generation",
    "resourcetemplate.karmada.io/managed-annotations",
    "resourcetemplate.karmada.io/managed-labels",
    "resourcetemplate.karmada.io/uid",
)


def leave(link: Link) -> None:
    member = link.registration
    if member.adopted:
        return
    reachable, plane_reachable = answers(link.member), answers(link.control_plane)
    going = False
    if reachable:
        for body in reversed(member.in_member):
            owned.remove_own(link.member, body, member.owner)
        going = owned.remove_namespace(link.member, names.CLUSTER_NAMESPACE)
    if link.host and answers(link.host):
        owned.remove_own(link.host, link.estimator_secret, member.owner)
    # Without this namespace, the control plane has lost its data and knows no member.
    if plane_reachable and link.control_plane.get("v1", "Namespace", names.CLUSTER_NAMESPACE):
        for body in (*link.token_secrets, *reversed(member.in_control_plane)):
            owned.remove_own(link.control_plane, body, member.owner)
        if reachable:
            for work in _works(link):
                for body in work["spec"].get("workload", {}).get("manifests", []):
                    remove_marks(link.member, body)
        _unregister(link)
    if reachable and member.sync_mode == "Push":
        # Karmada itself sends these to a member, for its proxy.
        for kind in ("ClusterRoleBinding", "ClusterRole"):
            link.member.delete(names.RBAC_API, kind, objects.IMPERSONATOR)
    if going:
        _wait_until_gone(link.member, names.CLUSTER_NAMESPACE, member.timeout_seconds)


def clear(footprint: Footprint) -> None:
    """Runs after the release is uninstalled. Helm never deletes what it made for hooks."""
    client = Client(json.loads(footprint.kubeconfig), footprint.cluster)
    if not answers(client):
        return
    if footprint.role == "host":
        for body in _hook_objects(client):
            owned.remove(client, body)
    if footprint.delete_volume:
        for claim in etcd_claims(client):
            owned.remove(client, claim)
    if owned.remove_namespace(client, names.SYSTEM_NAMESPACE):
        _wait_until_gone(client, names.SYSTEM_NAMESPACE, footprint.timeout_seconds)


def etcd_claims(host: Client) -> list[Json]:
    claims = host.list("v1", "PersistentVolumeClaim", names.SYSTEM_NAMESPACE)
    return [claim for claim in claims if claim["metadata"]["name"].startswith("etcd-data-etcd-")]


def gives_up() -> bool:
    return os.environ.get(GIVE_UP) == "true"


def answers(client: Client) -> bool:
    def pending() -> list[str]:
        client.get("v1", "Namespace", "kube-system")
        return []

    if not gives_up():
        wait_until(pending, f"{client.name} to answer", REACH_SECONDS, _WAY_ON)
        return True
    try:
        return not pending()
    except ApiError as error:
        # A cluster that refuses us is not gone.
        if error.status < 500:
            raise
        return False
    except CannotRun:
        return False


def _works(link: Link) -> list[Json]:
    namespace = names.execution_space(link.registration.name)
    return link.control_plane.list(names.WORK_API, "Work", namespace)


def _unregister(link: Link) -> None:
    client, name = link.control_plane, link.registration.name
    namespace = names.execution_space(name)

    def free_works() -> list[str]:
        works = [work["metadata"] for work in _works(link)]
        for work in works:
            if work.get("finalizers"):
                # Preserved too, for an agent that we could not reach and that still watches.
                patch = {
                    "metadata": {"finalizers": None},
                    "spec": {"preserveResourcesOnDeletion": True},
                }
                with unless_gone():
                    client.patch(names.WORK_API, "Work", work["name"], namespace, patch)
        return [f"Work {namespace}/{work['name']} remains" for work in works]

    def pending() -> list[str]:
        return free_works() or ["its Cluster remains"] * bool(owned.fetch(client, link.cluster))

    free_works()
    owned.remove(client, link.cluster)
    wait_until(
        pending,
        f"the control plane to let go of {name}",
        link.registration.timeout_seconds,
        "Karmada no longer writes to it. Check that karmada-controller-manager and "
        "karmada-scheduler run, then run again.",
    )
    client.delete(
        "coordination.k8s.io/v1", "Lease", f"karmada-agent-{name}", names.SYSTEM_NAMESPACE
    )


def remove_marks(member: Client, body: Json) -> None:
    """While they stay, any Karmada would take the object for its own."""
    with unless_gone():
        metadata = (owned.fetch(member, body) or {}).get("metadata", {})
        marks = {
            part: {
                key: None
                for key in metadata.get(part, {})
                if key in _MARKS or key.partition("/")[0] in _MARK_DOMAINS
            }
            for part in ("labels", "annotations")
        }
        if any(marks.values()):
            name, namespace = metadata["name"], metadata.get("namespace")
            member.patch(body["apiVersion"], body["kind"], name, namespace, {"metadata": marks})


def _hook_objects(host: Client) -> list[Json]:
    role = f"{names.RELEASE}-hook-job"
    candidates = [
        *host.list("v1", "ConfigMap", names.SYSTEM_NAMESPACE, metadata_only=True),
        *host.list("v1", "ServiceAccount", names.SYSTEM_NAMESPACE, metadata_only=True),
        *host.list("batch/v1", "Job", names.SYSTEM_NAMESPACE, metadata_only=True),
        owned.fetch(host, manifest(names.RBAC_API, "ClusterRoleBinding", role)),
        owned.fetch(host, manifest(names.RBAC_API, "ClusterRole", role)),
    ]
    return [
        each
        for each in candidates
        if each
        and each["metadata"]["name"].startswith(f"{names.RELEASE}-")
        and "helm.sh/hook" in each["metadata"].get("annotations", {})
    ]


def _wait_until_gone(client: Client, name: str, seconds: int) -> None:
    """The next run could make nothing in a namespace that is still going."""
    wait_until(
        lambda: ["it is Terminating"] * bool(client.get("v1", "Namespace", name)),
        f"the namespace {name} to go from {client.name}",
        seconds,
        f"`kubectl describe namespace {name}` says what holds it. Then run again.",
    )


@contextlib.contextmanager
def unless_gone() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status != 404:
            raise
