"""What letting go of a workload and of a member have in common."""

import contextlib
import os
from collections.abc import Iterator

from moorage.base.problems import CannotRun, Json
from moorage.kube.marks import GIVE_UP
from moorage.kube.objects import Ref
from moorage.live.client import ApiError, Client
from moorage.live.waiting import wait_until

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


def remove_marks(member: Client, body: Json) -> None:
    """While they stay, any Karmada would take the object for its own."""
    with unless_gone():
        metadata = (member.read(Ref.of(body)) or {}).get("metadata", {})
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


@contextlib.contextmanager
def unless_gone() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status != 404:
            raise
