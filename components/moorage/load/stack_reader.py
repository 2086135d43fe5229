"""Load a stack: every file that it names, validated, with all errors reported at once."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from moorage.base.document import Document, KeyPath
from moorage.base.problems import Problem, Refused, closest, refuse_if_any, suggest, warning
from moorage.base.secrecy import EngineValue
from moorage.base.section import validate
from moorage.kube.objects import Ref, dig
from moorage.load import check_control_plane
from moorage.load.aks_reader import load_aks
from moorage.load.check_workloads import judge_files
from moorage.load.encrypted import Encrypted
from moorage.load.engine_config import with_engine_values
from moorage.load.loader import Loader
from moorage.load.odd_spaces import with_odd_spaces
from moorage.load.project import KEYS, NAMESPACE, Project, config_of
from moorage.load.releases import ReleaseReader
from moorage.load.stage_reader import read_stages
from moorage.load.workload_files import workload_entries
from moorage.load.workload_reader import WorkloadReader
from moorage.model.aks.declared_cluster import AksModel
from moorage.model.control_plane.plane_config import ControlPlaneConfig
from moorage.model.policies.documents import checked
from moorage.model.stack import Stack, Workload, members_of
from moorage.model.stage_config import PrometheusConfig
from moorage.model.workload_config import ClusterConfig, WorkloadConfig

_DEFAULT_WAIT_SECONDS = 600
CLUSTER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
_CLUSTER_SECRETS = (
    ("kubeconfig", "content"),
    ("prometheus", "token"),
    ("aks", "credentials", "clientSecret"),
    ("aks", "credentials", "clientCertificatePassword"),
)


def load_stack(project: Project, name: str, partial: bool = False) -> Stack:
    """Load and validate a stack, without its secrets. `partial`: an environment may add some."""
    written = project.read_config(name)
    return _load(project, written, _with_defaults(project, written), partial)


def load_with_engine(
    project: Project,
    name: str,
    value_of: Callable[[str], EngineValue | None],
    lost: str | None = None,
) -> Stack:
    """Load a stack with its config as Pulumi has it: decrypted, and from every source.

    The cluster that is `lost` is read as if it had `evacuate` and `skip`.
    """
    path = project.stack_file(name)
    exists = (project.root / path).exists()
    written = project.read_config(name) if exists else config_of(Document(None, str(path)))
    config = with_engine_values(_with_defaults(project, written), value_of)
    return _load(project, written, _without(config, lost) if lost else config)


def _without(config: Document, lost: str) -> Document:
    key = f"{NAMESPACE}clusters"
    if not isinstance(entry := dig(config.data, key, lost), dict):
        known = config.data[key] if isinstance(config.data.get(key), dict) else ()
        message = f'There is no cluster "{lost}" in moorage:clusters.'
        raise Refused(
            Problem("unknown-cluster", lost, config.at(key), message, suggest(lost, known))
        )
    clusters = config.data[key] | {lost: entry | {"evacuate": True, "skip": True}}
    return replace(config, data=config.data | {key: clusters})


def _load(project: Project, written: Document, config: Document, partial: bool = False) -> Stack:
    loader = Loader(project.base, project.label_prefix, project.root, partial)
    loader.problems += _credentials_in_clear(written)
    try:
        return _StackReader(config, loader, _inherited(project, written)).read()
    except Refused as error:
        raise Refused(*with_odd_spaces(error.problems, project.root)) from None


def _inherited(project: Project, written: Document) -> dict[str, Document]:
    return {key: each for key, each in project.defaults.items() if key not in written.data}


def _with_defaults(project: Project, written: Document) -> Document:
    inherited = {key: each.data for key, each in _inherited(project, written).items()}
    return replace(written, data=written.data | inherited)


def stack_from_arguments(config: Document, base: Path, root: Path | None = None) -> Stack:
    """`root` is the project's folder, which holds the lock. Default: `base`."""
    return _StackReader(config, Loader(base, "", root or base)).read()


def load_entries(loader: Loader, project: Project, name: str) -> list[tuple[Workload, list[str]]]:
    """Each workload with the clusters that it may reach. No manifest is read."""
    written = project.read_config(name)
    config = _with_defaults(project, written)
    reader = _StackReader(config, loader, _inherited(project, written))
    clusters = reader.clusters(loader.entries(reader.block("clusters"), "moorage:clusters"))
    workloads = reader.workloads(clusters).values()
    refuse_if_any(loader.problems)
    placer = WorkloadReader(loader, clusters, [], config, ReleaseReader(loader))
    found = [(each, list(placer.placed(each) or members_of(clusters))) for each in workloads]
    refuse_if_any(loader.problems)
    return found


