"""Shapes derived from the types of pulumi-azure-native, so that no setting is listed by hand.

The SDK is loaded on first use. Its helpers are private, and a test pins what they give.
"""

import enum
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Union, get_args, get_origin

from moorage.aks.shape import Kind, Shape

API_VERSION = "2025-09-01"
POOL_LIST = "agentPoolProfiles"

_SCALARS: dict[type, Kind] = {str: "text", int: "integer", float: "number", bool: "boolean"}


@cache
def cluster_shape() -> Shape:
    """A cluster with its list of pools, less the names that come from its id."""
    from pulumi_azure_native import containerservice as sdk

    shape = _shape_of(sdk.ManagedClusterArgs, sdk.GetManagedClusterResult)
    return _without(shape, "resourceGroupName", "resourceName")


@cache
def pool_shape() -> Shape:
    return _without(cluster_shape().fields[POOL_LIST].child(0), "name")


@cache
def settings_shape() -> Shape:
    """A cluster without its pools."""
    return _without(cluster_shape(), POOL_LIST)


def keyword_arguments(args_class: type, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Inputs for a resource's constructor. Nested values stay dicts, which get no defaults."""
    from pulumi import _types

    names = {wire: name for name, wire in _types.input_type_py_to_pulumi_names(args_class).items()}
    names["resourceName"] = "resource_name_"
    return {names[key]: value for key, value in inputs.items()}


def _without(shape: Shape, *names: str) -> Shape:
    fields = {name: inner for name, inner in shape.fields.items() if name not in names}
    return replace(shape, fields=fields, required=shape.required - set(names))


def _shape_of(written: Any, read: Any) -> Shape:
    from pulumi import _types

    written = _types.unwrap_type(written)
    read = read and _types.unwrap_type(read)
    origin, arguments = get_origin(written), get_args(written)
    if origin in (Sequence, Mapping):
        item = _shape_of(arguments[-1], get_args(read)[-1] if get_origin(read) is origin else None)
        return Shape("list" if origin is Sequence else "map", item=item)
    if written in _SCALARS:
        return Shape(_SCALARS[written])
    if origin is Union or issubclass(written, enum.Enum):
        enums: list[Any] = [
            each for each in arguments or [written] if isinstance(each, enum.EnumMeta)
        ]
        return Shape("text", choices=tuple(member.value for each in enums for member in each))
    inputs = _types.input_type_types(written)
    outputs = _types.output_type_types(read) if read else {}
    parameters = inspect.signature(written).parameters
    return Shape(
        "object",
        fields={name: _shape_of(inner, outputs.get(name)) for name, inner in inputs.items()},
        required=frozenset(
            wire
            for name, wire in _types.input_type_py_to_pulumi_names(written).items()
            if parameters[name].default is inspect.Parameter.empty
        ),
        read_only=frozenset(outputs.keys() - inputs.keys()),
    )
