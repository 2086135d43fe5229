"""What Azure would reject or the provider would replace, found before anything is written.

Each rule judges a change, never the state that is already there.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from moorage.base.document import KeyPath
from moorage.base.problems import Json, suggest
from moorage.kube.objects import dig
from moorage.model.aks import kubernetes_versions
from moorage.model.aks.sdk_types import API_VERSION, pool_shape, settings_shape
from moorage.model.aks.shape import Shape, dotted
from moorage.plan.aks import field_classes
from moorage.plan.aks.azure_owned import BOUNDS, upgrade_channel
from moorage.plan.aks.facts import Described, LiveCluster
from moorage.plan.aks.guard_node_marks import guard_node_marks
from moorage.plan.aks.node_effects import size
from moorage.plan.aks.subject import Objection
from moorage.plan.aks.three_way import SettingDifference

MAX_NODES = 1000
NEW_POOL = "Add a pool with a new name, move the workloads to it, then remove this one."


def is_system(pool: Json) -> bool:
    return _is(pool, "mode", "System")


def guard_cluster(
    changes: Sequence[SettingDifference], live: LiveCluster, after: Json
) -> Iterator[Objection]:
    for change in changes:
        step = _step(change)
        if any(map(change.under, field_classes.CLUSTER_REPLACING)):
            fix = (
                "Undo the edit. If AKS can make this change in place, make it with "
                "`az aks update`, run `pulumi refresh`, then write the new value here."
            )
            yield Objection(
                "replacement", change.path, f"{step} would delete and replace the cluster.", fix
            )
        elif any(map(change.under, field_classes.BY_THE_CLI)):
            yield _by_the_cli(change)
        elif any(map(change.under, field_classes.CLUSTER_IMMUTABLE)):
            fix = "Undo the edit; only a new cluster can differ in this."
            yield Objection("aks-immutable", change.path, f"{step} is not possible in AKS.", fix)
        elif change.path == ("oidcIssuerProfile", "enabled") and not change.wanted:
            yield Objection(
                "aks-immutable",
                change.path,
                "the OIDC issuer cannot be turned off.",
                "Undo the edit.",
            )
        elif change.path == ("kubernetesVersion",):
            yield from _control_plane_upgrade(change, live, after)
    yield from _values(changes, after, settings_shape())


def guard_pool(
    changes: Sequence[SettingDifference], live: Described, after: Json, control_plane: str | None
) -> Iterator[Objection]:
    touched = {change.path[0] for change in changes}
    for change in changes:
        if any(map(change.under, field_classes.POOL_REPLACING)):
            message = f"{_step(change)} would delete and replace the pool."
            yield Objection("replacement", change.path, message, NEW_POOL)
        elif any(map(change.under, field_classes.BY_THE_CLI)):
            yield _by_the_cli(change)
        elif any(map(change.under, field_classes.POOL_IMMUTABLE)):
            message = f"{_step(change)} is not possible: it is fixed when a pool is created."
            yield Objection("aks-immutable", change.path, message, NEW_POOL)
        elif change.path == ("orchestratorVersion",):
            yield from _downgrade(change)
    if live.stopped and touched - {"powerState"}:
        fix = "Start it first, or leave it out of this change: orchestratorVersion holds it back."
        yield Objection("aks-stopped", (), "it is stopped, and accepts no change.", fix)
    if "orchestratorVersion" in touched and touched & {"count", "virtualMachinesProfile"}:
        message = "AKS either upgrades a pool or scales it, and this does both."
        yield Objection("two-runs", ("count",), message, "Make the two changes in two runs.")
    if "count" in touched and after.get("enableAutoScaling"):
        fix = "Remove count and change minCount or maxCount, or turn enableAutoScaling off."
        yield Objection("autoscaler-conflict", ("count",), "the autoscaler owns count.", fix)
    if touched & {"count", "enableAutoScaling", *BOUNDS} and _runs_docker(live):
        message = "it runs Windows Server 2019 with Docker, whose images are gone: it cannot scale."
        yield Objection("aks-rejects", (), message, "Add a new Windows pool instead.")
    yield from _values(changes, after, pool_shape())
    yield from _pool_settings(after, touched, control_plane)
    yield from guard_node_marks(live.settings, after)


def guard_new_pool(
    name: str, pool: Json, cluster: LiveCluster, control_plane: str | None
) -> Iterator[Objection]:
    windows = _is(pool, "osType", "Windows")
    longest = 6 if windows else 12
    if not re.fullmatch(r"[a-z][a-z0-9]*", name) or len(name) > longest:
        fix = f"Use up to {longest} lower-case letters and digits, and start with a letter."
        yield Objection("invalid-name", (), "AKS does not accept this name.", fix)
    yield from _first_size(pool)
    yield from guard_node_marks({}, pool)
    if windows and "windowsProfile" not in cluster.settings:
        message = "the cluster was created without a windowsProfile, so it cannot run Windows."
        yield Objection(
            "aks-rejects", ("osType",), message, "Use a cluster that was created with one."
        )
    others = [each.settings for _, each in cluster.pools]
    if any(_is(each, "type", "AvailabilitySet") for each in (pool, *others)) or _is(
        cluster.settings.get("networkProfile", {}), "loadBalancerSku", "Basic"
    ):
        message = "several pools need scale sets and the Standard load balancer."
        yield Objection("aks-rejects", (), message, "Migrate the cluster with the Azure CLI first.")
    networks = {_network(each) for each in others}
    if _network(pool) and networks and _network(pool) not in networks:
        message = "its subnet is not in the cluster's virtual network."
        yield Objection(
            "aks-rejects",
            ("vnetSubnetID",),
            message,
            "Use a subnet beside those of the other pools.",
        )
    yield from _spot(pool)
    everything = [SettingDifference("edit", (key,), None, value) for key, value in pool.items()]
    yield from _values(everything, pool, pool_shape())
    yield from _pool_settings(pool, set(pool), control_plane)


def _first_size(pool: Json) -> Iterator[Objection]:
    if _is(pool, "type", "VirtualMachines"):
        if not dig(pool, "virtualMachinesProfile", "scale", "manual"):
            message = "a pool of this type needs virtualMachinesProfile.scale.manual."
            yield Objection("missing-key", (), message, "List its sizes and counts there.")
        return
    if "vmSize" not in pool:
        yield Objection("missing-key", (), "a new pool needs vmSize.", "Add it.")
    if "count" not in pool and not pool.get("enableAutoScaling"):
        fix = "Add it, or turn enableAutoScaling on."
        yield Objection("missing-key", (), "a new pool needs count.", fix)


def _by_the_cli(change: SettingDifference) -> Objection:
    message = f"{_step(change)} is not possible in API version {API_VERSION}, as far as is known."
    fix = "The Azure CLI can make some such changes, and reimages. Then write the new value here."
    return Objection("aks-immutable", change.path, message, fix)


def guard_condition(live: LiveCluster) -> Iterator[Objection]:
    """Refuse to write while the cluster is stopped, or it or a pool is busy."""
    if live.stopped:
        message = "the cluster is stopped, and accepts no change."
        yield Objection("aks-stopped", (), message, "Start it with `az aks start`, then run again.")
    for what, each in (("the cluster", live), *((f"pool {n}", pool) for n, pool in live.pools)):
        if each.busy:
            message = f"{what} is busy ({each.provisioning_state})."
            yield Objection("aks-busy", (), message, "Run again when Azure has finished.")


def _control_plane_upgrade(
    change: SettingDifference, live: LiveCluster, after: Json
) -> Iterator[Objection]:
    if downgrade := list(_downgrade(change)):
        yield from downgrade
        return
    long_term = all(
        _is(each, "supportPlan", "AKSLongTermSupport") for each in (live.settings, after)
    )
    if kubernetes_versions.minors_between(change.live, change.wanted) > 1 and not long_term:
        major, minor, *_ = kubernetes_versions.parse(change.live)
        fix = (
            f'Upgrade to "{major}.{minor + 1}" first. '
            "To leave a version that is out of support, use `az aks upgrade`."
        )
        yield Objection("aks-version", change.path, f"{_step(change)} skips a minor version.", fix)
    if channel := upgrade_channel(live.settings) or upgrade_channel(after):
        message = f"on the {channel} channel, Azure does not upgrade the control plane alone."
        fix = (
            "Apply `upgradeChannel: none` first, or upgrade the whole cluster with "
            "`az aks upgrade` and then write the new version here."
        )
        yield Objection("aks-version", change.path, message, fix)
    for name, pool in live.pools:
        if _too_old(pool.version, change.wanted):
            message = f"pool {name}, at {pool.version}, would be too far behind {change.wanted}."
            yield Objection("aks-version", change.path, message, "Upgrade that pool first.")


def _downgrade(change: SettingDifference) -> Iterator[Objection]:
    if kubernetes_versions.is_newer(change.live, change.wanted):
        fix = f'Write "{change.live}" or a later version.'
        yield Objection(
            "aks-version", change.path, f"{_step(change)} is a downgrade, which AKS cannot do.", fix
        )


def _too_old(pool: str | None, control_plane: str | None) -> bool:
    allowed = 3 if kubernetes_versions.parse(control_plane) >= (1, 28) else 2
    return kubernetes_versions.minors_between(pool, control_plane) > allowed


def _pool_settings(
    pool: Json, touched: set[str | int], control_plane: str | None
) -> Iterator[Objection]:
    if "orchestratorVersion" in touched:
        path, version = ("orchestratorVersion",), pool["orchestratorVersion"]
        if kubernetes_versions.is_newer(version, control_plane):
            message = f"{version} is newer than the control plane, {control_plane}."
            yield Objection("aks-version", path, message, "Raise kubernetesVersion too.")
        elif _too_old(version, control_plane):
            message = f"{version} is too far behind the control plane, {control_plane}."
            yield Objection("aks-version", path, message, "Use a later version.")
    if "virtualMachinesProfile" in touched and is_system(pool) and not size(pool):
        message, fix = "a system pool needs a node.", "Raise its count."
        yield Objection("aks-rejects", ("virtualMachinesProfile",), message, fix)
    if touched & {"mode", "count", "enableAutoScaling", *BOUNDS}:
        yield from _size(pool, touched)
    if is_system(pool) and touched & {"mode", "powerState"}:
        stopped = _is(pool.get("powerState", {}), "code", "Stopped")
        for broken, message in (
            (_is(pool, "osType", "Windows"), "a system pool runs Linux."),
            (_is(pool, "scaleSetPriority", "Spot"), "a spot pool cannot be a system pool."),
            (pool.get("maxPods", 30) < 30, "a system pool needs a maxPods of 30 or more."),
            (stopped, "a system pool cannot be stopped."),
        ):
            if broken:
                yield Objection(
                    "aks-rejects", ("mode",), message, "Use `mode: User` for this pool."
                )


def _size(pool: Json, touched: set[str | int]) -> Iterator[Objection]:
    autoscaled, least = pool.get("enableAutoScaling"), int(is_system(pool))
    for key in BOUNDS if autoscaled else ("count",):
        if not least <= pool.get(key, least) <= MAX_NODES:
            message = f"{key} cannot be {pool[key]}."
            yield Objection(
                "aks-rejects", (key,), message, f"Use {least} to {MAX_NODES} in this pool."
            )
    named = [key for key in BOUNDS if key in pool]
    if not autoscaled:
        if named and touched & {"enableAutoScaling", *BOUNDS}:
            message = f"{named[0]} needs the autoscaler."
            fix = "Remove minCount and maxCount, or turn enableAutoScaling on."
            yield Objection("aks-rejects", (named[0],), message, fix)
    elif len(named) < len(BOUNDS):
        message = "the autoscaler needs minCount and maxCount."
        yield Objection("aks-rejects", ("enableAutoScaling",), message, "Add both.")
    elif pool["minCount"] > pool["maxCount"]:
        yield Objection(
            "aks-rejects", ("minCount",), "minCount is above maxCount.", "Correct one of them."
        )


def _spot(pool: Json) -> Iterator[Objection]:
    if not _is(pool, "scaleSetPriority", "Spot"):
        for key in sorted(pool.keys() & {"scaleSetEvictionPolicy", "spotMaxPrice"}):
            fix = "Remove it, or add `scaleSetPriority: Spot`."
            yield Objection("aks-rejects", (key,), f"{key} is only for spot pools.", fix)
        return
    if "type" in pool and not _is(pool, "type", "VirtualMachineScaleSets"):
        fix = "Use `type: VirtualMachineScaleSets`."
        yield Objection("aks-rejects", ("type",), "a spot pool needs a scale set.", fix)
    price = pool.get("spotMaxPrice", -1)
    if price != -1 and (price <= 0 or round(price, 5) != price):
        fix = "Use -1 for the on-demand price, or a positive price with up to 5 decimals."
        yield Objection("aks-rejects", ("spotMaxPrice",), f"spotMaxPrice cannot be {price}.", fix)


def _values(changes: Sequence[SettingDifference], after: Json, root: Shape) -> Iterator[Objection]:
    """What the provider or Azure would find only once other resources were written."""
    for change in changes:
        shape = root
        for depth, key in enumerate(change.path[:-1], 1):
            shape = shape.child(key)
            yield from _missing(dig(after, *change.path[:depth]), shape, change.path[:depth])
        if change.wanted is not None:
            yield from _value(change.wanted, shape.child(change.path[-1]), change.path)


def _value(value: Any, shape: Shape, path: KeyPath) -> Iterator[Objection]:
    if shape.choices and value.lower() not in map(str.lower, shape.choices):
        yield Objection(
            "invalid-value",
            path,
            f'{dotted(path)} cannot be "{value}" in API version {API_VERSION}.',
            suggest(value, shape.choices),
        )
    if isinstance(value, dict | list):
        yield from _missing(value, shape, path)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _value(item, shape.child(key), (*path, key))


def _missing(value: Any, shape: Shape, path: KeyPath) -> Iterator[Objection]:
    for key in sorted(shape.required):
        if key not in value:
            yield Objection("missing-key", path, f'{dotted(path)} lacks "{key}".', "Add it.")


def _step(change: SettingDifference) -> str:
    return f"changing {change.field} from {change.live_text} to {change.wanted_text}"


def _is(settings: Json, key: str, value: str) -> bool:
    return str(settings.get(key)).lower() == value.lower()


def _network(pool: Json) -> str:
    return str(pool.get("vnetSubnetID", "")).lower().partition("/subnets/")[0]


def _runs_docker(pool: Described) -> bool:
    image = pool.node_image.lower()
    return image.startswith("akswindows-2019") and "containerd" not in image


def guard_pools_together(live: LiveCluster, after: Mapping[str, Json]) -> Iterator[Objection]:
    """Refuse to leave no system pool, or to pass Azure's limit on pools."""
    before = dict(live.pools)
    had_system = any(is_system(pool.settings) for pool in before.values())
    if had_system and not any(map(is_system, after.values())):
        fix = "Add another pool with `mode: System`."
        yield Objection("aks-rejects", ("pools",), "no system pool would remain.", fix)
    created = after.keys() - before.keys()
    if created and len(created) + len(before) > live.max_pools:
        message = f"Azure allows this cluster {live.max_pools} pools."
        yield Objection("aks-rejects", ("pools",), message, "Delete one in an earlier run.")
