"""Which nodes a pod can run on, as the scheduler's filters decide it."""

import re
from decimal import Decimal

from moorage.base.problems import Json
from moorage.kube.comparing import quantity
from moorage.kube.objects import containers, dig, labels, maps_at
from moorage.kube.selectors import satisfies

OS_LABEL = "kubernetes.io/os"
_ARCH_LABELS = ("kubernetes.io/arch", "beta.kubernetes.io/arch")
# Azure marks an Arm size with a p after its number, as in D4ps_v5. Grace Blackwell has none.
_ARM_SIZE = re.compile(r"^[a-z]+_[a-z]+[0-9-]+[a-z]*p|_gb[0-9]{3}_", re.IGNORECASE)
ZONE_LABELS = ("topology.kubernetes.io/zone", "topology.disk.csi.azure.com/zone")
_PASSING_TROUBLE = "node.kubernetes.io/"
POOL_LABEL = "kubernetes.azure.com/agentpool"
SPOT_TAINT = "kubernetes.azure.com/scalesetpriority"
SPOT_LABELS = (SPOT_TAINT, "kubernetes.azure.com/priority")
OPEN_LABELS = "openLabels"
_BY_AKS = (
    "topology.kubernetes.io/region",
    *(
        f"kubernetes.azure.com/{name}"
        for name in (
            *("cluster", "managedby", "role", "storageprofile", "storagetier", "nodepool-type"),
            *("node-image-version", "network-name", "network-subnet", "ppg", "encrypted-set"),
            *("fips_enabled", "os-sku", "os-sku-effective", "os-sku-requested"),
            *("sku-cpu", "sku-memory"),
        )
    ),
)
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def selected(spec: Json, node: Json) -> bool:
    """Whether the pod asks for this node. Taints are another matter."""
    own = labels(node)
    return (
        spec.get("nodeName") in (None, "", node["metadata"]["name"])
        and all(
            own.get(key) == value or _may_get(node, key, [value])
            for key, value in (spec.get("nodeSelector") or {}).items()
        )
        and fits_terms(dig(spec, "affinity", "nodeAffinity", REQUIRED), node)
    )


def fits_terms(selector: Json | None, node: Json) -> bool:
    fields = {"metadata.name": node["metadata"]["name"]}
    return selector is None or any(
        all(
            satisfies(each, labels(node))
            or _may_get(node, each["key"], each["values"] if each["operator"] == "In" else None)
            for each in maps_at(term, "matchExpressions")
        )
        and all(satisfies(each, fields) for each in maps_at(term, "matchFields"))
        for term in maps_at(selector, "nodeSelectorTerms")
    )


def _may_get(node: Json, key: str, values: list[str] | None) -> bool:
    """Whether a node that is yet to be made may get this label, with one of these values."""
    pattern = node.get(OPEN_LABELS, {}).get(key)
    return bool(pattern) and (values is None or any(re.fullmatch(pattern, e) for e in values))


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


def under_runtime(spec: Json, runtime_class: Json | None) -> Json:
    """Add what admission gives a pod of this RuntimeClass: overhead, selector and tolerations."""
    if runtime_class is None:
        return spec
    rule = runtime_class.get("scheduling") or {}
    return spec | {
        "overhead": dig(runtime_class, "overhead", "podFixed"),
        "nodeSelector": (rule.get("nodeSelector") or {}) | (spec.get("nodeSelector") or {}),
        "tolerations": [*maps_at(spec, "tolerations"), *maps_at(rule, "tolerations")],
    }


def requested(spec: Json, resource: str) -> Decimal:
    """Count how much of a resource the scheduler sets aside for a pod."""

    def amount(holder: Json, *path: str) -> Decimal | None:
        return quantity(dig(holder, *path, resource))

    def of(container: Json) -> Decimal:
        asked = amount(container, "resources", "requests")
        return (amount(container, "resources", "limits") if asked is None else asked) or Decimal()

    # A sidecar keeps running beside the init containers after it, and beside the others.
    sidecars = starting = Decimal()
    for container in maps_at(spec, "initContainers"):
        starting = max(starting, sidecars + of(container))
        sidecars += of(container) if _is_sidecar(container) else 0
    total = max(starting, sum(map(of, maps_at(spec, "containers")), sidecars))
    # The pod's own request wins. Its limit counts only where no container asks.
    own = amount(spec, "resources", "requests")
    total = (total or of(spec)) if own is None else own
    return total + (amount(spec, "overhead") or 0)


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
        for resource in _resources(spec)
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
    if size := settings.get("vmSize"):
        own |= dict.fromkeys(_ARCH_LABELS, "arm64" if _ARM_SIZE.search(size) else "amd64")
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
        OPEN_LABELS: _open_labels(settings),
    }


def _open_labels(settings: Json) -> dict[str, str]:
    """The labels that AKS will give the node, each with a pattern for its value."""
    zones = "|".join(map(re.escape, settings.get("availabilityZones") or ()))
    found = dict.fromkeys(_BY_AKS, ".*") | dict.fromkeys(
        ZONE_LABELS, f".*-({zones})" if zones else "0?"
    )
    if not (size := settings.get("vmSize", "")):
        found |= dict.fromkeys((*_ARCH_LABELS, "node.kubernetes.io/instance-type"), ".*")
    if not size or size.lower().startswith("standard_n"):
        found |= dict.fromkeys(("accelerator", "kubernetes.azure.com/accelerator"), ".*")
    return found


def _is_sidecar(init_container: Json) -> bool:
    return init_container.get("restartPolicy") == "Always"


def _resources(spec: Json) -> set[str]:
    holders = (spec, *containers(spec))
    amounts = [dig(each, "resources", key) for each in holders for key in ("requests", "limits")]
    return {n for each in (*amounts, spec.get("overhead")) if isinstance(each, dict) for n in each}


def _host_ports(spec: Json) -> set[tuple[int, str]]:
    key = "containerPort" if spec.get("hostNetwork") else "hostPort"
    lasting = [*maps_at(spec, "containers"), *filter(_is_sidecar, maps_at(spec, "initContainers"))]
    ports = (port for each in lasting for port in maps_at(each, "ports"))
    return {(port[key], port.get("protocol", "TCP")) for port in ports if port.get(key)}
