"""The verdict for a pull request, as Markdown or JSON."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from moorage.base.findings import Findings
from moorage.base.problems import Json, Problem, counted
from moorage.plan.workloads.harms import Harm
from moorage.plan.workloads.steps import Plan, Step
from moorage.reports.releases import release_notes, releases_as_json
from moorage.reports.rows import Row, handovers, headline, still_running
from moorage.reports.text import one_line, problem_as_json

LIMIT = 64_000
"""The characters that a pull-request comment may have."""
_LONGEST_TEXT = 1500
_BAR = 20
_ACTIVE = re.compile(r"[\\`*_\[\]<>|&~#@$!]|:(?=//|\w+:)|(?<=www)\.")


@dataclass(frozen=True)
class Review:
    stack: str
    findings: Findings
    rows: list[Row] = field(default_factory=list)
    notes: Sequence[str] = ()
    plan: Plan | None = field(default=None, repr=False)
    fingerprint: str | None = None
    """None for a verdict that is blocked."""
    stage_notes: Sequence[str] = ()
    rollout: Json | None = None
    needs_checkpoints: bool = True
    without: str | None = None
    """For a drill, the cluster that is taken to be lost."""

    @property
    def obstacles(self) -> list[Problem]:
        """What makes the command exit with 1: the refusals, and in a drill a lack of room."""
        warnings = self.findings.warnings if self.without else []
        return [*self.findings.refusals, *(item for item in warnings if item.code == "no-room")]

    @property
    def warnings(self) -> list[Problem]:
        """The warnings that are no obstacles."""
        obstacles = set(self.obstacles)
        return [item for item in self.findings.warnings if item not in obstacles]

    @property
    def steps(self) -> Sequence[Step]:
        return self.plan.steps if self.plan else ()

    @property
    def release_notes(self) -> list[str]:
        return release_notes(self.plan) if self.plan else []

    @property
    def unchanged(self) -> int:
        return sum(step.quiet for step in self.steps)


def as_json(review: Review) -> Json:
    return {
        "stack": review.stack,
        "blocked": bool(review.obstacles),
        "headline": summary(review),
        "fingerprint": review.fingerprint,
        "changes": [_row_as_json(row) for row in review.rows],
        "harms": [_harm_as_json(harm) for row in review.rows for harm in row.harms],
        "keepsRunning": dict(review.plan.evacuation.keeps_running) if review.plan else {},
        "unchanged": review.unchanged,
        "controlPlane": review.notes,
        "rollout": review.rollout,
        "releases": releases_as_json(review.plan) if review.plan else [],
        "refusals": [*map(problem_as_json, review.findings.refusals)],
        "warnings": [*map(problem_as_json, review.findings.warnings)],
        "checkpoints": "needed" if review.needs_checkpoints else "skippable",
        "notChecked": review.findings.not_checked,
    }


def summary(review: Review) -> str:
    """Give the headline. It says "ready" or "no changes" only where the exit code is 0."""
    plan = review.plan
    arms_a_deletion = plan and plan.armed
    if review.findings.refusals:
        state = "BLOCKED"
    elif review.obstacles:
        state = "NO ROOM"
    elif review.rows or review.notes or review.release_notes or arms_a_deletion:
        state = "ready"
    else:
        state = "no changes"
    details = [headline(review.rows, plan)] if review.rows else still_running(plan)
    if arms_a_deletion:
        details.append("It arms a deletion")
    return f"{'. '.join([state, *details])}."


def footer(review: Review, escaped: Callable[[str], str]) -> str:
    """A pipeline reads the fingerprint from the end of this line."""
    listed = escaped("; ".join(review.findings.not_checked))
    unchecked = f"Not checked: {listed}. " if listed else ""
    approved = f" Fingerprint `{review.fingerprint}`." if review.fingerprint else ""
    return f"{unchecked}{counted(review.unchanged, 'object')} unchanged.{approved}"


def as_markdown(review: Review) -> str:
    """Write the review, worst first, so that what the limit cuts off is the least of it."""
    head, foot = f"**{text(review.stack)}: {summary(review)}**", footer(review, text)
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


def text(value: str, longest: int = _LONGEST_TEXT) -> str:
    """Escape a name or value from a cluster, so that it is no markup, link or mention."""
    short = value if len(value) <= longest else f"{value[:longest]}..."
    return _ACTIVE.sub(
        lambda match: f"&#{ord(match[0])};" + ("\u200b" if match[0] in "@#" else ""),
        one_line(short),
    )


def _blocks(review: Review) -> Iterator[str]:
    changes = [row for row in review.rows if not row.hands_over]
    # A thousand refusals must not push the outages out.
    yield from _section("To proceed", [_problem(each) for each in review.obstacles[:20]])
    yield from _section("Stages", [*map(text, review.stage_notes)])
    if changes:
        yield "\n| Workload | Cluster | Pods | Effect | Cause |\n| --- | --- | --- | --- | --- |"
    yield from map(_table_row, changes)
    yield from _section("More refusals", [_problem(each) for each in review.obstacles[20:]])
    notes = [text(each.replace(" -> ", " → ")) for each in review.release_notes]
    yield from _section("Charts and overlays", notes)
    yield from _bars(review.steps)
    yield from _section("Nothing restarts", [*map(text, handovers(review.rows))])
    yield from _section("Control plane", [*map(text, review.notes)])
    yield from _section("Warnings", [_problem(each) for each in review.warnings])


def _section(title: str, items: list[str]) -> Iterator[str]:
    for index, item in enumerate(items):
        yield f"- {item}" if index else f"\n**{title}**\n\n- {item}"


def _problem(problem: Problem) -> str:
    def with_word(sentence: str) -> str:
        parts = re.split(r"(`allow: \[[a-z-]+:[0-9a-f]{6}\]`)", sentence)
        return "".join(part if index % 2 else text(part) for index, part in enumerate(parts))

    place = f"{text(str(problem.place))}: " if problem.place else ""
    # A word is never shown without all that it would allow.
    longest = LIMIT if "`allow: [" in problem.fix else _LONGEST_TEXT
    words = f"{text(problem.message, longest)} {with_word(problem.fix)}".strip()
    return f"{place}{words} `{problem.code}`"


def _table_row(row: Row) -> str:
    outcome, cause = text(row.outcome), row.located_cause.replace(" -> ", " → ")
    cells = [text(row.label), text(row.where), row.pods.replace("->", "→")]
    cells += [f"**{outcome}**" if row.effect in ("deletion", "outage") else outcome, text(cause)]
    return f"| {' | '.join(cells)} |"


def _bars(steps: Sequence[Step]) -> Iterator[str]:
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


def _harm_as_json(harm: Harm) -> Json:
    return {
        "kind": harm.kind,
        "code": harm.code,
        "effect": harm.effect,
        "cluster": harm.cluster,
        "object": str(harm.ref),
        "objects": [str(ref) for ref in harm.objects],
        "reason": harm.reason,
    }


def _row_as_json(row: Row) -> Json:
    return {
        "workload": row.workload or None,
        "object": row.subject,
        "cluster": row.cluster,
        "stage": row.stage,
        "later": row.is_later,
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
