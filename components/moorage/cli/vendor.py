"""`moorage vendor`."""

from pathlib import Path

import click

from moorage.base.problems import Problem, Refused, counted, refuse_if_any, suggest
from moorage.cli.options import Target, progress, warn, with_target
from moorage.discovery.editing import write_files
from moorage.discovery.rendered_files import lock_text
from moorage.live.stack_config import load_for_command
from moorage.load.loader import Loader
from moorage.load.lock import read_lock
from moorage.load.stack_reader import load_entries
from moorage.model.rendered import LOCK_FILE
from moorage.model.stack import Workload
from moorage.vendoring.report import vendored_text
from moorage.vendoring.vendor import vendor as run_vendoring


@click.command()
@click.argument("workloads", nargs=-1, metavar="[WORKLOAD]...")
@with_target
def vendor(target: Target, workloads: tuple[str, ...]) -> None:
    """Render charts and overlays into the files, and write moorage.lock. Default: all of them."""
    project = target.project
    loader = Loader(project.base, project.label_prefix, project.root)
    entries = load_entries(loader, project, target.stack)
    known = {workload.key: workload for workload, _ in entries}
    refuse_if_any(filter(None, (_not_rendered(key, known) for key in workloads)))
    lock, done = read_lock(project.root), []
    for workload, clusters in entries:
        if workload.config.is_rendered and (workload.key in workloads or not workloads):
            progress(f"Rendering {workload.key}")
            with loader.collecting():
                done.append(run_vendoring(loader, lock, workload, clusters))
    refuse_if_any(loader.problems)
    if not done:
        click.echo("No workload has `helm.chart` or `kustomize`.")
        return
    files = {path: text for each in done for path, text in each.files.items()}
    files[Path(LOCK_FILE)] = lock_text(lock, {each.path: each.after for each in done})
    write_files(project.root, files)
    click.echo("\n\n".join(map(vendored_text, done)))
    warn(dict.fromkeys(warning for each in done for warning in each.warnings))
    progress(f"Wrote {counted(len(files), 'file')}. Next: moorage review")
    try:
        load_for_command(project, target.stack)
    except Refused as error:
        # The workloads that were not named may still be waiting for their turn.
        refuse_if_any(each for each in error.problems if each.code != "stale-lock")


def _not_rendered(key: str, known: dict[str, Workload]) -> Problem | None:
    if key not in known:
        return Problem(
            "not-found", key, None, f'There is no workload "{key}".', suggest(key, known)
        )
    if known[key].config.is_rendered:
        return None
    message, fix = f"{key} names nothing to render.", "Set `helm.chart`, or `kustomize`."
    return Problem("missing-key", key, known[key].entry.at("helm"), message, fix)
