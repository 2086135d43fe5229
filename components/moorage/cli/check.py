"""`moorage check`."""

import click

from moorage.base.problems import Json, Refused, counted
from moorage.cli.options import Target, echo_json, format_option, warn, with_target
from moorage.kube.objects import replicas
from moorage.live.stack_config import load_for_command
from moorage.model.counts import with_counts
from moorage.model.desired_objects import copies_by_files
from moorage.model.rendering import answers
from moorage.model.stack import Declared, Stack
from moorage.reports.text import problem_as_json, table


@click.command()
@format_option("text", "json")
@with_target
def check(target: Target, output: str) -> None:
    """Validate the files, and predict the replicas in each cluster. It reads no cluster."""
    try:
        stack = with_counts(load_for_command(target.project, target.stack))
    except Refused as refusal:
        if output == "json":
            echo_json(
                {
                    "errors": [*map(problem_as_json, refusal.problems)],
                    "warnings": [],
                    "replicas": [],
                }
            )
        raise
    predictions = [
        _predict(stack, each)
        for each in stack.objects.values()
        if replicas(each.template) is not None
    ]
    if output == "json":
        echo_json(
            {
                "errors": [],
                "warnings": [*map(problem_as_json, stack.warnings)],
                "replicas": predictions,
            }
        )
        return
    warn(stack.warnings)
    if predictions:
        rows = [
            (each["workload"], each["object"], each["mode"], _in_words(each))
            for each in predictions
        ]
        click.echo(table(("WORKLOAD", "OBJECT", "MODE", "REPLICAS"), rows))
    sizes = {
        "cluster": len(stack.clusters),
        "workload": len(stack.workloads),
        "object": len(stack.objects),
    }
    click.echo(f"No errors in {', '.join(counted(each, noun) for noun, each in sizes.items())}.")


def _predict(stack: Stack, declared: Declared) -> Json:
    divisions = answers(declared) or (None,)
    counts = [
        dict.fromkeys(declared.variants, 0)
        | {name: replicas(body) for name, body in copies_by_files(stack, declared, shares).items()}
        for shares in divisions
    ]
    reason = (
        "an autoscaler sets them"
        if declared.ref in stack.autoscaled
        else declared.schedule.open_reason
    )
    return {
        "workload": declared.workload.key,
        "object": str(declared.ref),
        "mode": declared.mode,
        "clusters": list(declared.variants),
        "answers": [] if reason else counts,
        "needsLiveState": reason or None,
    }


def _in_words(prediction: Json) -> str:
    if reason := prediction["needsLiveState"]:
        return f"only live state can tell ({', '.join(prediction['clusters'])}): {reason}"
    options = [
        ", ".join(f"{name} {count}" for name, count in each.items())
        for each in prediction["answers"]
    ]
    return " or ".join(options) + (" (a tie)" if len(options) > 1 else "")
