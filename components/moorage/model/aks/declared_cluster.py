"""One AKS cluster as the files declare it, and its rendering in ARM's shape."""

import copy
import re
from dataclasses import dataclass, field

from moorage.base.document import Document
from moorage.base.problems import Json, Problem, Refused
from moorage.model.aks.aks_config import AksConfig
from moorage.model.aks.spec import Spec

_OUTSIDE_PROPERTIES = ("location", "kind", "extendedLocation", "sku", "identity", "tags")


@dataclass(frozen=True)
class AksModel:
    name: str
    config: AksConfig
    where: Document = field(repr=False)
    """The `aks:` block, for the places in messages."""
    spec: Spec | None = None
    warnings: list[Problem] = field(default_factory=list)

    @property
    def pools(self) -> dict[str, Json]:
        return {name: pool.settings for name, pool in self.spec.pools.items()} if self.spec else {}


def render(model: AksModel) -> Json:
    """The request bodies that the spec stands for, as ARM spells them."""
    if model.spec is None:
        fix = 'Add "spec"; `moorage discover --aks` writes the file.'
        raise Refused(
            Problem(
                "missing-key",
                model.name,
                model.where.at(),
                f"{model.name} has no spec to render.",
                fix,
            )
        )
    properties = copy.deepcopy(model.spec.settings)
    body = {key: properties.pop(key) for key in _OUTSIDE_PROPERTIES if key in properties}
    if "userAssignedIdentities" in (identity := body.get("identity", {})):
        identity["userAssignedIdentities"] = {key: {} for key in identity["userAssignedIdentities"]}
    if "autoScalerProfile" in properties:
        properties["autoScalerProfile"] = {
            re.sub("[A-Z]", r"-\g<0>", key).lower(): value
            for key, value in properties["autoScalerProfile"].items()
        }
    return {
        "cluster": {**body, "properties": properties},
        "pools": {name: {"properties": settings} for name, settings in model.pools.items()},
    }
