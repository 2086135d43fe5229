"""Give today's credentials to the resources that a run deletes.

Pulumi deletes a resource with the properties that it stored, which may hold a revoked token.
But one process serves all dynamic resources of a run, and sees the registered ones first. So a
resource carries today's kubeconfigs there. It is only read, since `destroy --run-program` sends
no other request for it. State holds its class by module and name.
"""

import json
from collections.abc import Iterable, Iterator

import pulumi
from pulumi import dynamic

from moorage.base.problems import Json
from moorage.base.stack_state import StackState, as_json_text
from moorage.live.todays_credentials import remember
from moorage.plan.control_plane.record import SECRET_KEYS, server_of
from moorage.plan.resource_names import CREDENTIALS

ACCESS = "kubeconfigs"


class CredentialsProvider(dynamic.ResourceProvider):
    def read(self, id_: str, props: Json) -> dynamic.ReadResult:
        # A refresh passes the outputs, which are empty.
        if ACCESS in props:
            remember(json.loads(props[ACCESS]))
        return dynamic.ReadResult(id_, {})


class CredentialsResource(dynamic.Resource, module="moorage", name="Credentials"):
    def __init__(self, kubeconfigs: list[Json], parent: pulumi.Resource) -> None:
        props = {ACCESS: pulumi.Output.secret(as_json_text(kubeconfigs))}
        options = pulumi.ResourceOptions(parent=parent, id="-")
        super().__init__(CredentialsProvider(), CREDENTIALS, props, options)


def register_credentials(
    kubeconfigs: Iterable[Json | None], state: StackState, parent: pulumi.Resource
) -> None:
    """Register them from the first rotation on. Until then, what is stored is today's."""
    todays = [each for each in kubeconfigs if each]
    servers = set(map(server_of, todays))
    rotated = any(server_of(each) in servers and each not in todays for each in _stored(state))
    if rotated or CREDENTIALS in state.entries:
        CredentialsResource(todays, parent)


def _stored(state: StackState) -> Iterator[Json]:
    for entry in state.entries.values():
        if entry.type.startswith("pulumi-python:") and entry.name != CREDENTIALS:
            yield from json.loads(entry.outputs.get(ACCESS, "{}")).values()
            yield from (json.loads(text) for key in SECRET_KEYS if (text := entry.outputs.get(key)))
