"""The provider's schema, and its conversions between ARM bodies and Pulumi properties.

This shares no code with moorage's own mapping, so that a mistake there can show.
"""

import inspect
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

Json = dict[str, Any]

API_VERSION = "2025-09-01"
CLUSTER = "azure-native:containerservice:ManagedCluster"
POOL = "azure-native:containerservice:AgentPool"
NAMES = ("resourceGroupName", "resourceName", "agentPoolName")
_ENVELOPE = {CLUSTER: ("location", "tags", "sku", "identity", "kind", "extendedLocation"), POOL: ()}


def load(store: Path) -> Json:
    """For each resource, the trees of its `inputs` and `outputs`. Cached: the SDK loads slowly."""
    path = store / "schema.json"
    if not path.exists():
        from pulumi_azure_native import containerservice as sdk

        types = {
            CLUSTER: (sdk.ManagedClusterArgs, sdk.GetManagedClusterResult),
            POOL: (sdk.AgentPoolArgs, sdk.GetAgentPoolResult),
        }
        trees = {t: {"inputs": _tree(i), "outputs": _tree(o)} for t, (i, o) in types.items()}
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(trees))
        draft.replace(path)
    return dict(json.loads(path.read_text()))


def _tree(annotation: Any, within: tuple[type, ...] = ()) -> Json:
    from pulumi import _types

    kind = _types.unwrap_type(annotation)
    if get_origin(kind) in (Sequence, Mapping):
        item = _tree(get_args(kind)[-1], within)
        return {"list" if get_origin(kind) is Sequence else "map": item}
    # The details of an error are errors again.
    if kind in within or not (_types.is_input_type(kind) or _types.is_output_type(kind)):
        return {}
    if _types.is_output_type(kind):
        outputs = _types.output_type_types(kind)
        return {"fields": {name: _tree(inner, (*within, kind)) for name, inner in outputs.items()}}
    wire = _types.input_type_py_to_pulumi_names(kind)
    parameters = inspect.signature(kind).parameters.values()
    return {
        "fields": {name: _tree(inner) for name, inner in _types.input_type_types(kind).items()},
        "required": [wire[p.name] for p in parameters if p.default is p.empty],
    }


def to_outputs(body: Json, tree: Json) -> Json:
    flat = {**body, **body["properties"], "azureApiVersion": API_VERSION}
    if scaler := flat.get("autoScalerProfile"):
        flat["autoScalerProfile"] = {
            re.sub(r"-(.)", lambda match: match[1].upper(), key): value
            for key, value in scaler.items()
        }
    return dict(_known(flat, tree, prune=False))


def to_inputs(outputs: Json, tree: Json) -> Json:
    return dict(_known(outputs, tree, prune=True))


def to_body(kind: str, inputs: Json, tree: Json) -> Json:
    properties = {k: v for k, v in _known(inputs, tree, prune=False).items() if k not in NAMES}
    body = {key: properties.pop(key) for key in _ENVELOPE[kind] if key in properties}
    if ids := body.get("identity", {}).get("userAssignedIdentities"):
        body["identity"]["userAssignedIdentities"] = {each: {} for each in ids}
    if scaler := properties.get("autoScalerProfile"):
        properties["autoScalerProfile"] = {
            re.sub(r"([A-Z])", r"-\1", key).lower(): value for key, value in scaler.items()
        }
    return {**body, "properties": properties}


def missing(value: Any, tree: Json, path: str = "") -> Iterator[str]:
    """The required properties that are absent."""
    if isinstance(value, list) and "list" in tree:
        for index, item in enumerate(value):
            yield from missing(item, tree["list"], f"{path}{index}.")
    elif isinstance(value, dict):
        yield from (path + key for key in tree.get("required", ()) if key not in value)
        for key, item in value.items():
            inner = tree.get("map") or tree.get("fields", {}).get(key, {})
            yield from missing(item, inner, f"{path}{key}.")


def _known(value: Any, tree: Json, prune: bool) -> Any:
    if value is None or not tree:
        return value
    if "list" in tree:
        # A map gives its keys, which is how user-assigned identities are imported.
        return [_known(item, tree["list"], prune) for item in value]
    kept = {
        key: _known(item, tree["map"] if "map" in tree else tree["fields"][key], prune)
        for key, item in value.items()
        if "map" in tree or key in tree["fields"]
    }
    return {k: v for k, v in kept.items() if v is not None and not (prune and v in ({}, []))}
