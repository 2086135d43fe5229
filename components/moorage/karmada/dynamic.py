"""Resources for what no provider does. State holds these classes by module and name: keep both."""

import json

import pulumi
from pulumi import dynamic

from moorage.base.problems import Json, without_traceback
from moorage.kube import karmada_api
from moorage.live.client import Client
from moorage.live.control_plane import join, owned, rejoin, unjoin
from moorage.live.todays_credentials import with_fresh_kubeconfigs
from moorage.plan.control_plane.record import SECRET_KEYS, Footprint, Registration, StoredModel
from moorage.plan.resource_names import FOOTPRINT_PREFIX, MEMBER_PREFIX


class MemberProvider(dynamic.ResourceProvider):
    def create(self, props: Json) -> dynamic.CreateResult:
        member = Registration.model_validate(props)
        with without_traceback():
            join.join(join.Link(member), None)
        return dynamic.CreateResult(member.name, member.as_properties())

    def update(self, _id: str, _olds: Json, _news: Json) -> dynamic.UpdateResult:
        member = Registration.model_validate(_news)
        before = Registration.model_validate(_olds)
        with without_traceback():
            if member.cluster_id == before.cluster_id:
                join.join(join.Link(member), before)
            else:
                rejoin.rejoin(join.Link(member), before)
        return dynamic.UpdateResult(member.as_properties())

    def delete(self, _id: str, _props: Json) -> None:
        with without_traceback():
            unjoin.leave(join.Link(Registration.model_validate(with_fresh_kubeconfigs(_props))))


class FootprintProvider(dynamic.ResourceProvider):
    def create(self, props: Json) -> dynamic.CreateResult:
        footprint = Footprint.model_validate(props)
        with without_traceback():
            client = Client(json.loads(footprint.kubeconfig), footprint.cluster)
            owned.ensure_namespace(client, karmada_api.SYSTEM_NAMESPACE, footprint.owner)
        return dynamic.CreateResult(footprint.cluster, footprint.as_properties())

    def update(self, _id: str, _olds: Json, _news: Json) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self.create(_news).outs)

    def delete(self, _id: str, _props: Json) -> None:
        with without_traceback():
            unjoin.clear(Footprint.model_validate(with_fresh_kubeconfigs(_props)))


class Member(dynamic.Resource, module="moorage", name="Member"):
    def __init__(self, member: Registration, opts: pulumi.ResourceOptions) -> None:
        super().__init__(MemberProvider(), MEMBER_PREFIX + member.name, *_sealed(member, opts))


class ReleaseFootprint(dynamic.Resource, module="moorage", name="Footprint"):
    def __init__(self, footprint: Footprint, opts: pulumi.ResourceOptions) -> None:
        name = FOOTPRINT_PREFIX + footprint.cluster
        super().__init__(FootprintProvider(), name, *_sealed(footprint, opts))


def _sealed(
    record: StoredModel, opts: pulumi.ResourceOptions
) -> tuple[Json, pulumi.ResourceOptions]:
    properties = record.as_properties()
    secret = [key for key in SECRET_KEYS if key in properties]
    properties |= {key: pulumi.Output.secret(properties[key]) for key in secret}
    return properties, opts.merge(pulumi.ResourceOptions(additional_secret_outputs=secret))
