"""The names and types of a fleet's resources in Pulumi's state. All are stored data."""

from enum import StrEnum

from moorage.kube.objects import Ref
from moorage.model.stack import ReleaseKey


class Site(StrEnum):
    """Stands where a cluster is named. No cluster's name has a space."""

    CONTROL_PLANE = "the control plane"


CONTROL_PLANE = Site.CONTROL_PLANE

RECORD = "fleet/record"
FINISHED = "fleet/finished"
RENDERINGS = "fleet/renderings"
ROLLOUT = "fleet/rollout"
ROLLOUT_PROGRESS = "fleet/rollout-progress"
PARKING_PREFIX = "parked/"
CREDENTIALS = "credentials"
BARRIER_PREFIX = "federation/release/"
PRESERVE_PREFIX = "federation/preserve/"
DELETION_PREFIX = "deletion/"
KEYS_RESOURCE = "karmada/keys"
RELEASE_RESOURCE = "karmada/release"
PROVIDER_RESOURCE = "karmada/provider"
MEMBER_PREFIX = "karmada/member/"
AGENT_PREFIX = "karmada/agent/"
FOOTPRINT_PREFIX = "karmada/footprint/"


def provider(cluster: str) -> str:
    return f"cluster/{cluster}"


def tracked(cluster: str, ref: Ref) -> str:
    return f"federation/{ref}" if cluster == CONTROL_PLANE else f"cluster/{cluster}/{ref}"


def read(cluster: str, ref: Ref) -> str:
    """A read under the name of an import would be taken for its replacement."""
    return f"observed/{cluster}/{ref}"


def of_release(key: ReleaseKey) -> str:
    return "/".join(key)


def type_of(ref: Ref) -> str:
    version = ref.api_version if ref.group else f"core/{ref.api_version}"
    return f"kubernetes:{version}:{ref.kind}"


def id_of(ref: Ref) -> str:
    return f"{ref.namespace}/{ref.name}" if ref.namespace else ref.name


def as_stored(cluster: str) -> str:
    """State holds the control plane under the empty name."""
    return "" if cluster == CONTROL_PLANE else cluster
