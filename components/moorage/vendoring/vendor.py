"""Render one workload, and decide what its files and its entry in the lock become."""

import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from moorage.base.document import Document
from moorage.base.findings import Findings
from moorage.base.problems import Json, Problem, Refused, refuse_if_any
from moorage.base.yaml_output import as_yaml
from moorage.discovery.grouping import file_order
from moorage.discovery.rendered_files import OBJECTS_FILE, rendered_documents
from moorage.kube import helm
from moorage.kube.cleaning import content
from moorage.kube.objects import Ref, replicas, with_replicas
from moorage.load.loader import Loader
from moorage.load.lock import edited_by_hand, is_edited, lock_key, output_digest
from moorage.load.manifests import SUFFIXES, read_objects
from moorage.load.render_inputs import RenderInputs, render_inputs, values_digest
from moorage.load.scopes import Scopes
from moorage.model.cluster_differences import ClusterDifferences, is_differences
from moorage.model.rendered import Lock, Locked, Rendering
from moorage.model.stack import Workload
from moorage.vendoring.charts import Charts
from moorage.vendoring.overlays import render_overlay
from moorage.vendoring.programs import Rendered
from moorage.vendoring.proof import ByCluster, guard_first_use, guard_republished, hidden_changes
from moorage.vendoring.settling import Settled, settle

_HEADER = "# Written by `moorage vendor`. Edit the values or the overlay, and run that again.\n"


@dataclass(frozen=True)
class Vendored:
    workload: Workload
    path: str
    """Its key in the lock."""
    files: dict[Path, str] = field(repr=False)
    before: Locked
    after: Locked
    proved: bool
    added: list[Ref]
    dropped: list[Ref]
    warnings: list[Problem]


def vendor(loader: Loader, lock: Lock, workload: Workload, clusters: list[str]) -> Vendored:
    """Writes nothing: the caller does, once every workload is rendered."""
    path = lock_key(loader, workload)
    locked, target = lock.rendered.get(path, Locked()), _target(loader, path)
    inputs = {name: render_inputs(loader, workload, name) for name in clusters}
    documents = _committed_documents(loader, workload, path, target, locked)
    committed = {name: _objects_of(workload, documents, name) for name in clusters}
    proves = bool(documents) and not locked.output
    running = _running_inputs(inputs, locked) if proves else {}
    known = [ref for each in committed.values() for ref in each]
    rendered = _render(workload, [*inputs.values(), *running.values()], known)

    def settled(by_cluster: Mapping[str, RenderInputs]) -> dict[str, Settled]:
        return {
            n: settle(workload, rendered[e.digest], committed[n]) for n, e in by_cluster.items()
        }

    def renderings(of: Mapping[str, RenderInputs], by: Mapping[str, Settled]) -> Locked:
        own = {n: _rendering(workload, e, rendered[e.digest], by[n]) for n, e in of.items()}
        return Locked(renderer=next(iter(rendered.values())).renderer, clusters=own)

    today, proof = settled(inputs), settled(running)
    objects, after = _totalled(workload, today), renderings(inputs, today)
    is_remote = workload.config.helm and workload.config.helm.is_remote
    findings = Findings.of(
        guard_first_use(workload, _totalled(workload, proof), committed, bool(locked.clusters)),
        guard_republished(workload, locked, after) if is_remote else (),
    )
    refuse_if_any(findings.refusals)
    before = renderings(running, proof) if proves else locked
    refs = sorted({ref for each in objects.values() for ref in each}, key=file_order)
    if not refs:
        message, fix = f"{workload.key} renders no object.", "To let it go, remove its entry."
        raise Refused(Problem("no-objects", workload.key, workload.entry.at(), message, fix))
    copies = {ref: {n: each[ref] for n, each in objects.items() if ref in each} for ref in refs}
    written = rendered_documents(copies, clusters)
    files = {target: _HEADER + as_yaml(*written)}
    if crds := {
        Ref.of(body): body for each in inputs.values() for body in rendered[each.digest].crds
    }:
        files[Path(crds_file(path))] = _HEADER + as_yaml(*crds.values())
    return Vendored(
        workload,
        path,
        files,
        before,
        after.model_copy(update={"output": output_digest(written)}),
        proves,
        [ref for ref in refs if ref not in known],
        sorted(set(known) - set(refs), key=file_order),
        [*hidden_changes(workload, objects, committed), *_secrets_behind(workload, before, after)],
    )


