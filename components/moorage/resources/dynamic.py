"""Resources that act when they are deleted. State holds these classes by module and name."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from functools import cache

import pulumi
from pulumi import dynamic

from moorage.base.problems import Json, without_traceback
from moorage.base.stack_state import as_json_text
from moorage.kube.objects import Ref
from moorage.live.client import Client
from moorage.live.letting_go import answers
from moorage.live.todays_credentials import freshest
from moorage.live.workloads import let_go, parking
from moorage.plan import resource_names
from moorage.plan.workloads.handover import Handover
from moorage.plan.workloads.last_run import Barrier
from moorage.plan.workloads.steps import ReleaseStep
from moorage.resources.credentials import ACCESS


class _ActsOnDeletion(dynamic.ResourceProvider):
    def create(self, props: Json) -> dynamic.CreateResult:
        return dynamic.CreateResult("-", props)

    def update(self, _id: str, _olds: Json, _news: Json) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(_news)

    def delete(self, _id: str, _props: Json) -> None:
        kubeconfigs = json.loads(_props[ACCESS])

        @cache
        def client(name: str) -> Client | None:
            return (
                Client(freshest(access), name)
                if (access := kubeconfigs.get(resource_names.as_stored(name)))
                else None
            )

        with without_traceback():
            own = client(_props.get("cluster", resource_names.CONTROL_PLANE))
            assert own
            self.act(own, client, _props)

    def act(self, own: Client, members: let_go.Members, props: Json, /) -> None:
        """`own` is the resource's cluster, or else the control plane."""
        raise NotImplementedError


class GateProvider(_ActsOnDeletion):
    def act(self, control_plane: Client, members: let_go.Members, props: Json) -> None:
        barrier = Barrier.from_text(0, props["objects"])
        let_go.await_release(control_plane, barrier, members, props["waitSeconds"])


class PreserveProvider(_ActsOnDeletion):
    def act(self, control_plane: Client, members: let_go.Members, props: Json) -> None:
        let_go.keep_copies(control_plane, Ref(**props["object"]), members, props["waitSeconds"])


class ParkingProvider(_ActsOnDeletion):
    def act(self, cluster: Client, _members: let_go.Members, props: Json) -> None:
        if answers(cluster):
            release = (props["namespace"], props["release"])
            parking.hand_back(
                cluster, release, Handover.from_text(props["handover"]), props["stack"]
            )


class BarrierResource(dynamic.Resource, module="moorage", name="ReleaseGate"):
    """Stands between policies and templates.

    Karmada lets go of a deleted template some time later. An override that went before then would
    be undone in the members, and their pods would roll.
    """

    def __init__(
        self,
        barrier: Barrier,
        access: Mapping[str, Json],
        seconds: float,
        opts: pulumi.ResourceOptions,
    ) -> None:
        props = {"objects": barrier.as_text()}
        super().__init__(
            GateProvider(),
            f"{resource_names.BARRIER_PREFIX}{barrier.number}",
            *_sealed(props, access, seconds, opts),
        )


class Preserve(dynamic.Resource, module="moorage", name="Preserve"):
    """Goes just before a template whose deletion would delete or overwrite something else."""

    def __init__(
        self, ref: Ref, access: Mapping[str, Json], seconds: float, opts: pulumi.ResourceOptions
    ) -> None:
        props = {"object": asdict(ref)}
        super().__init__(
            PreserveProvider(),
            f"{resource_names.PRESERVE_PREFIX}{ref}",
            *_sealed(props, access, seconds, opts),
        )


class Parking(dynamic.Resource, module="moorage", name="Parking"):
    """Hands a release back to Helm. It is stored before the release is parked."""

    def __init__(
        self, step: ReleaseStep, stack: str, kubeconfig: Json, opts: pulumi.ResourceOptions
    ) -> None:
        key, sealed = step.key, pulumi.ResourceOptions(additional_secret_outputs=["handover"])
        props: Json = {"cluster": key.cluster, "namespace": key.namespace, "release": key.name}
        props |= {"stack": stack, "handover": pulumi.Output.secret(step.handover.as_text())}
        super().__init__(
            ParkingProvider(),
            resource_names.PARKING_PREFIX + resource_names.of_release(key),
            *_sealed(props, {key.cluster: kubeconfig}, 0, opts.merge(sealed)),
        )


def _sealed(
    props: Json, access: Mapping[str, Json], seconds: float, opts: pulumi.ResourceOptions
) -> tuple[Json, pulumi.ResourceOptions]:
    secret = pulumi.Output.secret(
        as_json_text({resource_names.as_stored(name): each for name, each in access.items()})
    )
    sealed = opts.merge(pulumi.ResourceOptions(additional_secret_outputs=[ACCESS]))
    return {**props, ACCESS: secret, "waitSeconds": seconds}, sealed
