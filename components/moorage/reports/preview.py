"""The verdict as `pulumi preview` and `pulumi up` print it."""

from collections.abc import Iterable

from moorage.base.findings import Findings
from moorage.base.problems import printable
from moorage.model.stages import Stages
from moorage.plan.aks.node_effects import AksChange, aks_label
from moorage.plan.control_plane.steps import ControlPlanePlan
from moorage.plan.stages.steps import StagedRun
from moorage.plan.workloads.steps import Plan
from moorage.reports.releases import release_notes
from moorage.reports.rows import Row, handovers, headline, rows_of
from moorage.reports.stages import stage_notes
from moorage.reports.text import one_line

_MOST_ROWS = 200


def verdict_text(
    plan: Plan,
    effects: Iterable[AksChange],
    plane: ControlPlanePlan,
    findings: Findings,
    stages: Stages | None = None,
    run: StagedRun | None = None,
) -> str:
    """The verdict in lines, or nothing if nothing changes."""
    rows = rows_of(plan, effects, plane.evicting_taints, stages, run)
    notes = [*map(one_line, release_notes(plan)), *plane.notes]
    notes += stage_notes(stages, run) if stages and run else []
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
    if findings.not_checked:
        lines.append(f"Not checked: {'; '.join(findings.not_checked)}.")
    return printable(
        "\n".join([f"Verdict: {headline(rows, plan)}.", *(f"  {line}" for line in lines)])
    )


def _line(row: Row) -> str:
    if row.workload is None:
        return f"{aks_label(row.where, row.pool)}: {row.reason}"
    parts = [row.outcome, row.pods and f"pods {row.pods}", row.cause]
    text = f"{row.subject} in {row.where}: {'; '.join(filter(None, parts))}"
    return one_line(f"{text} ({row.place})" if row.place else text)
