"""`moorage status`."""

import click

from moorage.cli.options import (
    Target,
    echo_json,
    format_option,
    show_values_option,
    warn,
    with_target,
)
from moorage.cli.planning import plan_target
from moorage.reports.status import Status, as_json, as_text


@click.command()
@format_option("text", "json")
@show_values_option
@with_target
def status(target: Target, output: str) -> None:
    """Show what runs where against the files: drift, leftovers and health. Exit 1 on findings."""
    plan = plan_target(target, dry_runs=False)
    drift = plan.findings.drift
    stack, facts = plan.inputs.stack, plan.inputs.facts
    report = Status(stack, plan.workloads, facts, plan.control_plane, drift, plan.staged)
    warn(each for each in plan.findings.warnings if each not in drift)
    if output == "json":
        echo_json({"stack": target.stack, **as_json(report)})
    else:
        click.echo(as_text(report))
    click.get_current_context().exit(1 if report.findings() else 0)
