"""Writes to the objects that moorage makes for a control plane. Each is safe to repeat."""

import copy
from collections.abc import Callable

from moorage.base.problems import CannotRun, Json, Problem
from moorage.kube import karmada_api
from moorage.kube.objects import Ref
from moorage.live.client import ApiError, Client
from moorage.plan.control_plane.facts import owner_mark
from moorage.plan.control_plane.member_rbac import manifest

_ATTEMPTS = 8
_CONTENTS = (
    ("v1", "ConfigMap"),
    ("v1", "PersistentVolumeClaim"),
    ("v1", "Pod"),
    ("v1", "Secret"),
    ("v1", "Service"),
    ("v1", "ServiceAccount"),
    ("apps/v1", "DaemonSet"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("batch/v1", "CronJob"),
    ("batch/v1", "Job"),
    (karmada_api.RBAC_API, "Role"),
    (karmada_api.RBAC_API, "RoleBinding"),
)
_IN_EVERY_NAMESPACE = (("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default"))


def satisfies(live: Json | None, body: Json) -> bool:
    return live is not None and all(live.get(k) == v for k, v in body.items() if k != "metadata")


def converge(client: Client, identity: Json, wanted: Callable[[Json | None], Json]) -> None:
    """Read, decide and write; again if someone else wrote in between."""
    for attempt in range(1, _ATTEMPTS + 1):
        live = client.read(Ref.of(identity))
        body = wanted(live)
        try:
            if live is None:
                client.create(body)
            elif body != live:
                client.replace(body)
            return
        except ApiError as error:
            if error.status != 409 or attempt == _ATTEMPTS:
                raise


def ensure(client: Client, body: Json, owner: str) -> None:
    def wanted(live: Json | None) -> Json:
        if live is None:
            return _signed(body, owner)
        if owner_mark(live) != owner:
            message = f"{Ref.of(body)} exists in {client.name}, and this stack did not make it."
            raise CannotRun(
                Problem(
                    "name-taken",
                    str(Ref.of(body)),
                    None,
                    message,
                    "If nothing uses it, delete it and run again.",
                )
            )
        return live | {key: value for key, value in body.items() if key != "metadata"}

    converge(client, body, wanted)


def remove_own(client: Client, body: Json, owner: str) -> None:
    if (live := client.read(Ref.of(body))) and owner_mark(live) == owner:
        client.remove(live)


def ensure_namespace(client: Client, name: str, owner: str) -> None:
    """One that exists is used as it is, and stays its maker's."""
    body = _signed(manifest("v1", "Namespace", name), owner)
    body["metadata"]["labels"] = {"karmada.io/system": "true"}
    converge(client, body, lambda live: live or body)


def remove_namespace(client: Client, name: str) -> bool:
    """Only one that moorage made, and in which nothing is left to lose."""
    live = client.get("v1", "Namespace", name)
    if live is None or owner_mark(live) is None or _holds_anything(client, name):
        return False
    client.remove(live)
    return True


def _holds_anything(client: Client, namespace: str) -> bool:
    return any(
        (kind, each["metadata"]["name"]) not in _IN_EVERY_NAMESPACE
        and not each["metadata"].get("ownerReferences")
        and not each["metadata"].get("deletionTimestamp")
        for api_version, kind in _CONTENTS
        for each in client.list(api_version, kind, namespace, metadata_only=True)
    )


def _signed(body: Json, owner: str) -> Json:
    signed = copy.deepcopy(body)
    signed["metadata"].setdefault("annotations", {})[karmada_api.OWNER] = owner
    return signed
