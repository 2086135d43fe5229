"""The verdict as `pulumi preview` and `pulumi up` print it."""

from collections.abc import Iterable

from moorage.base.problems import printable
from moorage.plan.aks.node_effects import AksChange, subject
from moorage.plan.workloads.steps import Plan
from moorage.reports.rows import Row, handovers, headline, rows_of
from moorage.reports.text import one_line

_MOST_ROWS = 200


def verdict_text(plan: Plan, effects: Iterable[AksChange], notes: list[str]) -> str:
    """Empty if nothing changes."""
    rows = rows_of(plan, effects)
    if not (rows or notes):
        return ""
    changes = [row for row in rows if not row.hands_over]
    lines = [_line(row) for row in changes[:_MOST_ROWS]]
    if len(changes) > _MOST_ROWS:
        lines.append(
            f"{len(changes) - _MOST_ROWS} lesser changes: see `moorage review --format json`."
        )
    lines += [*handovers(rows), *notes]
    if any(row.action in ("take over", "release") for row in rows):
        lines.append("Pulumi counts what it stops tracking as deleted. That stays in its cluster.")
    if plan.unchecked:
        lines.append(f"Not checked: {'; '.join(plan.unchecked)}.")
    return printable("\n".join([f"Verdict: {headline(rows)}.", *(f"  {line}" for line in lines)]))


def _line(row: Row) -> str:
    if not row.workload:
        pool = row.subject.removeprefix("pool ") if row.subject.startswith("pool ") else None
        return f"{subject(row.cluster, pool)}: {row.reason}"
    parts = [row.outcome, row.pods and f"pods {row.pods}", row.cause]
    text = f"{row.subject} in {row.cluster}: {'; '.join(filter(None, parts))}"
    return one_line(f"{text} ({row.place})" if row.place else text)
