"""`moorage accept`."""

import os
from pathlib import Path

import click

from moorage.base.problems import MoorageError, warning
from moorage.cli.options import Target, progress, show_values_option, warn, with_target
from moorage.cli.planning import plan_target
from moorage.discovery.accepting import accept as accept_workload
from moorage.discovery.editing import write_files
from moorage.discovery.setting_images import objects_of
from moorage.discovery.stack_files import StackFiles
from moorage.load.stack_reader import load_stack
from moorage.reports.text import one_line


@click.command()
@click.argument("workloads", nargs=-1, required=True, metavar="WORKLOAD...")
@click.option("--dry-run", is_flag=True, help="Say what would be accepted, and write nothing.")
@show_values_option
@with_target
def accept(target: Target, workloads: tuple[str, ...], dry_run: bool) -> None:
    """Write what was changed by hand into the files, so that the next run leaves it."""
    plan = plan_target(target, dry_runs=False)
    files, stack = StackFiles(target.project, target.stack), plan.inputs.stack
    chosen = [objects_of(stack, key, target.stack) for key in dict.fromkeys(workloads)]
    whole = plan.staged.whole if plan.staged else plan.workloads
    shared, steps = _read_by_other_stacks(target), whole.steps
    fixes = [fix for declared in chosen for fix in accept_workload(files, declared, steps, shared)]
    if not dry_run:
        write_files(target.project.root, files.draft.files)
    for fix in fixes:
        for each in fix.changes:
            click.echo(
                one_line(f"{fix.step.label}: {each.field}: {each.wanted_text} -> {each.found_text}")
            )
    if not fixes:
        click.echo("Nothing was changed by hand.")
    for path in files.draft.files:
        progress(f"{'Would write' if dry_run else 'Wrote'} {path}")
    warn(
        warning(
            each.code,
            each.subject,
            each.place,
            f"{each.subject} was deleted.",
            "Take it out of the files.",
        )
        for each in plan.findings.drift
        if each.code == "deleted-outside"
        and any(str(d.ref) == each.subject for one in chosen for d in one)
    )


def _read_by_other_stacks(target: Target) -> set[Path] | None:
    """The manifests of the other stacks. None if one of those does not load."""
    others = [name for name in target.project.stacks() if name != target.stack.rpartition("/")[2]]
    try:
        stacks = [load_stack(target.project, name, partial=True) for name in others]
    except MoorageError:
        return None
    return {
        Path(os.path.normpath(e.source.file)) for stack in stacks for e in stack.objects.values()
    }
