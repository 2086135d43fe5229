"""What `discover` and `promote` took, who writes it today, and what they left out."""

from collections import Counter, defaultdict

from moorage.base.problems import counted
from moorage.discovery import skipping
from moorage.discovery.discover import Outcome
from moorage.discovery.entries import Found
from moorage.kube.objects import Ref
from moorage.kube.writers import Owner
from moorage.model.workload_config import Mode
from moorage.reports.text import one_line, table

_TOO_MANY_TO_NAME = (skipping.MADE_BY_A_CONTROLLER, skipping.MADE_BY_THE_CLUSTER, skipping.SYSTEM)
_NAMED_AT_MOST = 10


def discovery_text(outcome: Outcome, verbose: bool, mode: Mode | None = None) -> str:
    parts = []
    if outcome.clusters:
        parts.append(f"New clusters: {', '.join(outcome.clusters)}")
    if outcome.workloads:
        rows = [_row(key, found, mode) for key, found in outcome.workloads.items()]
        parts.append(table(("WORKLOAD", "MODE", "OWNER", "CLUSTERS", "OVERRIDES", "OBJECTS"), rows))
    if outcome.edited:
        parts.append(one_line(f"Edited: {', '.join(outcome.edited)}"))
    if not parts:
        parts.append("Nothing is new.")
    if not mode:
        parts += [*_ways_to_let_go(outcome), *_ways_to_share(outcome)]
    if parked := [key for key in outcome.releases if outcome.workloads[key].mode == "managed"]:
        parts.append(
            one_line(f"`pulumi up` parks the Helm releases of {', '.join(parked)}.")
            + "\n  Helm then no longer finds them. To leave one to Helm, set `mode: observed`."
            "\n  To upgrade one, set `helm.chart` and run `moorage vendor`."
        )
    if outcome.skipped:
        parts.append(_skipped(outcome, verbose))
    return "\n\n".join(parts)


def _row(key: str, found: Found, mode: Mode | None) -> tuple[str, ...]:
    placement = found.folded.placement
    weights = [f"{name}:{count}" for name, count in placement.get("weights", {}).items()]
    return (
        key,
        mode or found.mode,
        ", ".join(found.writers),
        " ".join(weights or placement["clusters"]),
        " ".join(found.differing) or "-",
        " ".join(ref.short for ref in found.group),
    )


def _ways_to_let_go(outcome: Outcome) -> list[str]:
    owned: dict[Owner, list[str]] = defaultdict(list)
    for key, found in outcome.workloads.items():
        for owner in found.owners:
            owned[owner].append(key)
    return [
        one_line(f"{owner} writes {', '.join(keys)}. To take over:")
        + f"\n  {one_line(owner.letting_go)}"
        "\n  Then set `mode: managed`, and add the `allow` that the preview prints."
        for owner, keys in owned.items()
    ]


def _ways_to_share(outcome: Outcome) -> list[str]:
    shared: dict[str, list[str]] = defaultdict(list)
    for key, found in outcome.workloads.items():
        for controller in found.controllers if found.mode == "observed" else ():
            shared[controller].append(key)
    return [
        one_line(f"{controller} writes fields of {', '.join(keys)}. To take over:")
        + "\n  Set `mode: managed`, which leaves those fields to it."
        "\n  Before you federate, make it stop writing them: Karmada would erase them."
        for controller, keys in shared.items()
    ]


def _skipped(outcome: Outcome, verbose: bool) -> str:
    by_reason: dict[str, dict[Ref, list[str]]] = defaultdict(dict)
    for (ref, reason), clusters in sorted(outcome.skipped.items()):
        by_reason[reason][ref] = clusters
    lines = ["Skipped:"]
    for reason, found in sorted(by_reason.items()):
        kinds = Counter(ref.typed for ref in found)
        brief = set() if verbose else _only_counted(reason, kinds)
        lines.append(
            f"  {reason}: {counted(len(found), 'object')}{' (-v names them)' * bool(brief)}"
        )
        lines += [
            f"    {one_line(str(ref))} in {', '.join(clusters)}"
            for ref, clusters in found.items()
            if ref.typed not in brief
        ]
        if brief:
            lines.append("    " + ", ".join(f"{kinds[kind]} {kind}" for kind in sorted(brief)))
    return "\n".join(lines)


def _only_counted(reason: str, kinds: Counter[str]) -> set[str]:
    """Choose the kinds whose objects would drown the report."""
    if reason in _TOO_MANY_TO_NAME:
        return set(kinds) if kinds.total() > _NAMED_AT_MOST else set()
    many = {kind for kind, count in kinds.items() if count > _NAMED_AT_MOST}
    return many if reason == skipping.NOT_TAKEN else set()
