"""A cluster as Azure describes it: raw ARM, `az aks show`, or the provider's outputs."""

from dataclasses import dataclass
from typing import Any

from moorage.base.problems import Json
from moorage.model.aks.sdk_types import POOL_LIST, pool_shape, settings_shape
from moorage.model.aks.shape import Leftovers, folded, project

_SETTLED = ("succeeded", "failed", "canceled")


@dataclass(frozen=True)
class Described:
    """A cluster or a pool: what can be written, and the state that rules depend on."""

    settings: Json
    version: str | None
    """The version that runs, with its patch."""
    provisioning_state: str
    stopped: bool
    node_image: str = ""

    @property
    def busy(self) -> bool:
        return self.provisioning_state.lower() not in _SETTLED


@dataclass(frozen=True)
class LiveCluster(Described):
    id: str = ""
    max_pools: int = 100
    pools: tuple[tuple[str, Described], ...] = ()
    """In Azure's order, which a request has to keep."""

    @property
    def pool_list(self) -> list[Json]:
        return [{"name": name, **pool.settings} for name, pool in self.pools]


def flattened(description: Json) -> Json:
    """Without ARM's `properties` level."""
    inner = description.get("properties")
    outer = {key: value for key, value in description.items() if key != "properties"}
    return {**outer, **inner} if isinstance(inner, dict) else outer


def lookup(description: Any, name: str) -> Any:
    """A property, however its name is spelt."""
    items = description.items() if isinstance(description, dict) else ()
    return next((value for key, value in items if folded(key) == folded(name)), None)


def describe_pool(description: Json, left: Leftovers | None = None, index: int = 0) -> Described:
    flat = {key: value for key, value in flattened(description).items() if folded(key) != "name"}
    settings = project(flat, pool_shape(), left, (POOL_LIST, index))
    return Described(
        settings,
        lookup(flat, "currentOrchestratorVersion") or settings.get("orchestratorVersion"),
        *_condition(flat),
        node_image=lookup(flat, "nodeImageVersion") or "",
    )


def describe_cluster(description: Json, left: Leftovers | None = None) -> LiveCluster:
    flat = flattened(description)
    own = {key: value for key, value in flat.items() if folded(key) != folded(POOL_LIST)}
    settings = project(own, settings_shape(), left)
    return LiveCluster(
        settings,
        lookup(flat, "currentKubernetesVersion") or settings.get("kubernetesVersion"),
        *_condition(flat),
        id=lookup(flat, "id") or "",
        max_pools=lookup(flat, "maxAgentPools") or 100,
        pools=tuple(
            (lookup(pool, "name"), describe_pool(pool, left, index))
            for index, pool in enumerate(lookup(flat, POOL_LIST) or ())
        ),
    )


def _condition(flat: Json) -> tuple[str, bool]:
    stopped = lookup(lookup(flat, "powerState"), "code") == "Stopped"
    return lookup(flat, "provisioningState") or "Succeeded", stopped
