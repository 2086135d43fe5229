"""The verdict for a pull request, as Markdown or JSON."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from moorage.base.problems import Json, Problem
from moorage.plan.workloads.steps import Step
from moorage.reports.rows import Row, handovers, headline
from moorage.reports.text import counted, one_line, problem_as_json

LIMIT = 64_000
"""The characters that a pull-request comment may have."""
_LONGEST_TEXT = 1500
_BAR = 20
_ACTIVE = re.compile(r"[\\`*_\[\]<>|&~#@$!]|:(?=//|\w+:)|(?<=www)\.")


@dataclass(frozen=True)
class Review:
    stack: str
    rows: list[Row] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list, repr=False)

    @property
    def unchanged(self) -> int:
        return sum(step.quiet for step in self.steps)


def as_json(review: Review) -> Json:
    return {
        "stack": review.stack,
        "blocked": bool(review.problems),
        "changes": [_row_as_json(row) for row in review.rows],
        "unchanged": review.unchanged,
        "controlPlane": review.notes,
        "refusals": [*map(problem_as_json, review.problems)],
        "warnings": [*map(problem_as_json, review.warnings)],
        "notChecked": review.unchecked,
    }


def as_markdown(review: Review) -> str:
    """Worst first, so that what the limit cuts off is the least of it."""
    state = (
        "BLOCKED" if review.problems else "ready" if review.rows or review.notes else "no changes"
    )
    summary = f" {headline(review.rows)}." if review.rows else ""
    head = f"**{text(review.stack)}: {state}.{summary}**"
    unchecked = f"Not checked: {text('; '.join(review.unchecked))}. " if review.unchecked else ""
    foot = f"{unchecked}{counted(review.unchanged, 'object')} unchanged."
    lines, room, left_out = [head], LIMIT - len(head) - len(foot) - 200, 0
    for block in _blocks(review):
        # Lengths count in UTF-16 units on some hosts.
        size = len(block.encode("utf-16-le")) // 2 + 1
        if left_out or size > room:
            left_out += 1
        else:
            lines.append(block)
            room -= size
    if left_out:
        lines.append(f"\n{left_out} more lines did not fit: see `moorage review --format json`.")
    return "\n".join([*lines, "", foot])


def text(value: str) -> str:
    """Names and values come from clusters, and stay text: no markup, link or mention."""
    short = value if len(value) <= _LONGEST_TEXT else f"{value[:_LONGEST_TEXT]}..."
    return _ACTIVE.sub(
        lambda match: f"&#{ord(match[0])};" + "\u200b" * (match[0] in "@#"), one_line(short)
    )


def _blocks(review: Review) -> Iterator[str]:
    changes = [row for row in review.rows if not row.hands_over]
    # A thousand refusals must not push the outages out.
    yield from _section("To proceed", [_problem(each) for each in review.problems[:20]])
    if changes:
        yield "\n| Workload | Cluster | Pods | Effect | Cause |\n| --- | --- | --- | --- | --- |"
    yield from map(_table_row, changes)
    yield from _section("More refusals", [_problem(each) for each in review.problems[20:]])
    yield from _bars(review.steps)
    yield from _section("Nothing restarts", [*map(text, handovers(review.rows))])
    yield from _section("Control plane", [*map(text, review.notes)])
    yield from _section("Warnings", [_problem(each) for each in review.warnings])


def _section(title: str, items: list[str]) -> Iterator[str]:
    for index, item in enumerate(items):
        yield f"\n**{title}**\n\n" * (index == 0) + f"- {item}"


def _problem(problem: Problem) -> str:
    def with_code(sentence: str) -> str:
        parts = re.split(r"(`allow: \[[a-z-]+:[0-9a-f]{6}\]`)", sentence)
        return "".join(part if index % 2 else text(part) for index, part in enumerate(parts))

    place = f"{text(str(problem.place))}: " if problem.place else ""
    return f"{place}{text(problem.message)} {with_code(problem.fix)}".strip()


def _table_row(row: Row) -> str:
    named = row.workload and row.subject.rpartition("/")[2] != row.workload
    subject = (
        f"{row.workload} ({row.subject})"
        if named or (not row.pods and row.workload)
        else row.workload or row.subject
    )
    outcome = text(row.outcome)
    cause = " ".join(
        filter(None, [row.cause.replace(" -> ", " → "), f"({row.place})" if row.place else ""])
    )
    cells = [text(subject), text(row.cluster), row.pods.replace("->", "→")]
    cells += [f"**{outcome}**" if row.effect in ("deletion", "outage") else outcome, text(cause)]
    return f"| {' | '.join(cells)} |"


def _bars(steps: list[Step]) -> Iterator[str]:
    by_object = defaultdict(list)
    for step in steps:
        if step.verdict.before is not None and step.verdict.after is not None:
            by_object[step.ref].append((step.cluster, step.verdict.before, step.verdict.after))
    for ref, counts in by_object.items():
        if len(counts) < 2 or all(before == after for _, before, after in counts):
            continue
        most = max(max(before, after) for _, before, after in counts)
        width, name_width = min(most, _BAR), max(len(name) for name, _, _ in counts)
        lines = [
            f"    {name:<{name_width}}  {_bar(before, most):<{width}} {before:>{len(str(most))}} "
            f"→ {_bar(after, most):<{width}} {after}"
            for name, before, after in sorted(counts)
        ]
        yield f"\nPods of {text(str(ref))}:\n\n" + "\n".join(lines)


def _bar(count: int, most: int) -> str:
    return "█" * (count if most <= _BAR else -(-count * _BAR // most))


def _row_as_json(row: Row) -> Json:
    return {
        "workload": row.workload or None,
        "object": row.subject,
        "cluster": row.cluster,
        "action": row.action,
        "effect": row.effect,
        "reason": row.reason,
        "podsBefore": row.before,
        "podsAfter": row.after,
        "fewestReady": row.fewest_ready,
        "field": row.field or None,
        "from": row.was or None,
        "to": row.becomes or None,
        "file": row.place.file if row.place else None,
        "line": row.place.line if row.place else None,
    }