def crds_file(path: str) -> str:
    """Beside the rendered path, since the CRDs are a workload of their own."""
    own = Path(path)
    return f"{own.with_suffix('') if own.suffix.lower() in SUFFIXES else own}.crds.yaml"


def _target(loader: Loader, path: str) -> Path:
    is_file = Path(path).suffix.lower() in SUFFIXES and not (loader.root / path).is_dir()
    return Path(path) if is_file else Path(path, OBJECTS_FILE)


def _committed_documents(
    loader: Loader, workload: Workload, path: str, target: Path, locked: Locked
) -> list[Document]:
    whole, place = loader.root / path, workload.entry.at("manifests")
    documents = read_objects(whole, path, place) if whole.exists() else []
    if stray := next((each for each in documents if Path(each.file) != target), None):
        message = f"`moorage vendor` writes all of {path}, which also holds {stray.file}."
        fix = f"Move its objects into {target}, or name a path that is not there yet."
        raise Refused(Problem("unwritable-file", workload.key, place, message, fix))
    if is_edited(locked, documents):
        raise Refused(edited_by_hand(workload, documents[0].at() if documents else place))
    return documents


def _objects_of(workload: Workload, documents: list[Document], cluster: str) -> dict[Ref, Json]:
    """What the committed files say for one cluster, before its overrides."""
    differences, scopes = ClusterDifferences.among(documents), Scopes()
    bodies = [content(each.data) for each in documents if not is_differences(each.data)]
    scopes.learn(bodies)
    placed = (scopes.placed(each, workload.config) for each in bodies)
    return {
        Ref.of(body): differences.applied(body, cluster)
        for body in placed
        if differences.reaches(Ref.of(body), cluster)
    }


def _running_inputs(inputs: Mapping[str, RenderInputs], locked: Locked) -> dict[str, RenderInputs]:
    """Today's inputs, with the version that `discover` saw wherever that can be fetched."""
    if not locked.clusters:
        return dict(inputs)
    seen = {name: each.version for name, each in locked.clusters.items()}
    return {
        name: each
        if each.folder or seen[name] in ("", each.version)
        else replace(each, version=seen[name], digest=f"{each.digest} at {seen[name]}")
        for name, each in inputs.items()
        if name in seen
    }


def _render(workload: Workload, many: list[RenderInputs], known: list[Ref]) -> dict[str, Rendered]:
    distinct = {each.digest: each for each in many}
    if not (config := workload.config.helm):
        return {digest: render_overlay(workload.key, each) for digest, each in distinct.items()}
    with tempfile.TemporaryDirectory() as scratch:
        results = Charts(workload, config, Path(scratch), known).render(list(distinct.values()))
    return dict(zip(distinct, results, strict=True))


def _rendering(
    workload: Workload, inputs: RenderInputs, rendered: Rendered, settled: Settled
) -> Rendering:
    return Rendering(
        inputs=inputs.digest,
        chart=rendered.chart,
        version=rendered.version,
        digest=rendered.digest,
        values=values_digest(inputs.values) if workload.config.helm else "",
        hooks=rendered.hooks,
        crds=helm.definition_digests(rendered.crds),
        secrets=settled.secrets,
        volatile=settled.volatile,
    )


def _totalled(workload: Workload, by_cluster: Mapping[str, Settled]) -> ByCluster:
    """Weights divide one count. That is the sum of what the clusters' renderings ask for."""
    objects = {name: dict(each.objects) for name, each in by_cluster.items()}
    if workload.config.is_weighted:
        for own in objects.values():
            for ref, body in own.items():
                if replicas(body) is not None:
                    copies = (
                        each.objects[ref] for each in by_cluster.values() if ref in each.objects
                    )
                    own[ref] = with_replicas(body, sum(replicas(each) or 0 for each in copies))
    return objects


def _secrets_behind(workload: Workload, before: Locked, after: Locked) -> Iterator[Problem]:
    place = workload.entry.at("helm" if workload.config.helm else "kustomize")
    for name, each in after.clusters.items():
        yield from each.secrets_behind(before.clusters.get(name, Rendering()), workload.key, place)
