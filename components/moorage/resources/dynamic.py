"""Resources that act when they are deleted. State holds these classes by module and name."""

import json
from collections.abc import Mapping
from functools import cache

import pulumi
from pulumi import dynamic

from moorage.live import release
from moorage.live.client import Client
from moorage.model.objects import Ref
from moorage.plan import names
from moorage.plan.record import ref_as_json
from moorage.plan.state import Gate
from moorage.problems import Json
from moorage.resources.errors import without_traceback

_ACCESS = "kubeconfigs"


class _ActsOnDeletion(dynamic.ResourceProvider):
    def create(self, props: Json) -> dynamic.CreateResult:
        return dynamic.CreateResult("-", props)

    def update(self, _id: str, _olds: Json, _news: Json) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(_news)

    def delete(self, _id: str, _props: Json) -> None:
        kubeconfigs = json.loads(_props[_ACCESS])

        @cache
        def client(name: str) -> Client | None:
            return Client(kubeconfigs[name], names.where(name)) if name in kubeconfigs else None

        with without_traceback():
            control_plane = client(names.CONTROL_PLANE)
            assert control_plane
            self.act(control_plane, client, _props)

    def act(self, control_plane: Client, members: release.Members, props: Json) -> None:
        raise NotImplementedError


class GateProvider(_ActsOnDeletion):
    def act(self, control_plane: Client, members: release.Members, props: Json) -> None:
        gate = Gate.from_text(0, props["objects"])
        release.await_release(control_plane, gate, members, props["waitSeconds"])


class PreserveProvider(_ActsOnDeletion):
    def act(self, control_plane: Client, members: release.Members, props: Json) -> None:
        release.keep_copies(control_plane, Ref(**props["object"]), members, props["waitSeconds"])


class ReleaseGate(dynamic.Resource, module="moorage", name="ReleaseGate"):
    """Stands between policies and templates.

    Karmada lets go of a deleted template some time later. An override that went before then would
    be undone in the members, and their pods would roll.
    """

    def __init__(
        self, gate: Gate, access: Mapping[str, Json], seconds: float, opts: pulumi.ResourceOptions
    ) -> None:
        props = {"objects": gate.as_text()}
        super().__init__(
            GateProvider(),
            f"{names.GATE_PREFIX}{gate.number}",
            *_sealed(props, access, seconds, opts),
        )


class Preserve(dynamic.Resource, module="moorage", name="Preserve"):
    """Goes just before a template whose deletion would delete or overwrite its copies."""

    def __init__(
        self, ref: Ref, access: Mapping[str, Json], seconds: float, opts: pulumi.ResourceOptions
    ) -> None:
        props = {"object": ref_as_json(ref)}
        super().__init__(
            PreserveProvider(), f"{names.GUARD_PREFIX}{ref}", *_sealed(props, access, seconds, opts)
        )


def _sealed(
    props: Json, access: Mapping[str, Json], seconds: float, opts: pulumi.ResourceOptions
) -> tuple[Json, pulumi.ResourceOptions]:
    secret = pulumi.Output.secret(json.dumps(access, sort_keys=True))
    sealed = opts.merge(pulumi.ResourceOptions(additional_secret_outputs=[_ACCESS]))
    return {**props, _ACCESS: secret, "waitSeconds": seconds}, sealed