@dataclass
class _StackReader:
    config: Document
    loader: Loader
    inherited: dict[str, Document] = field(default_factory=dict)
    """The keys that stand in Pulumi.yaml, with their lines there."""
    warnings: list[Problem] = field(default_factory=list)

    def read(self) -> Stack:
        loader = self.loader
        loader.problems += _stray_keys(self.config)
        entries = loader.entries(self.block("clusters"), "moorage:clusters")
        if self.block("clusters").data is None:
            message = "The stack has no moorage:clusters, so it holds nothing."
            self.warnings.append(
                warning(
                    "empty-stack",
                    self.config.file,
                    self.config.at(),
                    message,
                    "Restore it, or run `moorage discover`. If you mean it, give that key {}.",
                )
            )
        clusters = self.clusters(entries)
        loader.problems += _joined_twice(clusters, entries)
        control_plane = self.control_plane(clusters, complete=len(clusters) == len(entries))
        aks = self.aks(clusters)
        # A cluster whose entry is wrong is still known, or each use of it would be an error too.
        stand_in = ClusterConfig.model_construct(join="push")
        known = {name: clusters.get(name, stand_in) for name in entries}
        policies = self.policies(known)
        releases = ReleaseReader(loader)
        reader = WorkloadReader(loader, known, policies, self.block("secrets"), releases)
        workloads = self.workloads(known)
        for workload in workloads.values():
            reader.add(workload)
        stages = read_stages(loader, self.stage_blocks(), known, reader.objects)
        stack = Stack(
            base=loader.base,
            config=self.config,
            clusters=known,
            aks=aks,
            control_plane=control_plane,
            workloads=workloads,
            objects=reader.objects,
            namespaces=reader.namespaces,
            policies=policies,
            wait_seconds=self.wait_seconds(),
            warnings=self.warnings,
            releases=releases.releases,
            on_drift=self.on_drift(),
            stages=replace(stages, prometheus=self.prometheus(known)),
        )
        errors, warnings = judge_files(stack)
        refuse_if_any([*loader.problems, *errors])
        self.warnings += [*warnings, *dict.fromkeys(releases.warnings)]
        return stack

    def block(self, key: str) -> Document:
        own = self.config.child(NAMESPACE + key)
        return replace(self.inherited.get(NAMESPACE + key, own), data=own.data)

    def clusters(self, entries: dict[str, Document]) -> dict[str, ClusterConfig]:
        clusters = {}
        for name, entry in entries.items():
            if not CLUSTER_NAME.fullmatch(name):
                fix = "Use letters, digits, hyphens, underscores and dots."
                self.loader.refuse(
                    "invalid-name", name, entry.at(), f'"{name}" cannot name a cluster.', fix
                )
            with self.loader.collecting():
                clusters[name] = validate(ClusterConfig, entry, f"moorage:clusters.{name}")
        return clusters

    def control_plane(
        self, clusters: dict[str, ClusterConfig], complete: bool
    ) -> ControlPlaneConfig | None:
        block, config = self.block("controlPlane"), None
        with self.loader.collecting():
            if block.data is not None:
                config = validate(ControlPlaneConfig, block, "moorage:controlPlane")
            if complete:
                found = check_control_plane.check(
                    config, clusters, block, self.block("clusters"), self.loader.base
                )
                self.loader.problems += found[0]
                self.warnings += found[1]
        return config

    def aks(self, clusters: dict[str, ClusterConfig]) -> dict[str, AksModel]:
        models, loader = {}, self.loader
        for name, cluster in clusters.items():
            if cluster.aks:
                where = self.block("clusters").child(name, "aks")
                with loader.collecting():
                    models[name] = load_aks(name, cluster.aks, where, loader.base, loader.prefix)
                    self.warnings += models[name].warnings
        return models

    def policies(self, clusters: dict[str, ClusterConfig]) -> list[Document]:
        block, members = self.block("policies"), members_of(clusters)
        found: dict[Ref, Document] = {}
        for document in self.loader.objects(block):
            with self.loader.collecting():
                policy = checked(document, members)
                ref = Ref.of(policy.data)
                if (first := found.setdefault(ref, policy)) is not policy:
                    self.loader.refuse(
                        "duplicate-object",
                        str(ref),
                        policy.at(),
                        f"{ref} is also at {first.at()}.",
                        "Keep one.",
                    )
        if found and self.block("controlPlane").data is None:
            fix = "Add moorage:controlPlane."
            self.loader.refuse(
                "no-control-plane",
                "moorage:policies",
                block.at(),
                "Policies need a control plane.",
                fix,
            )
        return list(found.values())

    def workloads(self, clusters: dict[str, ClusterConfig]) -> dict[str, Workload]:
        block, loader, workloads = self.block("workloads"), self.loader, {}
        is_named = f"{NAMESPACE}workloads" in self.config.data
        labels = {name: each.labels for name, each in clusters.items()}
        for key, entry in (
            workload_entries(loader, block, self.warnings).items() if is_named else ()
        ):
            if not key.isprintable():
                loader.refuse(
                    "invalid-name",
                    key,
                    entry.at(),
                    "This key holds a control character.",
                    "Rename it.",
                )
            with loader.collecting():
                workloads[key] = Workload(key, validate(WorkloadConfig, entry, key), entry, labels)
        return workloads

    def stage_blocks(self) -> tuple[Document, Document]:
        stages = self.block("stages")
        is_blank = stages.data is None and f"{NAMESPACE}stages" in self.config.data
        return replace(stages, data="") if is_blank else stages, self.block("approve")

    def prometheus(self, clusters: dict[str, ClusterConfig]) -> dict[str, PrometheusConfig]:
        """Give each cluster its own server, or else the stack's."""
        block = self.block("prometheus")
        shared = None
        with self.loader.collecting():
            if block.data is not None:
                shared = validate(PrometheusConfig, block, "moorage:prometheus")
        servers = {name: cluster.prometheus or shared for name, cluster in clusters.items()}
        return {name: server for name, server in servers.items() if server}

    def on_drift(self) -> Literal["refuse", "leave"]:
        block = self.block("onDrift")
        if block.data not in (None, "refuse", "leave"):
            message, fix = "moorage:onDrift is not valid.", "Use refuse or leave."
            self.loader.refuse("invalid-value", "moorage:onDrift", block.at(), message, fix)
        return "leave" if block.data == "leave" else "refuse"

    def wait_seconds(self) -> float:
        block = self.block("waitSeconds")
        if block.data is not None and not re.fullmatch(r"[1-9][0-9]{0,5}", str(block.data)):
            fix = "Write a whole number of seconds, such as 600."
            self.loader.refuse(
                "invalid-value",
                "moorage:waitSeconds",
                block.at(),
                "moorage:waitSeconds is not a duration.",
                fix,
            )
            return 0
        return float(block.data or _DEFAULT_WAIT_SECONDS)


