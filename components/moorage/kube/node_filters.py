"""Which nodes a pod can run on, as the scheduler's filters decide it."""

from decimal import Decimal

from moorage.base.problems import Json
from moorage.kube.comparing import quantity
from moorage.kube.objects import dig, labels, maps_at
from moorage.kube.selectors import satisfies

OS_LABEL = "kubernetes.io/os"
ZONE_LABELS = ("topology.kubernetes.io/zone", "topology.disk.csi.azure.com/zone")
_PASSING_TROUBLE = "node.kubernetes.io/"
POOL_LABEL = "kubernetes.azure.com/agentpool"
SPOT_TAINT = "kubernetes.azure.com/scalesetpriority"
SPOT_LABELS = (SPOT_TAINT, "kubernetes.azure.com/priority")
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def selected(spec: Json, node: Json) -> bool:
    """Whether the pod asks for this node. Taints are another matter."""
    own = labels(node)
    return (
        spec.get("nodeName") in (None, "", node["metadata"]["name"])
        and all(own.get(key) == value for key, value in (spec.get("nodeSelector") or {}).items())
        and fits_terms(dig(spec, "affinity", "nodeAffinity", REQUIRED), node)
    )


def fits_terms(selector: Json | None, node: Json) -> bool:
    fields = {"metadata.name": node["metadata"]["name"]}
    return selector is None or any(
        all(satisfies(each, labels(node)) for each in maps_at(term, "matchExpressions"))
        and all(satisfies(each, fields) for each in maps_at(term, "matchFields"))
        for term in maps_at(selector, "nodeSelectorTerms")
    )


def tolerates(toleration: Json, taint: Json) -> bool:
    key, effect = toleration.get("key"), toleration.get("effect")
    same_value = (toleration.get("value") or "") == (taint.get("value") or "")
    return (
        effect in (None, "", taint["effect"])
        and key in (None, "", taint["key"])
        and (toleration.get("operator") == "Exists" or same_value)
    )


def repelling(spec: Json, node: Json, daemon: bool = False) -> list[Json]:
    """The taints that keep the pod off. A pod with `nodeName` never meets the scheduler."""
    effects = ("NoExecute",) if spec.get("nodeName") else ("NoSchedule", "NoExecute")
    return [
        taint
        for taint in maps_at(node, "spec", "taints")
        if taint["effect"] in effects
        and not (daemon and taint["key"].startswith(_PASSING_TROUBLE))
        and not any(tolerates(each, taint) for each in maps_at(spec, "tolerations"))
    ]


def usable(spec: Json, nodes: list[Json], daemon: bool = False) -> list[Json]:
    return [node for node in nodes if selected(spec, node) and not repelling(spec, node, daemon)]


def requested(spec: Json, resource: str) -> Decimal:
    def of(container: Json) -> Decimal:
        asked = dig(container, "resources", "requests", resource)
        return (
            quantity(dig(container, "resources", "limits", resource) if asked is None else asked)
            or Decimal()
        )

    running = sum(map(of, maps_at(spec, "containers")), Decimal())
    return max([running, *map(of, maps_at(spec, "initContainers"))])


def has_room(spec: Json, node: Json, pods: list[Json]) -> bool:
    """`pods` are those on the node. A node that is yet to be made has room."""
    if not (room := dig(node, "status", "allocatable")):
        return True
    if len(pods) >= (quantity(room.get("pods")) or len(pods) + 1):
        return False
    if _host_ports(spec) & {port for pod in pods for port in _host_ports(pod["spec"])}:
        return False
    return all(
        not (asked := requested(spec, resource))
        or asked + sum(requested(pod["spec"], resource) for pod in pods)
        <= (quantity(room.get(resource)) or 0)
        for resource in ("cpu", "memory")
    )


def future_node(pool: str, settings: Json) -> Json:
    """A node as this AKS pool would make it."""
    own = {
        POOL_LABEL: pool,
        "agentpool": pool,
        "kubernetes.azure.com/mode": str(settings.get("mode", "User")).lower(),
        **dict.fromkeys(
            (OS_LABEL, "beta.kubernetes.io/os"), str(settings.get("osType", "Linux")).lower()
        ),
        "node.kubernetes.io/instance-type": settings.get("vmSize", ""),
        **(settings.get("nodeLabels") or {}),
    }
    taints = []
    for text in settings.get("nodeTaints") or ():
        pair, _, effect = text.rpartition(":")
        taints.append(
            {"key": pair.partition("=")[0], "value": pair.partition("=")[2], "effect": effect}
        )
    if str(settings.get("scaleSetPriority")).lower() == "spot":
        own |= dict.fromkeys(SPOT_LABELS, "spot")
        taints.append({"key": SPOT_TAINT, "value": "spot", "effect": "NoSchedule"})
    return {
        "metadata": {"name": f"a new node of {pool}", "labels": own},
        "spec": {"taints": taints},
    }


def _host_ports(spec: Json) -> set[tuple[int, str]]:
    key = "containerPort" if spec.get("hostNetwork") else "hostPort"
    ports = (port for each in maps_at(spec, "containers") for port in maps_at(each, "ports"))
    return {(port[key], port.get("protocol", "TCP")) for port in ports if port.get(key)}
