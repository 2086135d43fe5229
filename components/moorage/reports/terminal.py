"""The review for a person at a terminal: aligned, and coloured by effect."""

from collections.abc import Iterable, Iterator

import click

from moorage.reports.review import Review, footer, summary
from moorage.reports.rows import handovers
from moorage.reports.text import one_line, table

_COLOURS = {"deletion": "red", "outage": "red", "not known": "magenta", "rolling restart": "yellow"}


def as_terminal_text(review: Review) -> str:
    rows = [row for row in review.rows if not row.hands_over]
    colour = "red" if review.obstacles else "green"
    parts = [click.style(one_line(f"{review.stack}: {summary(review)}"), fg=colour, bold=True)]
    parts += _section("To proceed", map(str, review.obstacles), "red")
    parts += _section("Stages", review.stage_notes)
    if rows:
        cells = [(row.label, row.where, row.pods, row.outcome) for row in rows]
        head, *lines = table(("WORKLOAD", "CLUSTER", "PODS", "EFFECT"), cells).split("\n")
        shown = [click.style(head, bold=True)]
        for row, line in zip(rows, lines, strict=True):
            shown.append(click.style(line, fg=_COLOURS.get(row.effect)))
            if row.located_cause:
                shown.append(click.style(f"  {one_line(row.located_cause)}", dim=True))
        parts.append("\n".join(shown))
    parts += _section("Charts and overlays", review.release_notes)
    parts += _section("Nothing restarts", handovers(review.rows))
    parts += _section("Control plane", review.notes)
    parts += _section("Warnings", map(str, review.warnings), "yellow")
    return "\n\n".join([*parts, footer(review, one_line).replace("`", "")])


def _section(title: str, items: Iterable[str], colour: str | None = None) -> Iterator[str]:
    if lines := [f"  {one_line(each)}" for each in items]:
        yield "\n".join([click.style(title, fg=colour, bold=True), *lines])
