"""Scheduling rules, and the pod spec that they lead to."""

from typing import Literal

from moorage.base.problems import Json
from moorage.base.section import Section
from moorage.kube.node_filters import POOL_LABEL, REQUIRED, SPOT_LABELS, SPOT_TAINT
from moorage.kube.objects import copied, dig, pod_spec
from moorage.kube.patching import merge

_OLDER_POOL_LABEL = "agentpool"
POOL_LABELS = (POOL_LABEL, _OLDER_POOL_LABEL)
CONTROL_PLANE_KEYS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


class Toleration(Section):
    key: str | None = None
    operator: Literal["Equal", "Exists"] | None = None
    value: str | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    toleration_seconds: int | None = None


class Scheduling(Section):
    pool: str | None = None
    node_selector: dict[str, str | None] | None = None
    tolerations: list[Toleration] | None = None
    control_plane_nodes: Literal["allow", "only"] | None = None
    spot: Literal["allow", "only", "never"] | None = None
    every_node: bool | None = None
    node_name: str | None = None

    def overridden_by(self, other: "Scheduling") -> "Scheduling":
        """Keys that `other` writes win, null included; node selectors merge by key."""
        written = {key: getattr(other, key) for key in other.model_fields_set}
        if self.node_selector and other.node_selector:
            written["node_selector"] = self.node_selector | other.node_selector
        return self.model_copy(update=written)


def scheduled(body: Json, rule: Scheduling) -> Json:
    """The object with the rule applied to its pod spec, and nothing else changed."""
    if not rule.model_fields_set or pod_spec(body) is None:
        return body
    result: Json = copied(body)
    spec = pod_spec(result)
    assert spec is not None
    selector = (rule.node_selector or {}) | ({POOL_LABEL: rule.pool} if rule.pool else {})
    # The older label would keep the pod in its old pool. If it agrees it stays, or pods restart.
    if rule.pool and dig(spec, "nodeSelector", _OLDER_POOL_LABEL) not in (None, rule.pool):
        selector.setdefault(_OLDER_POOL_LABEL, None)
    if selector:
        spec["nodeSelector"] = merge(spec.get("nodeSelector"), selector)
        if not spec["nodeSelector"]:
            del spec["nodeSelector"]
    for toleration in _tolerations(rule):
        if toleration not in (own := spec.get("tolerations") or []):
            spec["tolerations"] = [*own, toleration]
    for alternatives in _required_nodes(rule):
        _require(spec, alternatives)
    if rule.node_name:
        spec["nodeName"] = rule.node_name
    return result


def _tolerations(rule: Scheduling) -> list[Json]:
    found = [each.model_dump(by_alias=True, exclude_none=True) for each in rule.tolerations or ()]
    if rule.control_plane_nodes:
        found += [
            {"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in CONTROL_PLANE_KEYS
        ]
    if rule.spot in ("allow", "only"):
        found += [{"key": SPOT_TAINT, "operator": "Equal", "value": "spot", "effect": "NoSchedule"}]
    if rule.every_node:
        found += [{"operator": "Exists"}]
    return found


def _required_nodes(rule: Scheduling) -> list[list[list[Json]]]:
    """Each requirement is a list of alternatives, and each alternative a list of terms."""
    found: list[list[list[Json]]] = []
    if rule.control_plane_nodes == "only":
        found.append([[{"key": key, "operator": "Exists"}] for key in CONTROL_PLANE_KEYS])
    if rule.spot == "only":
        found.append([[{"key": key, "operator": "In", "values": ["spot"]}] for key in SPOT_LABELS])
    if rule.spot == "never":
        found.append(
            [[{"key": key, "operator": "NotIn", "values": ["spot"]} for key in SPOT_LABELS]]
        )
    return found


def _require(spec: Json, alternatives: list[list[Json]]) -> None:
    # Node selector terms are alternatives too, so each of the manifest's pairs with each of ours.
    own = dig(spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms") or [{}]
    terms = [
        {**term, "matchExpressions": [*(term.get("matchExpressions") or ()), *expressions]}
        for term in own
        for expressions in alternatives
    ]
    required = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    spec["affinity"] = merge(spec.get("affinity"), required)
