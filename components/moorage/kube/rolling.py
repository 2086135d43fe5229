"""How many pods stay ready while Kubernetes' controllers replace them."""

import math
from collections.abc import Callable

from moorage.base.problems import Json
from moorage.kube.objects import dig, replicas


def deployment_bounds(spec: Json, total: int) -> tuple[int, int]:
    """How many pods a rolling update adds, and how many it may take away."""
    rolling = spec["strategy"]["rollingUpdate"]
    surge = _share(rolling["maxSurge"], total, math.ceil)
    down = _share(rolling["maxUnavailable"], total, math.floor)
    return surge, down if surge else max(down, 1)


def daemons_down(spec: Json, total: int) -> int:
    rolling = spec["updateStrategy"].get("rollingUpdate") or {}
    if _share(rolling.get("maxSurge", 0), total, math.ceil):
        return 0
    return max(1, _share(rolling.get("maxUnavailable", 1), total, math.ceil))


def stateful_pods_down(spec: Json, total: int) -> int:
    most = dig(spec, "updateStrategy", "rollingUpdate", "maxUnavailable") or 1
    return max(1, _share(most, total, math.floor))


def ordinals(stateful_set: Json) -> range:
    """The numbers in the names of its pods and of their claims."""
    start = dig(stateful_set, "spec", "ordinals", "start") or 0
    return range(start, start + (replicas(stateful_set) or 0))


def _share(value: int | str, total: int, rounded: Callable[[float], int]) -> int:
    if isinstance(value, str):
        digits = value.removesuffix("%")
        return rounded(int(digits) * total / 100) if digits.isdigit() else 0
    return value
