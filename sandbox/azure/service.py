"""What AKS does with a write: what it rejects, keeps and adds. Bodies are raw ARM JSON."""

import copy
import re
from typing import Any

from sandbox.azure.schema import Json

SPOT_KEY = "kubernetes.azure.com/scalesetpriority"
_NO_PROXY = ("localhost", "127.0.0.1", "168.63.129.16", "169.254.169.254", "konnectivity")
_KEPT_IF_OMITTED = ("storageProfile", "supportPlan", "servicePrincipalProfile")
_FIXED_IN_POOL = (
    *("vmSize", "maxPods", "osDiskType", "osDiskSizeGB", "osType", "type", "availabilityZones"),
    *("scaleSetPriority", "spotMaxPrice", "vnetSubnetID", "podSubnetID", "kubeletConfig"),
    *("linuxOSConfig", "enableEncryptionAtHost", "enableUltraSSD", "enableNodePublicIP"),
    *("proximityPlacementGroupID", "hostGroupID", "capacityReservationGroupID", "creationData"),
)
_POOL_DEFAULTS = {
    "mode": "User",
    "osType": "Linux",
    "type": "VirtualMachineScaleSets",
    "maxPods": 110,
    "osDiskSizeGB": 128,
    "osDiskType": "Managed",
    "enableAutoScaling": False,
    "powerState": {"code": "Running"},
    "provisioningState": "Succeeded",
}


class ArmError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(f'Status={status} Code="{code}" Message="{message}"')
        self.status = status


def pools_of(cluster: Json) -> dict[str, Json]:
    return {pool["name"]: pool for pool in cluster["properties"].get("agentPoolProfiles", [])}


class OperationFailed(Exception):
    """Azure accepted a request and stored its values, and the operation then failed."""

    def __init__(self, resource: Json) -> None:
        super().__init__("Code=QuotaExceeded: the operation failed after it was accepted.")
        self.resource = resource


def require_idle(cluster: Json) -> None:
    properties = cluster["properties"]
    if properties.get("powerState", {}).get("code") == "Stopped":
        raise ArmError(400, "OperationNotAllowed", "The cluster is stopped.")
    for each in (properties, *pools_of(cluster).values()):
        if each.get("provisioningState", "Succeeded") not in ("Succeeded", "Failed", "Canceled"):
            raise ArmError(409, "OperationNotAllowed", "Another operation is in progress.")


def put_cluster(cluster: Json, request: Json, tree: Json) -> None:
    """An omitted setting is lost, but for the few that AKS is known to keep."""
    old, sent = cluster["properties"], copy.deepcopy(request["properties"])
    channel = old.get("autoUpgradeProfile", {}).get("upgradeChannel")
    profiles = sent.pop("agentPoolProfiles", [])
    _require(
        all(profile["name"] in pools_of(cluster) for profile in profiles),
        "A new agent pool was introduced. Add it through the agent pool API.",
    )
    version = sent.setdefault("kubernetesVersion", old["kubernetesVersion"])
    current = _moved(old["currentKubernetesVersion"], version)
    if current != old["currentKubernetesVersion"]:
        skips = _numbers(current)[1] - _numbers(old["currentKubernetesVersion"])[1] > 1
        _require(not skips or old.get("supportPlan") == "AKSLongTermSupport", "A minor is skipped.")
        together = profiles and all(p.get("orchestratorVersion") == version for p in profiles)
        _require(
            together or channel not in ("patch", "stable", "rapid"),
            "On this channel the control plane cannot be upgraded alone.",
        )
    for profile in profiles:
        unchanged = pools_of(cluster)[profile["name"]].get("orchestratorVersion")
        _require(
            profile.get("orchestratorVersion") in (None, unchanged, version),
            "A pool's version must stay, or be that of the control plane.",
        )
    new = _with_read_only(old, sent, tree)
    new |= {key: old[key] for key in _KEPT_IF_OMITTED if key in old and key not in new}
    new["addonProfiles"] = old.get("addonProfiles", {}) | new.get("addonProfiles", {})
    if balancer := old.get("networkProfile", {}).get("loadBalancerProfile"):
        new.setdefault("networkProfile", {}).setdefault("loadBalancerProfile", balancer)
    if proxy := new.get("httpProxyConfig"):
        proxy["noProxy"] = sorted({*proxy.get("noProxy", []), *_NO_PROXY})
    new.get("servicePrincipalProfile", {}).pop("secret", None)
    new.get("windowsProfile", {}).pop("adminPassword", None)
    new |= {"currentKubernetesVersion": current, "agentPoolProfiles": [*pools_of(cluster).values()]}
    new["provisioningState"] = "Succeeded"
    envelope = _with_read_only(cluster, request, tree)
    cluster.clear()
    cluster.update(_without_empties(envelope), properties=_without_empties(new))
    for profile in profiles:
        put_pool(cluster, profile["name"], profile, tree["fields"]["agentPoolProfiles"]["list"])


