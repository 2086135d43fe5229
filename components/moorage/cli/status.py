"""`moorage status`."""

import click

from moorage.cli.options import Target, echo_json, format_option, warn, with_target
from moorage.cli.planning import plan_stack
from moorage.reports.status import Status, as_json, as_text


@click.command()
@format_option("text", "json")
@with_target
def status(target: Target, output: str) -> None:
    """Show what runs where against the files: drift, leftovers and health. Exit 1 on findings."""
    planned = plan_stack(target, rehearsed=False)
    found = planned.survey
    report = Status(planned.stack, found.plan, found.facts, found.control_plane, planned.drift)
    warn(each for each in planned.warnings if each not in planned.drift)
    if output == "json":
        echo_json({"stack": target.stack, **as_json(report)})
    else:
        click.echo(as_text(report))
    click.get_current_context().exit(1 if report.findings() else 0)
