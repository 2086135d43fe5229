"""The provider's diff and refresh. The diff looks at stored inputs only, never at Azure."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sandbox.azure.schema import CLUSTER, NAMES, POOL

# Matched by name, at any depth.
_REPLACING = {
    CLUSTER: {
        *NAMES,
        *("location", "dnsPrefix", "fqdnSubdomain", "diskEncryptionSetID", "nodeResourceGroup"),
        *("linuxProfile", "windowsProfile", "serviceCidr", "serviceCidrs", "podCidr", "podCidrs"),
        *("dnsServiceIP", "networkMode", "networkPlugin", "networkPluginMode", "networkDataplane"),
        *("networkPolicy", "outboundType", "ipFamilies"),
    },
    POOL: {*NAMES, "vmSize", "gpuInstanceProfile", "nodePublicIPTags"},
}
_ID_PREFIX = re.compile(r"/subscriptions/[^/]+/resourcegroups/[^/]+/providers/[^/]+", re.IGNORECASE)
_SKU_RENAMES = {"sku.name": {"Basic": "Base"}, "sku.tier": {"Paid": "Standard"}}


@dataclass(frozen=True)
class Change:
    path: str
    verb: str
    """ADD, DELETE or UPDATE."""
    replaces: bool


def changes(kind: str, old: Any, new: Any, path: str = "", fixed: bool = False) -> Iterator[Change]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            step = f".{key}" if key.isidentifier() else f'["{key}"]'
            inner, named = (path + step).lstrip("."), key in _REPLACING[kind]
            if key in old and key in new:
                yield from changes(kind, old[key], new[key], inner, fixed or named)
            else:
                yield Change(inner, "ADD" if key in new else "DELETE", named)
    elif isinstance(old, list) and isinstance(new, list):
        for index in range(max(len(old), len(new))):
            if index < min(len(old), len(new)):
                yield from changes(kind, old[index], new[index], f"{path}[{index}]", fixed)
            else:
                yield Change(f"{path}[{index}]", "ADD" if index < len(new) else "DELETE", fixed)
    elif _compared(path, old) != _compared(path, new):
        yield Change(path, "UPDATE", fixed)


def refreshed(stored: Any, before: Any, now: Any) -> Any:
    """Stored inputs, with what changed in Azure copied in, arrays by index."""
    if before == now:
        return stored
    if all(isinstance(each, dict) for each in (stored, before, now)):
        merged = {
            key: refreshed(stored.get(key), before.get(key), now.get(key))
            for key in {**stored, **now}
        }
        return {key: value for key, value in merged.items() if value is not None}
    if all(isinstance(each, list) for each in (stored, before, now)):
        shared = [refreshed(*items) for items in zip(stored, before, now, strict=False)]
        return shared + now[len(shared) :]
    return now


def _compared(path: str, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if path in ("location", "resourceGroupName") or path.endswith(".backendPoolType"):
        return value.lower().replace(" ", "")
    if prefix := _ID_PREFIX.match(value):
        return prefix[0].lower() + value[prefix.end() :]
    return _SKU_RENAMES.get(path, {}).get(value, value)