def put_pool(cluster: Json, name: str, request: Json, tree: Json) -> None:
    properties, pools = cluster["properties"], pools_of(cluster)
    old, sent = pools.get(name), copy.deepcopy(request)
    sized_by = "virtualMachinesProfile" if sent.get("type") == "VirtualMachines" else "count"
    _require(sized_by in sent, f"{sized_by} is required.")
    _check_marks(old or {}, sent)
    upgrades = old and sent.get("orchestratorVersion") not in (None, old["orchestratorVersion"])
    if old and upgrades:
        resized = sent[sized_by] != old.get(sized_by) and not sent.get("enableAutoScaling")
        _require(not resized, "A pool is either upgraded or scaled.")
        _require("creationData" not in sent, "The snapshot is older than that version.")
        old = {key: value for key, value in old.items() if key != "creationData"}
    if sent.get("enableAutoScaling"):
        _require(sent.get("minCount", 1) <= sent.get("maxCount", 0), "The bounds are not valid.")
    else:
        _require(not sent.keys() & {"minCount", "maxCount"}, "Bounds need the autoscaler.")
    if old is None:
        pool = _new_pool(cluster, name, sent)
    else:
        for key in _FIXED_IN_POOL:
            same = str(sent.setdefault(key, old.get(key))).lower() == str(old.get(key)).lower()
            _require(same or sent[key] == old.get(key), f"Changing {key} is not allowed.")
            sent[key] = old.get(key)
        pool = _with_read_only(old, sent, tree)
        pool["upgradeSettings"] = sent.get("upgradeSettings") or old.get("upgradeSettings")
        pool.setdefault("orchestratorVersion", old["orchestratorVersion"])
    running = old["currentOrchestratorVersion"] if old else "0.0.0"
    current = _moved(running, pool["orchestratorVersion"], properties["currentKubernetesVersion"])
    _require(
        _numbers(current) <= _numbers(properties["currentKubernetesVersion"]),
        "A pool cannot be newer than the control plane.",
    )
    pool |= {"currentOrchestratorVersion": current, "provisioningState": "Succeeded"}
    if pool.get("scaleSetPriority") == "Spot":
        _require(pool.get("mode") != "System", "A spot pool cannot be a system pool.")
        pool["nodeLabels"] = {**pool.get("nodeLabels", {}), SPOT_KEY: "spot"}
        taints = [*pool.get("nodeTaints", []), f"{SPOT_KEY}=spot:NoSchedule"]
        pool["nodeTaints"] = list(dict.fromkeys(taints))
    _set_pools(cluster, pools | {name: _without_empties(pool)})


def delete_pool(cluster: Json, name: str) -> None:
    _set_pools(cluster, {key: pool for key, pool in pools_of(cluster).items() if key != name})


def _new_pool(cluster: Json, name: str, sent: Json) -> Json:
    properties, windows = cluster["properties"], sent.get("osType") == "Windows"
    pattern = r"[a-z][a-z0-9]{0,5}" if windows else r"[a-z][a-z0-9]{0,11}"
    _require(re.fullmatch(pattern, name), "The pool's name is not valid.")
    _require(not windows or "windowsProfile" in properties, "The cluster has no windowsProfile.")
    _require(len(pools_of(cluster)) < properties.get("maxAgentPools", 100), "Too many pools.")
    return {
        **_POOL_DEFAULTS,
        "orchestratorVersion": properties["kubernetesVersion"],
        "nodeImageVersion": "AKSWindows-2022-containerd" if windows else "AKSUbuntu-2204containerd",
        **sent,
        "name": name,
        # Azure does not always answer in the letter case that it was given.
        "vmSize": sent["vmSize"].lower() if "vmSize" in sent else None,
    }


def _check_marks(old: Json, sent: Json) -> None:
    labels = sent.get("nodeLabels", {}).items() - old.get("nodeLabels", {}).items()
    reserved = ("kubernetes.io/", "kubernetes.azure.com/")
    _require(
        not any(key.startswith(reserved) and key != SPOT_KEY for key, _ in labels),
        "The label's prefix is reserved.",
    )
    known = old.get("nodeTaints", []) if old.get("mode") == "System" else []
    for taint in (
        set(sent.get("nodeTaints", [])) - set(known) if sent.get("mode") == "System" else ()
    ):
        allowed = taint.startswith("CriticalAddonsOnly") or taint.endswith(":PreferNoSchedule")
        _require(allowed, "SystemPoolHasRestrictedTaint")


def _set_pools(cluster: Json, pools: dict[str, Json]) -> None:
    had, has = (
        any(pool.get("mode") == "System" for pool in each.values())
        for each in (pools_of(cluster), pools)
    )
    _require(has or not had, "There has to be at least one system pool.")
    cluster["properties"]["agentPoolProfiles"] = list(pools.values())


def _moved(running: str, asked: str, control_plane: str = "") -> str:
    """The version that runs once `asked` is sent. A minor alone keeps the patch that runs."""
    for candidate in (running, control_plane):
        if candidate.startswith(f"{asked}."):
            return candidate
    version = asked if asked.count(".") == 2 else f"{asked}.5"
    _require(_numbers(version) >= _numbers(running), "A downgrade is not allowed.")
    return version


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def _with_read_only(old: Any, sent: Any, tree: Json) -> Any:
    if not (isinstance(old, dict) and isinstance(sent, dict)) or not tree:
        return sent
    if "fields" not in tree:
        inner = tree.get("map", {})
        return {key: _with_read_only(old.get(key), item, inner) for key, item in sent.items()}
    writable = {key.lower() for key in tree["fields"]}
    return {k: v for k, v in old.items() if k.lower().replace("-", "") not in writable} | {
        key: _with_read_only(old.get(key), item, tree["fields"].get(key, {}))
        for key, item in sent.items()
    }


def _without_empties(settings: Json) -> Json:
    return {key: value for key, value in settings.items() if value not in (None, {}, [])}


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ArmError(400, "BadRequest", message)
