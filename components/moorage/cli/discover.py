"""`moorage discover`."""

from pathlib import Path

import click

from moorage.cli.options import Target, progress, warn, with_target
from moorage.discovery.discover import Request
from moorage.discovery.discover import discover as run_discovery
from moorage.discovery.editing import write_files
from moorage.discovery.report import discovery_text
from moorage.discovery.skipping import Scope
from moorage.discovery.stack_files import StackFiles
from moorage.load.stack_reader import CLUSTER_NAME


def _pairs(
    _: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> list[tuple[str, str]]:
    pairs: list[tuple[str, str]] = []
    for text in values:
        name, equals, value = text.partition("=")
        value = value if equals or option.name != "contexts" else name
        if not (value and CLUSTER_NAME.fullmatch(name)):
            raise click.BadParameter(
                f'"{text}" is not {option.metavar}, with a NAME of letters, digits and hyphens.'
            )
        if option.name != "dumps" and name in dict(pairs):
            raise click.BadParameter(f"{name} is named twice.")
        pairs.append((name, value))
    return pairs


@click.command()
@click.option(
    "--aks",
    multiple=True,
    metavar="NAME=ID|FILE",
    callback=_pairs,
    help="An AKS cluster, or its saved description.",
)
@click.option("--subscription", metavar="ID", help="Every AKS cluster in this subscription.")
@click.option("--resource-group", metavar="NAME", help="Every AKS cluster in this group.")
@click.option(
    "--context",
    "contexts",
    multiple=True,
    metavar="NAME=CONTEXT",
    callback=_pairs,
    help="Read workloads through this kubeconfig context.",
)
@click.option(
    "--objects",
    "dumps",
    multiple=True,
    metavar="NAME=FILE",
    callback=_pairs,
    help="Read workloads from a saved file or folder.",
)
@click.option(
    "--namespace",
    "-n",
    "namespaces",
    multiple=True,
    metavar="NS",
    help="Default: all but the system's.",
)
@click.option(
    "--skip",
    multiple=True,
    metavar="PATTERN",
    help="A kind, or Kind/namespace/name with wildcards.",
)
@click.option(
    "--verbose", "-v", is_flag=True, help="Name the skipped objects that a cluster makes, too."
)
@with_target
def discover(
    target: Target,
    aks: list[tuple[str, str]],
    subscription: str | None,
    resource_group: str | None,
    contexts: list[tuple[str, str]],
    dumps: list[tuple[str, str]],
    namespaces: tuple[str, ...],
    skip: tuple[str, ...],
    verbose: bool,
) -> None:
    """Write the stack's files from what runs. A second run adds what is new."""
    saved = {name: tuple(Path(path) for other, path in dumps if other == name) for name, _ in dumps}
    request = Request(
        dict(aks), dict(contexts), saved, subscription, resource_group, Scope(namespaces, skip)
    )
    outcome = run_discovery(StackFiles(target.project, target.stack), request, progress)
    write_files(target.project.root, outcome.files)
    click.echo(discovery_text(outcome, verbose))
    warn(outcome.warnings)
    if outcome.files:
        progress(f"Wrote {len(outcome.files)} files. Next: moorage review --stack {target.stack}")
