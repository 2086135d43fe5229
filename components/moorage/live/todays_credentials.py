"""The kubeconfigs of this run, for resources that Pulumi deletes with those of an earlier one."""

import json

from moorage.base.problems import Json
from moorage.base.stack_state import as_json_text
from moorage.plan.control_plane.record import SECRET_KEYS, server_of

_todays: list[Json] = []


def remember(kubeconfigs: list[Json]) -> None:
    _todays[:] = kubeconfigs


def freshest(stored: Json) -> Json:
    """Today's kubeconfig for the same server, if this run has one."""
    if stored in _todays:
        return stored
    return next((each for each in _todays if server_of(each) == server_of(stored)), stored)


def with_fresh_kubeconfigs(props: Json) -> Json:
    stored = {key: json.loads(props[key]) for key in SECRET_KEYS if props.get(key)}
    return props | {key: as_json_text(freshest(each)) for key, each in stored.items()}
