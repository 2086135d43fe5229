"""What the control plane's own resources keep in Pulumi's state. Every key is stored data."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from moorage.base.problems import Json
from moorage.base.stack_state import StackState, as_json_text
from moorage.plan.control_plane.certificates import KeyPair, Keys
from moorage.plan.control_plane.helm_values import REBUILDS
from moorage.plan.resource_names import (
    AGENT_PREFIX,
    FOOTPRINT_PREFIX,
    KEYS_RESOURCE,
    MEMBER_PREFIX,
    PROVIDER_RESOURCE,
    RELEASE_RESOURCE,
)

SECRET_KEYS = ("kubeconfig", "controlPlaneKubeconfig", "hostKubeconfig")


class StoredModel(BaseModel):
    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, populate_by_name=True, hide_input_in_errors=True
    )

    def as_properties(self) -> Json:
        return self.model_dump(by_alias=True, exclude_none=True)


class Traits(StoredModel):
    """What placements select a member by. Only what is named here is moorage's to write."""

    labels: dict[str, str] = Field(default_factory=dict)
    provider: str | None = None
    region: str | None = None
    zones: list[str] = Field(default_factory=list)
    taints: list[dict[str, str]] = Field(default_factory=list)


class Registration(StoredModel):
    """One member. It holds no token: those go from the member straight to where they are used."""

    name: str
    sync_mode: Literal["Push", "Pull"]
    cluster_id: str
    owner: str
    adopted: bool = False
    """It had joined before: its credentials are not ours, and it stays when we leave."""
    api_endpoint: str | None = None
    follows_route: Literal[True] | None = None
    """Karmada takes the proxy and the TLS setting from `kubeconfig`, which is secret."""
    traits: Traits = Field(default_factory=Traits)
    in_member: list[dict[str, Any]] = Field(default_factory=list)
    in_control_plane: list[dict[str, Any]] = Field(default_factory=list)
    repairs: int = 0
    """Counts up when something has gone missing, which makes the engine plan an update."""
    rejoins: int | None = None
    """How often a rebuilt cluster has joined under this name. None for never."""
    timeout_seconds: int = 600
    kubeconfig: str = Field(repr=False)
    control_plane_kubeconfig: str = Field(repr=False)
    host_kubeconfig: str | None = Field(default=None, repr=False)
    """Set if the member has an estimator, which runs on the host."""


class Footprint(StoredModel):
    """The namespace of a release, and what the chart leaves behind in its cluster."""

    cluster: str
    role: Literal["host", "agent"]
    owner: str
    delete_volume: bool = False
    timeout_seconds: int = 600
    kubeconfig: str = Field(repr=False)


@dataclass(frozen=True)
class AppliedRelease:
    values: Json = field(repr=False)
    description: str
    deployed: bool

    @property
    def version(self) -> str:
        return str(self.values.get("karmadaImageVersion", ""))

    @property
    def rebuilds(self) -> int:
        return int(self.values.get("apiServer", {}).get("podAnnotations", {}).get(REBUILDS, 0))


@dataclass(frozen=True)
class PlaneRecord:
    keys: Keys = field(default_factory=dict)
    host: Footprint | None = None
    release: AppliedRelease | None = None
    agents: dict[str, AppliedRelease] = field(default_factory=dict)
    members: dict[str, Registration] = field(default_factory=dict)
    kubeconfig: Json | None = field(default=None, repr=False)
    """The last one that worked. None until the control plane has answered once."""

    @classmethod
    def from_state(cls, applied: StackState) -> Self:
        def under(prefix: str) -> dict[str, Json]:
            return {
                name.removeprefix(prefix): entry.outputs
                for name, entry in applied.entries.items()
                if name.startswith(prefix) and entry.outputs
            }

        def outputs(name: str) -> Json:
            return applied.entries[name].outputs if name in applied.entries else {}

        footprints = map(Footprint.model_validate, under(FOOTPRINT_PREFIX).values())
        release = outputs(RELEASE_RESOURCE)
        return cls(
            # A Stash's `output` is its first value for ever; `input` follows each renewal.
            keys=keys_from_text(outputs(KEYS_RESOURCE).get("input", "{}")),
            host=next((each for each in footprints if each.role == "host"), None),
            release=_release(release) if release else None,
            agents={name: _release(each) for name, each in under(AGENT_PREFIX).items()},
            members={
                name: Registration.model_validate(each)
                for name, each in under(MEMBER_PREFIX).items()
            },
            kubeconfig=json.loads(outputs(PROVIDER_RESOURCE).get("kubeconfig", "null")),
        )


def keys_as_text(keys: Keys) -> str:
    return as_json_text({n: {"certificate": p.certificate, "key": p.key} for n, p in keys.items()})


def keys_from_text(text: str) -> Keys:
    return {name: KeyPair(**pair) for name, pair in json.loads(text).items()}


def server_of(kubeconfig: Json) -> str:
    return str(kubeconfig["clusters"][0]["cluster"]["server"])


def _release(outputs: Json) -> AppliedRelease:
    deployed = (outputs.get("status") or {}).get("status") == "deployed"
    return AppliedRelease(outputs.get("values") or {}, outputs.get("description", ""), deployed)
