"""What the files give to Helm or Kustomize for one cluster, and a digest of that."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

from moorage.base.document import Document, read_document
from moorage.base.problems import Json, Place, Problem, Refused, fingerprint, in_file
from moorage.load.loader import Loader
from moorage.model.chart_values import layered
from moorage.model.rendered import ChartInputs
from moorage.model.stack import Workload

_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_REMOTE = re.compile(r"[a-z+]+://|git::|[\w.-]+@[\w.-]+:|(github|gitlab)\.com/|bitbucket\.org/")
_COMMIT = re.compile(r"(?<![0-9a-f])[0-9a-f]{40}(?![0-9a-f])")
_LOADED = ("resources", "bases", "components", "generators", "transformers", "validators", "crds")


@dataclass(frozen=True)
class RenderInputs:
    """Clusters with equal digests share one rendering."""

    digest: str
    place: Place
    folder: Path | None = None
    """The overlay, or a chart that is not fetched."""
    version: str = ""
    value_files: tuple[Path, ...] = ()
    values: Json = field(default_factory=dict, repr=False)
    secret_values: tuple[str, ...] = ()


def render_inputs(loader: Loader, workload: Workload, cluster: str) -> RenderInputs:
    reader = _chart_inputs if workload.config.helm else _overlay_inputs
    return reader(loader, workload, cluster)


def values_digest(values: Json) -> str:
    return fingerprint(values, 16)


def discovered_digest(version: str, values: Json) -> str:
    """The digest of a release whose chart is not named yet."""
    return fingerprint([version, values], 16)


def files_digest(files: list[Path], start: Path) -> str:
    """Git may check the files out with either line ending."""
    digests = {
        Path(os.path.relpath(each, start)).as_posix(): hashlib.sha256(
            each.read_bytes().replace(b"\r\n", b"\n")
        ).hexdigest()
        for each in files
    }
    return f"sha256:{fingerprint(digests, 64)}"


def chart_digest(chart: Path) -> str:
    """That of an archive, or of a folder less its hidden files and the lock of its dependencies."""
    if chart.is_file():
        return f"sha256:{hashlib.sha256(chart.read_bytes()).hexdigest()}"
    files = [
        each
        for each in chart.rglob("*")
        if each.is_file() and not any(part[0] == "." for part in each.relative_to(chart).parts)
        # `helm dependency build` fetches these, and Chart.lock pins them.
        if not (each.suffix == ".tgz" and (chart / "Chart.lock").exists())
    ]
    return files_digest(files, chart)


def _chart_inputs(loader: Loader, workload: Workload, cluster: str) -> RenderInputs:
    helm, entry = workload.config.helm, workload.entry
    assert helm
    blocks: list[tuple[ChartInputs, Place]] = [(helm, entry.at("helm", "values"))]
    for key in workload.override_keys(cluster):
        blocks.append((workload.config.overrides[key], entry.at("overrides", key, "values")))
    named = [(path, place) for block, place in blocks for path in block.values]
    values: Json = reduce(layered, (_values(loader, *each) for each in named), {})
    version = next((block.version for block, _ in reversed(blocks) if block.version), "")
    secret = tuple(path for block, _ in blocks for path in block.secret_values)
    folder = loader.base / helm.chart if helm.chart and not helm.is_remote else None
    if folder and not folder.exists():
        fix = "Name a chart's folder or an oci:// address, or add `repository`."
        message = f"There is no chart at {loader.prefix}{helm.chart}."
        raise Refused(
            Problem("unreadable-file", workload.key, entry.at("helm", "chart"), message, fix)
        )
    digest = discovered_digest(version, values)
    if helm.chart:
        settings = helm.model_dump(exclude={"hooks", "values", "version"}, exclude_defaults=True)
        chart = folder and chart_digest(folder)
        digest = fingerprint([digest, settings, secret, chart, _shape(workload)], 16)
    files = tuple(loader.base / path for path, _ in named)
    return RenderInputs(digest, entry.at("helm"), folder, version, files, values, secret)


def _values(loader: Loader, path: str, wanted_at: Place) -> Json:
    document = read_document(loader.base / path, loader.prefix + path, wanted_at)
    if not isinstance(document.data, dict | None):
        fix = "Write `key: value`, as in the chart's values.yaml."
        raise Refused(in_file("invalid-value", document.at(), "These values are not a map.", fix))
    return document.data or {}


def _overlay_inputs(loader: Loader, workload: Workload, cluster: str) -> RenderInputs:
    config, block = workload.config.kustomize, workload.entry.child("kustomize")
    assert config
    place = block.at("clusters", cluster) if cluster in config.clusters else block.at("path")
    if (path := config.clusters.get(cluster, config.path)) is None:
        fix = "Add it under `clusters`, or set `path`."
        message = f"{workload.key} has no overlay for {cluster}."
        raise Refused(Problem("missing-key", workload.key, place, message, fix))
    folder = loader.base / path
    if not _kustomization_in(folder):
        fix = "Name the folder that holds kustomization.yaml."
        message = f"There is no kustomization in {loader.prefix}{path}."
        raise Refused(Problem("unreadable-file", workload.key, place, message, fix))
    files = files_digest(list(_overlay_files(loader, folder, set())), folder)
    return RenderInputs(
        fingerprint([path, files, config.keep, _shape(workload)], 16), place, folder
    )


def _shape(workload: Workload) -> list[object]:
    """The keys of the entry that change how a rendering is written down."""
    config = workload.config
    return [config.namespace, config.cluster_scoped, config.is_weighted]


def _kustomization_in(folder: Path) -> Path | None:
    return next((folder / name for name in _KUSTOMIZATIONS if (folder / name).is_file()), None)


def _overlay_files(loader: Loader, folder: Path, seen: set[Path]) -> Iterator[Path]:
    """The kustomization, and each file that any of its texts names, through all bases."""
    if folder.resolve() in seen or not (file := _kustomization_in(folder)):
        return
    seen.add(folder.resolve())
    yield file
    document = read_document(file, os.path.relpath(file, loader.root))
    for key, text in _texts(document):
        # A generator's file may be written as KEY=FILE.
        path = folder / text.data.rpartition("=")[2]
        # A text can be a whole patch, and pathlib raises for a name that long.
        if os.path.isfile(path):  # noqa: PTH113
            yield path
        elif key in _LOADED and os.path.isdir(path):  # noqa: PTH112
            yield from _overlay_files(loader, path, seen)
        elif (
            key in (*_LOADED, "path") and _REMOTE.match(text.data) and not _COMMIT.search(text.data)
        ):
            message = "This is fetched from an address that can change."
            fix = "Pin it with `?ref=` and a whole commit hash, or copy it into the repository."
            raise Refused(in_file("unpinned-base", text.at(), message, fix))


def _texts(document: Document, key: str = "") -> Iterator[tuple[str, Document]]:
    """Each text, with the key under which it stands."""
    if isinstance(document.data, str):
        yield key, document
    elif isinstance(document.data, dict):
        # These files hold passwords, and are often not committed.
        for name in (each for each in document.data if each != "secretGenerator"):
            yield from _texts(document.child(name), name)
    elif isinstance(document.data, list):
        for index in range(len(document.data)):
            yield from _texts(document.child(index), key)
