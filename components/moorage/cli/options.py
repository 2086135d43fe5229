"""What all commands share."""

import functools
import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from moorage.base.problems import CannotRun, Problem, printable
from moorage.kube.showing import SHOWS_LIVE_VALUES
from moorage.load.project import Project

REPORT_VERSION = 1
_DEFAULT_STACK = "dev"


@dataclass(frozen=True)
class Target:
    project: Project
    stack: str


cwd_option = click.option(
    "--cwd",
    default=".",
    type=click.Path(file_okay=False, path_type=Path),
    help="The project's folder.",
)


def with_target(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --stack and --cwd, and hands them over as the first argument."""

    @click.option(
        "--stack",
        "-s",
        envvar="PULUMI_STACK",
        metavar="NAME",
        help="Default: the only stack, or dev.",
    )
    @cwd_option
    @functools.wraps(command)
    def run(stack: str | None, cwd: Path, **options: Any) -> None:
        project = Project.at(cwd)
        command(Target(project, stack or _default_stack(project)), **options)

    return run


def show_values_option(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --show-values, which works only where a person reads the output."""

    def switch(_context: click.Context, _option: click.Parameter, wanted: bool) -> None:
        if wanted and not sys.stdout.isatty():
            message = "--show-values could put a secret into a log or a pull request."
            fix = "Use it on a terminal, without a pipe."
            raise CannotRun(Problem("wrong-flag", "--show-values", None, message, fix))
        SHOWS_LIVE_VALUES.set(wanted)

    text = "Show the live values that were never in the files. Only on a terminal."
    option = click.option(
        "--show-values", is_flag=True, callback=switch, expose_value=False, help=text
    )
    return option(command)


def format_option(*formats: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--format", "output", type=click.Choice(formats), default=formats[0], show_default=True
    )


def progress(text: str) -> None:
    click.echo(printable(text), err=True)


def warn(problems: Iterable[Problem]) -> None:
    for problem in problems:
        click.echo(f"warning: {problem}", err=True)


def echo_json(report: dict[str, Any]) -> None:
    click.echo(json.dumps({"version": REPORT_VERSION, **report}, indent=2))


def _default_stack(project: Project) -> str:
    known = project.stacks()
    if len(known) > 1 and _DEFAULT_STACK not in known:
        raise CannotRun(
            Problem(
                "wrong-flag",
                "--stack",
                None,
                f"The project has the stacks {', '.join(known)}.",
                "Choose one with --stack.",
            )
        )
    return known[0] if len(known) == 1 else _DEFAULT_STACK
