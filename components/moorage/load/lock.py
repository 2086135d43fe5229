"""Read `moorage.lock`, and refuse rendered files that no longer follow from their inputs."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from moorage.base.document import Document, read_document
from moorage.base.problems import Json, Place, Problem, fingerprint
from moorage.base.section import validate
from moorage.load.loader import Loader
from moorage.load.render_inputs import RenderInputs
from moorage.model.rendered import LOCK_FILE, Lock, Locked
from moorage.model.stack import Workload


def read_lock(root: Path) -> Lock:
    if not (root / LOCK_FILE).exists():
        return Lock()
    return validate(Lock, read_document(root / LOCK_FILE, LOCK_FILE), LOCK_FILE)


def lock_key(loader: Loader, workload: Workload) -> str:
    """The rendered path, from the project's folder. It outlasts a renaming of the workload."""
    paths = [each for each in workload.config.manifests if isinstance(each, str)]
    return Path(os.path.relpath(loader.base / paths[0], loader.root)).as_posix() if paths else ""


def output_digest(bodies: Iterable[Json]) -> str:
    """Of the data, so that comments, line endings and a formatter change nothing."""
    return fingerprint(list(bodies), 16)


def guard_lock(
    workload: Workload,
    locked: Locked,
    inputs: Mapping[str, RenderInputs],
    documents: list[Document],
) -> Iterator[Problem]:
    key, config = workload.key, workload.config
    run = f"`moorage vendor {key}`"
    known = {name: each.inputs for name, each in locked.clusters.items()}
    # Without a chart, only what `discover` saw can be compared.
    compared = inputs.keys() if config.is_rendered else inputs.keys() & known.keys()
    if stale := [
        name for name in inputs if name in compared and known.get(name) != inputs[name].digest
    ]:
        message = (
            f"The files of {key} were not rendered from today's chart, values or overlay for "
            f"{', '.join(stale)}."
        )
        fix = f"Run {run}." if config.is_rendered else f"Set `helm.chart`, and run {run}."
        yield Problem("stale-lock", key, inputs[stale[0]].place, message, fix)
    elif config.is_rendered and documents and is_edited(locked, documents):
        yield edited_by_hand(workload, documents[0].at())


def is_edited(locked: Locked, documents: list[Document]) -> bool:
    return locked.output not in ("", output_digest(each.data for each in documents))


def edited_by_hand(workload: Workload, place: Place) -> Problem:
    message = f"The rendered objects of {workload.key} are not what `moorage vendor` wrote."
    fix = "Restore them from git. Make the change in the values, the overlay or `overrides`."
    return Problem("rendered-file-edited", workload.key, place, message, fix)
