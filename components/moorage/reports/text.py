"""Plain text that no name or value can break."""

from collections.abc import Sequence

from moorage.base.problems import Json, Problem, printable


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [[one_line(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def problem_as_json(problem: Problem) -> Json:
    place = problem.place
    return {
        "code": problem.code,
        "subject": problem.subject,
        "file": place.file if place else None,
        "line": (place.line or None) if place else None,
        "message": problem.message,
        "fix": problem.fix,
    }
