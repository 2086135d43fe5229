"""What stands between a wanted request and the provider, which compares only with Pulumi's state.

That state can be older than Azure. Left alone, the provider would then replace a resource over a
field that nobody edited, or skip a write whose value it believes to be there already.
"""

from collections.abc import Sequence

from moorage.base.document import KeyPath
from moorage.base.problems import Json
from moorage.kube.objects import dig
from moorage.model.aks.shape import Shape, dotted, is_blank
from moorage.plan.aks.facts import LiveCluster
from moorage.plan.aks.three_way import SettingDifference

_NAMES = ("resourceGroupName", "resourceName", "agentPoolName")
_HARMLESS_WHEN_EMPTY = (
    "tags",
    "nodeLabels",
    "nodeTaints",
    "workloadAutoScalerProfile",
    "securityProfile",
)


def pinned(replacing: Sequence[KeyPath], stored: Json, live: Json) -> tuple[str, ...]:
    """For `ignore_changes`: with these held at their stored values, no diff is a replacement."""
    # The engine rejects a path whose parent is on one side only.
    both = stored.keys() & live.keys()
    reachable = (path for path in replacing if len(path) == 1 or path[0] in both)
    return (*_NAMES, *map(dotted, reachable))


def stale_fields(replacing: Sequence[KeyPath], stored: Json, live: Json) -> list[str]:
    """Pinned fields whose stored value would undo a change that was made in Azure."""
    return [dotted(path) for path in replacing if dig(stored, *path) != dig(live, *path)]


def stale_pool_list(stored: LiveCluster, live: LiveCluster) -> list[str]:
    """The provider matches `windowsProfile` by name at any depth, and pools by position."""
    pairs = zip(stored.pool_list, live.pool_list, strict=False)
    shifted = any(old.get("windowsProfile") != new.get("windowsProfile") for old, new in pairs)
    return ["the list of pools"] if shifted else []


def blanks_of(body: Json) -> list[str]:
    return sorted(key for key, value in body.items() if is_blank(value))


def noticeable(
    body: Json,
    changes: Sequence[SettingDifference],
    stored: Json,
    last_blanks: list[str],
    shape: Shape,
) -> Json | None:
    """`body` in a form that differs from the stored inputs, or None if there is none.

    The provider tells an empty value from an absent one. To Azure, emptying what is empty
    changes nothing.
    """
    if any((dig(stored, *change.path) or None) != (change.wanted or None) for change in changes):
        return body
    for key in _HARMLESS_WHEN_EMPTY:
        if key in shape.fields and key not in body and key not in last_blanks:
            return {**body, key: [] if shape.fields[key].kind == "list" else {}}
    return body if blanks_of(body) != last_blanks else None
