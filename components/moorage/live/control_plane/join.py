"""Join one member, or bring its registration up to date."""

import base64
import json
from functools import cached_property

from moorage.base.problems import Json
from moorage.base.stack_state import as_json_text
from moorage.kube import karmada_api
from moorage.kube.objects import Ref
from moorage.live.client import ApiError, Client
from moorage.live.control_plane import owned
from moorage.live.waiting import wait_until
from moorage.model.access import one_context
from moorage.plan.control_plane import member_rbac
from moorage.plan.control_plane.cluster_object import secret_names, wanted_cluster
from moorage.plan.control_plane.member_rbac import manifest
from moorage.plan.control_plane.record import Registration, Traits
from moorage.plan.control_plane.route import INSECURE, route_of
from moorage.plan.resource_names import CONTROL_PLANE

_TOKEN_SECONDS = 60


class Link:
    """A registration, with clients for the clusters at its ends."""

    def __init__(self, registration: Registration) -> None:
        self.registration = registration
        self.cluster = manifest(karmada_api.CLUSTER_API, "Cluster", registration.name)

    @cached_property
    def member(self) -> Client:
        return Client(json.loads(self.registration.kubeconfig), self.registration.name)

    @cached_property
    def control_plane(self) -> Client:
        return Client(json.loads(self.registration.control_plane_kubeconfig), CONTROL_PLANE)

    @cached_property
    def host(self) -> Client | None:
        kubeconfig = self.registration.host_kubeconfig
        return Client(json.loads(kubeconfig), "the host") if kubeconfig else None

    @property
    def token_secrets(self) -> list[Json]:
        """The control plane's two, without their data."""
        if self.registration.adopted or self.registration.sync_mode == "Pull":
            return []
        listed = secret_names(self.registration.name).values()
        return [manifest("v1", "Secret", name, karmada_api.CLUSTER_NAMESPACE) for name in listed]

    @property
    def estimator_secret(self) -> Json:
        name = karmada_api.estimator(self.registration.name)
        return manifest("v1", "Secret", name, karmada_api.SYSTEM_NAMESPACE)


def join(link: Link, before: Registration | None) -> None:
    member, owner = link.registration, link.registration.owner
    if not member.adopted:
        owned.ensure_namespace(link.member, karmada_api.CLUSTER_NAMESPACE, owner)
        owned.ensure_namespace(link.control_plane, karmada_api.execution_space(member.name), owner)
    for body in member.in_member:
        owned.ensure(link.member, body, owner)
    wait_until(
        lambda: [str(Ref.of(body)) for body in _empty_tokens(link)],
        f"{member.name} to issue its tokens",
        _TOKEN_SECONDS,
        "Check that its kube-controller-manager runs the token controller.",
    )
    for client, body in _copied_tokens(link):
        owned.ensure(client, body, owner)
    for body in member.in_control_plane:
        owned.ensure(link.control_plane, body, owner)
    traits = before.traits if before else Traits()
    owned.converge(
        link.control_plane, link.cluster, lambda live: wanted_cluster(member, live, traits)
    )
    if before:
        _remove_dropped(link, Link(before))


def gaps(link: Link, live_cluster: Json | None) -> list[str]:
    """What `join` would write now. It only reads, and skips Secrets that it may not see."""
    member = link.registration
    wanted = [
        *((link.member, body) for body in member.in_member),
        *((link.control_plane, body) for body in member.in_control_plane),
    ]
    try:
        wanted += [] if _empty_tokens(link) else _copied_tokens(link)
        found = _unsatisfied(wanted)
    except ApiError as error:
        if error.status != 403:
            raise
        found = []
    if wanted_cluster(member, live_cluster, member.traits) != live_cluster:
        found.append(f"{Ref.of(link.cluster)} in the control plane")
    return found


def _unsatisfied(wanted: list[tuple[Client, Json]]) -> list[str]:
    return [
        f"{Ref.of(body)} in {client.name}"
        for client, body in wanted
        if not owned.satisfies(client.read(Ref.of(body)), body)
    ]


def _empty_tokens(link: Link) -> list[Json]:
    return [
        body
        for body in link.registration.in_member
        if body.get("type") == member_rbac.TOKEN_TYPE
        and "token" not in _token(link, body["metadata"]["name"])
    ]


def _token(link: Link, account: str) -> dict[str, str]:
    secret = link.member.get("v1", "Secret", account, karmada_api.CLUSTER_NAMESPACE)
    return (secret or {}).get("data") or {}


def _copied_tokens(link: Link) -> list[tuple[Client, Json]]:
    if not link.token_secrets:
        return []
    admin, impersonator = link.token_secrets
    issued = _token(link, member_rbac.push_account(link.registration.name))
    authorities = _authorities(link, issued)
    admin["data"] = {"token": issued["token"], "caBundle": authorities}
    impersonator["data"] = {"token": _token(link, member_rbac.IMPERSONATOR)["token"]}
    copies = [(link.control_plane, admin), (link.control_plane, impersonator)]
    if link.host:
        token = base64.b64decode(_token(link, member_rbac.ESTIMATOR)["token"]).decode()
        kubeconfig = _token_kubeconfig(link.registration, authorities, token)
        data = {"kubeconfig": base64.b64encode(as_json_text(kubeconfig).encode()).decode()}
        copies.append((link.host, link.estimator_secret | {"data": data}))
    return copies


def _authorities(link: Link, issued: dict[str, str]) -> str:
    """The endpoint may be the cluster's own, or a front with another certificate authority."""
    cluster = json.loads(link.registration.kubeconfig)["clusters"][0]["cluster"]
    encoded = filter(None, (issued.get("ca.crt"), cluster.get("certificate-authority-data")))
    bundle = dict.fromkeys(base64.b64decode(each).strip() + b"\n" for each in encoded)
    return base64.b64encode(b"".join(bundle)).decode()


def _token_kubeconfig(member: Registration, authorities: str, token: str) -> Json:
    cluster = {"server": member.api_endpoint, **route_of(member)}
    # Kubernetes' clients reject a kubeconfig that has both.
    if INSECURE not in cluster:
        cluster["certificate-authority-data"] = authorities
    return one_context("member", cluster, {"token": token})


def _remove_dropped(link: Link, old: Link) -> None:
    now, before = link.registration, old.registration
    for client, kept, earlier in (
        (link.member, now.in_member, before.in_member),
        (link.control_plane, now.in_control_plane, before.in_control_plane),
    ):
        for body in reversed(earlier):
            if Ref.of(body) not in map(Ref.of, kept):
                owned.remove_own(client, body, before.owner)
    if old.host and not link.host:
        owned.remove_own(old.host, old.estimator_secret, before.owner)
