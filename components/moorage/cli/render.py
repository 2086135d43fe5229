"""`moorage render`."""

import json
from typing import Any

import click

from moorage.base.problems import CannotRun, Problem, suggest, warning
from moorage.base.yaml_output import as_yaml
from moorage.cli.options import Target, format_option, warn, with_target
from moorage.live.stack_config import load_for_command
from moorage.model.aks import declared_cluster as aks_model
from moorage.model.counts import with_counts
from moorage.model.desired_objects import cluster_objects, control_plane_objects
from moorage.model.rendering import answers
from moorage.model.stack import Stack


@click.command()
@click.option("--cluster", metavar="NAME", help="The objects that this cluster is to run.")
@click.option("--control-plane", is_flag=True, help="The templates and policies.")
@click.option("--aks", metavar="NAME", help="The request bodies of this AKS cluster and its pools.")
@format_option("yaml", "json")
@with_target
def render(
    target: Target, cluster: str | None, control_plane: bool, aks: str | None, output: str
) -> None:
    """Print what one target is to hold. It reads no cluster."""
    if sum(map(bool, (cluster, control_plane, aks))) != 1:
        raise click.UsageError("Choose one of --cluster, --control-plane and --aks.")
    stack = with_counts(load_for_command(target.project, target.stack))
    warn(each for each in stack.warnings if each.code == "config-not-checked")
    result: Any
    if aks:
        result = aks_model.render(stack.aks[_known(aks, stack.aks, "AKS cluster")])
    elif cluster:
        result = cluster_objects(stack, _known(cluster, stack.clusters, "cluster"))
        warn(_open_questions(stack, cluster))
    else:
        result = control_plane_objects(stack)
    if output == "json":
        click.echo(json.dumps(result, indent=2))
    else:
        click.echo(as_yaml(result) if aks else as_yaml(*result), nl=False)


def _known(name: str, known: dict[str, Any], noun: str) -> str:
    if name not in known:
        raise CannotRun(
            Problem(
                "unknown-cluster",
                name,
                None,
                f'The stack has no {noun} "{name}".',
                suggest(name, known),
            )
        )
    return name


def _open_questions(stack: Stack, cluster: str) -> list[Problem]:
    reasons = {
        each.ref: each.schedule.open_reason
        or ("its weights leave a tie" if len(answers(each)) > 1 else None)
        for each in stack.objects.values()
        if cluster in each.variants
    }
    return [
        warning(
            "share-not-known",
            str(ref),
            stack.objects[ref].place,
            f"{cluster} may get another share of {ref}: {reason}.",
        )
        for ref, reason in reasons.items()
        if reason
    ]
