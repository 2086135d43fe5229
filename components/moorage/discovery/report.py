"""What `discover` and `promote` took, who writes it today, and what they left out."""

from collections import defaultdict

from moorage.base.problems import counted
from moorage.discovery import skipping
from moorage.discovery.discover import Outcome
from moorage.discovery.entries import Found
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
        parts += _ways_to_let_go(outcome)
    if outcome.skipped:
        parts.append(_skipped(outcome, verbose))
    return "\n\n".join(parts)


def _row(key: str, found: Found, mode: Mode | None) -> tuple[str, ...]:
    placement = found.folded.placement
    weights = [f"{name}:{count}" for name, count in placement.get("weights", {}).items()]
    return (
        key,
        mode or ("observed" if found.owners else "managed"),
        ", ".join(map(str, found.owners)) or "kubectl",
        " ".join(weights or placement["clusters"]),
        " ".join(found.folded.overrides) or "-",
        " ".join(f"{ref.kind}/{ref.name}" for ref in found.group),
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


def _skipped(outcome: Outcome, verbose: bool) -> str:
    by_reason = defaultdict(list)
    for (ref, reason), clusters in sorted(outcome.skipped.items()):
        by_reason[reason].append(f"    {one_line(str(ref))} in {', '.join(clusters)}")
    lines = ["Skipped:"]
    for reason, named in sorted(by_reason.items()):
        brief = reason in _TOO_MANY_TO_NAME and len(named) > _NAMED_AT_MOST and not verbose
        lines += [
            f"  {reason}: {counted(len(named), 'object')}{' (-v names them)' if brief else ''}"
        ]
        lines += [] if brief else named
    return "\n".join(lines)
