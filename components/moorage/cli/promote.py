"""`moorage promote`."""

import difflib
from pathlib import Path

import click

from moorage.base.document import read_document
from moorage.base.problems import Problem, Refused, printable, suggest
from moorage.cli.options import Target, progress, warn, with_target
from moorage.discovery.discover import source_in_stack
from moorage.discovery.editing import Draft, write_files
from moorage.discovery.promote import promote as run_promotion
from moorage.discovery.report import discovery_text
from moorage.discovery.sources import Source
from moorage.discovery.stack_files import StackFiles
from moorage.kube.objects import maps_at
from moorage.model.access import KubeconfigSource


@click.command()
@click.argument("kind")
@click.argument("name", required=False)
@click.option("--namespace", "-n", default="default", show_default=True)
@click.option(
    "--cluster",
    "-C",
    "clusters",
    multiple=True,
    required=True,
    help="A member in which it runs. Repeat it, or use commas.",
)
@click.option(
    "--cluster-kubeconfig",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Read the member through this file.",
)
@click.option(
    "--cluster-context",
    help="The context in that file. Default: the member's name, or the current one.",
)
@click.option(
    "--dependencies",
    "-d",
    is_flag=True,
    expose_value=False,
    help="As in karmadactl. They always come along.",
)
@click.option("--dry-run", is_flag=True, help="Show the edits, and write nothing.")
@with_target
def promote(
    target: Target,
    kind: str,
    name: str | None,
    namespace: str,
    clusters: tuple[str, ...],
    cluster_kubeconfig: Path | None,
    cluster_context: str | None,
    dry_run: bool,
) -> None:
    """Edit the files so that KIND NAME, with what it needs, is federated where it runs."""
    if name is None:
        kind, _, name = kind.partition("/")
    if not name:
        raise click.UsageError(
            "Name the object: promote deployment NAME, or promote namespace NAME."
        )
    target.project.read_config(target.stack)
    files = StackFiles(target.project, target.stack)
    members = [member for each in clusters for member in each.split(",")]
    sources = {
        member: _source(files, member, cluster_kubeconfig, cluster_context, len(members))
        for member in members
    }
    outcome = run_promotion(files, kind, name, namespace, sources, progress)
    if dry_run:
        click.echo(printable(_diff(Draft(target.project.root), outcome.files)))
    else:
        write_files(target.project.root, outcome.files)
    click.echo(discovery_text(outcome, verbose=False, mode="federated"))
    warn(outcome.warnings)
    if outcome.files and not dry_run:
        progress(f"Nothing runs differently until: pulumi up --stack {target.stack}")


def _source(
    files: StackFiles, member: str, path: Path | None, context: str | None, members: int
) -> Source:
    stack = files.stack
    assert stack
    if member not in stack.clusters:
        message = f'There is no cluster "{member}" in moorage:clusters.'
        raise Refused(
            Problem(
                "unknown-cluster",
                member,
                stack.at("clusters"),
                message,
                suggest(member, stack.clusters) or "Add it.",
            )
        )
    if not stack.clusters[member].join:
        fix = "Give it `join: push` or `join: pull`, and add moorage:controlPlane."
        raise Refused(
            Problem(
                "not-a-member",
                member,
                stack.at("clusters", member),
                f"{member} is not a member.",
                fix,
            )
        )
    if not (path or context):
        return source_in_stack(files, member)
    if context and members > 1:
        raise click.UsageError(
            "--cluster-context fits one cluster. For several, name each context as its member."
        )
    listed = maps_at(read_document(path, str(path)).data, "contexts") if path else ()
    named = any(each.get("name") == member for each in listed)
    chosen = context or (member if members > 1 or named else None)
    return Source(
        access=KubeconfigSource(path=str(path.absolute()) if path else None, context=chosen)
    )


def _diff(before: Draft, files: dict[Path, str | bytes]) -> str:
    return "".join(
        line
        for path, text in files.items()
        if isinstance(text, str)
        for line in difflib.unified_diff(
            before.text(path).splitlines(True), text.splitlines(True), str(path), str(path)
        )
    )
