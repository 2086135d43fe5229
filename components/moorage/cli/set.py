"""`moorage set image`."""

import click

from moorage.cli.options import Target, warn, with_target
from moorage.discovery.editing import write_files
from moorage.discovery.setting_images import objects_of, promoted_images, set_images
from moorage.discovery.stack_files import StackFiles
from moorage.live.stack_config import load_for_command
from moorage.reports.text import one_line


def _pairs(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    pairs = [each.partition("=") for each in values]
    if wrong := [
        each for each, (name, _, to) in zip(values, pairs, strict=True) if not (name and to)
    ]:
        raise click.BadParameter(f'"{one_line(wrong[0])}" is not CONTAINER=IMAGE.')
    if len(dict.fromkeys(name for name, _, _ in pairs)) < len(pairs):
        raise click.BadParameter("A container is named twice.")
    return {name: to for name, _, to in pairs}


@click.group("set")
def set() -> None:
    """Edit a workload's entry. It keeps comments, and reads no cluster."""


@set.command()
@click.argument("workload")
@click.argument("images", nargs=-1, metavar="[CONTAINER=IMAGE]...", callback=_pairs)
@click.option("--from", "source", metavar="STACK", help="Take the images that this stack has.")
@click.option(
    "--cluster", "-C", metavar="NAME", help="Only this cluster, or those with LABEL=VALUE."
)
@with_target
def image(
    target: Target, workload: str, images: dict[str, str], source: str | None, cluster: str | None
) -> None:
    """Set the images of WORKLOAD in one stack."""
    if bool(images) == bool(source):
        raise click.UsageError("Give either CONTAINER=IMAGE or --from STACK.")
    target.project.read_config(target.stack)
    files = StackFiles(target.project, target.stack)
    assert files.stack
    declared = objects_of(files.stack, workload, target.stack)
    if source:
        theirs = objects_of(load_for_command(target.project, source), workload, source)
        images = promoted_images(theirs, declared, source)
    changed, warnings = set_images(files, declared, images, cluster)
    write_files(target.project.root, files.draft.files)
    for name, to in changed.items():
        click.echo(one_line(f"{workload}: {name}={to}"))
    if not changed:
        click.echo("Nothing changes.")
    warn(warnings)
