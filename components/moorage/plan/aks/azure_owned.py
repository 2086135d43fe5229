"""Differences, less what is Azure's to change: automatic upgrades and the autoscaler's counts."""

from collections.abc import Iterator

from moorage.base.problems import Json
from moorage.kube.objects import dig
from moorage.model.aks import kubernetes_versions
from moorage.model.aks.sdk_types import pool_shape, settings_shape
from moorage.plan.aks.facts import Described, LiveCluster
from moorage.plan.aks.three_way import SettingDifference, compare

BOUNDS = ("minCount", "maxCount")


def upgrade_channel(settings: Json) -> str | None:
    """The channel, if it is one on which Azure moves Kubernetes versions."""
    channel = str(dig(settings, "autoUpgradeProfile", "upgradeChannel")).lower()
    return channel if channel in ("patch", "stable", "rapid") else None


def cluster_differences(applied: Json, wanted: Json, live: LiveCluster) -> list[SettingDifference]:
    key = "kubernetesVersion"
    return [
        *_version(key, applied, wanted, live, live),
        *compare(_less(applied, key), _less(wanted, key), live.settings, settings_shape()),
    ]


def pool_differences(
    applied: Json, wanted: Json, pool: Described, cluster: LiveCluster
) -> list[SettingDifference]:
    key = "orchestratorVersion"
    # An upgrade takes a pool off its snapshot.
    left_snapshot = "creationData" not in pool.settings and applied.get(
        "creationData"
    ) == wanted.get("creationData")
    apart = (key, "count", *["creationData"] * (left_snapshot and applied is not wanted))
    found = list(
        compare(_less(applied, *apart), _less(wanted, *apart), pool.settings, pool_shape())
    )
    switch = next((each for each in found if each.path == ("enableAutoScaling",)), None)
    if switch and switch.cause == "edit" and not switch.wanted:
        found = [each for each in found if each.cause != "dropped" or each.field not in BOUNDS]
    return [
        *_version(key, applied, wanted, pool, cluster),
        *_count(applied, wanted, pool, cluster, switch),
        *found,
    ]


def _less(settings: Json, *keys: str) -> Json:
    return {key: value for key, value in settings.items() if key not in keys}


def _version(
    key: str, applied: Json, wanted: Json, live: Described, cluster: LiveCluster
) -> Iterator[SettingDifference]:
    before, version = applied.get(key), wanted.get(key)
    edited = version != before
    if not edited and version == live.settings.get(key):
        return
    behind, ahead = (
        kubernetes_versions.is_newer(version, live.version),
        kubernetes_versions.is_newer(live.version, version),
    )
    # On a channel the spec's version is a floor.
    floor = upgrade_channel(cluster.settings) and not kubernetes_versions.is_newer(before, version)
    if behind or (ahead and not floor):
        yield SettingDifference("edit" if edited else "drift", (key,), live.version, version)


def _count(
    applied: Json,
    wanted: Json,
    pool: Described,
    cluster: LiveCluster,
    switch: SettingDifference | None,
) -> Iterator[SettingDifference]:
    before, count, now = applied.get("count"), wanted.get("count"), pool.settings.get("count")
    if count is None or count == now:
        return
    if switch and switch.cause == "edit":
        if not switch.wanted:
            yield SettingDifference("edit", ("count",), now, count)
    elif pool.settings.get("enableAutoScaling") or pool.stopped or cluster.stopped:
        # An edit is passed on for the rules to refuse: dropped here, it would be lost.
        if count != before:
            yield SettingDifference("edit", ("count",), now, count)
    else:
        yield from compare(before, count, now, pool_shape().fields["count"], ("count",))
