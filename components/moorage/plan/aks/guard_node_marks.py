"""The labels and taints that AKS does not accept on a pool."""

import re
from collections.abc import Iterator

from moorage.base.problems import Json
from moorage.kube.node_filters import SPOT_TAINT
from moorage.plan.aks.subject import Objection

_TAINT = re.compile(r"([^=:\s]+)(=[^:\s]*)?:(NoSchedule|PreferNoSchedule|NoExecute)")
_RESERVED = ("kubernetes.io/", "kubernetes.azure.com/")


def guard_node_marks(before: Json, after: Json) -> Iterator[Objection]:
    """Judge only what is new. `before` is empty for a new pool."""
    old = before.get("nodeLabels", {})
    for key, value in after.get("nodeLabels", {}).items():
        # AKS itself labels a spot pool so, and a spec that was copied from one has it.
        if key.startswith(_RESERVED) and old.get(key) != value and key != SPOT_TAINT:
            message, fix = f"AKS keeps the label {key} for itself.", "Use a prefix of your own."
            yield Objection("aks-rejects", ("nodeLabels", key), message, fix)
    was_system, is_system = (str(each.get("mode")).lower() == "system" for each in (before, after))
    for index, taint in enumerate(after.get("nodeTaints", ())):
        path, is_new = ("nodeTaints", index), taint not in before.get("nodeTaints", ())
        if not (parts := _TAINT.fullmatch(taint)):
            if is_new:
                fix = "Write key=value:NoSchedule, PreferNoSchedule or NoExecute."
                yield Objection("invalid-value", path, f'"{taint}" is not a taint.', fix)
        elif is_system and (is_new or not was_system) and _repels_system_pods(parts):
            message = f"a system pool cannot have the taint {taint}."
            fix = "Use CriticalAddonsOnly=true:NoSchedule, or PreferNoSchedule."
            yield Objection("aks-rejects", path, message, fix)


def _repels_system_pods(taint: re.Match[str]) -> bool:
    return taint[1] != "CriticalAddonsOnly" and taint[3] != "PreferNoSchedule"