def _joined_twice(
    clusters: dict[str, ClusterConfig], entries: dict[str, Document]
) -> Iterator[Problem]:
    """Members with the same way to them. Live, each cluster's own id shows the others."""
    seen: dict[tuple[str | None, str | None], str] = {}
    for name, cluster in clusters.items():
        if cluster.join and (source := cluster.kubeconfig) and not source.content:
            way = (source.path and os.path.normpath(source.path), source.context)
            if (first := seen.setdefault(way, name)) != name:
                message = (
                    f"{name} is the same cluster as the member {first}, and cannot join twice."
                )
                place = entries[name].at("kubeconfig", "context" if source.context else "path")
                fix = "Name its own context, or keep one entry."
                yield Problem("same-cluster", name, place, message, fix)


def _stray_keys(config: Document) -> Iterator[Problem]:
    """A key that is not read would look like a removal of all that it holds."""
    known = [NAMESPACE + name for name in KEYS]
    for key in config.data:
        namespace, _, name = key.rpartition(":")
        meant = key.startswith(NAMESPACE) or (
            name in ("clusters", "controlPlane", "workloads", "stages")
            and (not namespace or closest(namespace, ["moorage"]))
        )
        if meant and key not in known:
            message = f'There is no config key "{key}".'
            yield Problem(
                "unknown-key", key, config.at(key), message, suggest(NAMESPACE + name, known)
            )


def _credentials_in_clear(config: Document) -> Iterator[Problem]:
    def keys(*path: str) -> list[str]:
        found = dig(config.data, *path)
        return list(found) if isinstance(found, dict) else []

    clusters, secrets = f"{NAMESPACE}clusters", f"{NAMESPACE}secrets"
    paths: list[KeyPath] = [
        (f"{NAMESPACE}controlPlane", "kubeconfig", "content"),
        (f"{NAMESPACE}prometheus", "token"),
        *((clusters, name, *rest) for name in keys(clusters) for rest in _CLUSTER_SECRETS),
        *((secrets, name, key) for name in keys(secrets) for key in keys(secrets, name)),
    ]
    for path in paths:
        if not isinstance(dig(config.data, *path), Encrypted | None):
            address = str(path[0]) + "".join(f'["{key}"]' for key in path[1:])
            fix = (
                "Replace it, and set the new one with `pulumi config set --secret --path "
                f"'{address}'`."
            )
            yield Problem(
                "secret-in-clear",
                address,
                config.at(*path),
                "This secret is written in clear.",
                fix,
            )
