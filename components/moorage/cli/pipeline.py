"""`moorage pipeline`."""

import re
from collections.abc import Iterator
from pathlib import Path

import click

from moorage.base.problems import Place, Problem, Refused, in_file, warning
from moorage.cli.options import cwd_option, warn
from moorage.discovery.editing import Draft, write_files
from moorage.discovery.own_wheel import pinned_dependencies, wheel, wheel_path
from moorage.discovery.scaffold import REQUIREMENTS, with_requirement
from moorage.kube.objects import dig
from moorage.load.project import Project
from moorage.pipelines.generate import HEADER, Service, in_order, pipeline_files


def _branch(_: click.Context, __: click.Parameter, name: str) -> str:
    if not re.fullmatch(r"\w[\w./-]*", name, re.ASCII):
        raise click.BadParameter("Use letters, digits, dots, slashes and hyphens.")
    return name


@click.command()
@click.argument("service", type=click.Choice(("github", "azure")))
@click.option(
    "--branch", default="main", show_default=True, callback=_branch, help="The one that is applied."
)
@click.option(
    "--stack",
    "-s",
    "named",
    multiple=True,
    metavar="NAME",
    help="In this order. Default: all, dev first and prod last.",
)
@cwd_option
def pipeline(service: Service, branch: str, named: tuple[str, ...], cwd: Path) -> None:
    """Write a pipeline that reviews pull requests, applies what was approved, and finds drift."""
    project, draft = Project.at(cwd), Draft(cwd)
    if not (stacks := list(dict.fromkeys(named)) or in_order(project.stacks())):
        place, fix = Place(str(project.stack_folder)), "Run `moorage discover` first."
        raise Refused(in_file("no-stack-file", place, "The project has no stack.", fix))
    warnings = [each for name in stacks for each in _needs(project, name)]
    staged = [
        name
        for name in stacks
        if "moorage:stages" in project.read_config(name).data.keys() | project.defaults.keys()
    ]
    texts = pipeline_files(service, stacks, branch, staged)
    texts[Path("ci/constraints.txt")] = HEADER + pinned_dependencies()
    files: dict[Path, str | bytes] = {}
    for path, text in texts.items():
        if draft.exists(path) and HEADER.strip() not in draft.text(path):
            message, fix = (
                "This file is your own, and stays as it is.",
                "Delete it to get a new one.",
            )
            warnings.append(warning("pipeline-needs", str(path), Place(str(path)), message, fix))
        else:
            files[path] = text
    # A runner has neither this machine's paths nor its logins.
    files[wheel_path()] = wheel()
    files[REQUIREMENTS] = with_requirement(draft.text(REQUIREMENTS), f"./{wheel_path().as_posix()}")
    write_files(cwd, files)
    click.echo(
        "\n".join([f"Stacks, in order: {', '.join(stacks)}", *(f"Wrote {each}" for each in files)])
    )
    if not (cwd / ".git").exists() and any(
        (each / ".git").exists() for each in cwd.resolve().parents
    ):
        message = "The pipeline expects the project at the top of its repository."
        warnings.append(
            warning("pipeline-needs", str(cwd), None, message, "Move it, or edit the paths.")
        )
    warn(warnings)


def _needs(project: Project, stack: str) -> Iterator[Problem]:
    clusters = project.read_config(stack).child("moorage:clusters")
    entries = clusters.data if isinstance(clusters.data, dict) else {}
    by_context = [
        name
        for name, each in entries.items()
        if isinstance(own := dig(each, "kubeconfig"), dict) and not own.keys() & {"path", "content"}
    ]
    if by_context:
        message = f"A runner lacks the kubeconfig by which {stack} reaches {', '.join(by_context)}."
        fix = "Give it the secret FLEET_KUBECONFIG. An AKS cluster needs no `kubeconfig` key."
        yield warning("pipeline-needs", stack, clusters.at(), message, fix)
