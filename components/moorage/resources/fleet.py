"""`Fleet`: clusters, a control plane and workloads. Every guard runs before the first write."""

import json
from pathlib import Path
from typing import Any, NotRequired, Self, TypedDict
from weakref import WeakKeyDictionary

import pulumi
import pulumi_kubernetes as k8s

from moorage.base.document import Document
from moorage.base.problems import Problem, Refused
from moorage.base.stack_state import whole_numbers
from moorage.load.project import NAMESPACE, Project, config_of, with_engine_values
from moorage.load.stack_reader import load_stack, stack_from_arguments
from moorage.model.stack import Stack
from moorage.plan import resource_names
from moorage.plan.control_plane.record import as_text
from moorage.plan.workloads.last_run import LastRun
from moorage.prepare.fleet import AzureFacts, Survey, own_kubeconfigs, survey, through_azure
from moorage.reports.preview import verdict_text
from moorage.resources import aks_cluster as aks
from moorage.resources.actions import Dependency
from moorage.resources.aks_preparation import prepare
from moorage.resources.control_plane import ControlPlane
from moorage.resources.errors import as_run_errors
from moorage.resources.pulumi_internals import read_stack_state
from moorage.resources.workloads import Workloads

_FLEETS: WeakKeyDictionary[pulumi.Resource, str] = WeakKeyDictionary()


class FleetArgs(TypedDict):
    """The keys of a stack file, without `moorage:`, as plain values."""

    clusters: dict[str, Any]
    controlPlane: NotRequired[dict[str, Any]]
    workloads: NotRequired[dict[str, Any] | str]
    """An entry's `manifests` can hold objects as well as paths."""
    policies: NotRequired[list[dict[str, Any] | str]]
    """Karmada's policy documents, or paths."""
    secrets: NotRequired[dict[str, dict[str, str]]]
    waitSeconds: NotRequired[int]
    base: NotRequired[str]
    """The folder to which paths are relative. Default: the project's."""


class Fleet(pulumi.ComponentResource):
    """Running clusters and their workloads. A stack has at most one."""

    kubeconfig: pulumi.Output[str | None]
    """The control plane's, as a secret. None without a control plane."""
    ready: pulumi.Output[Any]
    """Resolves when every change has rolled out. It can stand in a resource's `depends_on`."""

    def __init__(
        self, name: str, args: FleetArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        settings = {NAMESPACE + key: value for key, value in args.items() if key != "base"}
        with as_run_errors():
            config = Document(whole_numbers(_plain(settings)), f"Fleet {name}")
            stack = stack_from_arguments(config, _root() / args.get("base", "."))
            self._build(name, stack, opts)

    @classmethod
    def from_stack(cls, name: str, opts: pulumi.ResourceOptions | None = None) -> Self:
        """The fleet that the `moorage:` keys of the stack's config describe."""
        fleet = cls.__new__(cls)
        with as_run_errors():
            project, stack = Project.at(_root()), pulumi.get_stack()
            path = project.stack_file(stack)
            written = (
                project.read_config(stack)
                if (project.root / path).exists()
                else config_of(Document(None, str(path)))
            )
            fleet._build(
                name, load_stack(project, stack, with_engine_values(written, _config_value)), opts
            )
        return fleet

    def _build(self, name: str, stack: Stack, opts: pulumi.ResourceOptions | None) -> None:
        applied = read_stack_state()
        _refuse_a_second(name)
        super().__init__(resource_names.FLEET_TYPE, name, None, opts)
        state = LastRun(applied)
        needed = through_azure(stack, state)
        models, own = list(stack.aks.values()), own_kubeconfigs(stack)
        in_azure = prepare(models, applied, self, needed, own)
        clusters = in_azure.clusters
        azure = AzureFacts(
            {key: each.kubeconfig for key, each in clusters.items() if each.kubeconfig},
            {key: each.pools for key, each in clusters.items()},
            in_azure.effects,
        )
        found = survey(stack, state, azure)
        warnings = [*stack.warnings, *found.control_plane.warnings, *found.plan.warnings]
        for warning in (*warnings, *(w for each in clusters.values() for w in each.warnings)):
            pulumi.log.warn(str(warning), self)
        if text := verdict_text(found.plan, azure.effects, found.control_plane.notes):
            pulumi.log.info(text, self)
        if found.plan.problems:
            raise Refused(*found.plan.problems)
        child = pulumi.ResourceOptions(parent=self)
        pools = [
            resource
            for key, prepared in clusters.items()
            for resource in aks.AksCluster.from_prepared(key, prepared, child).ready
        ]
        self._register(stack, found, pools)

    def _register(self, stack: Stack, found: Survey, pools: list[pulumi.Resource]) -> None:
        child = pulumi.ResourceOptions(parent=self)
        # Each provider is a process that loads its cluster's whole schema.
        used = {each.cluster for each in found.plan.resources}
        if install := found.control_plane.install:
            used |= {install.release.footprint.cluster, *install.agents}
        providers = {
            cluster: k8s.Provider(
                resource_names.provider(cluster),
                kubeconfig=pulumi.Output.secret(as_text(kubeconfig)),
                cluster_identifier=cluster,
                enable_server_side_apply=False,
                enable_config_map_mutable=True,
                enable_secret_mutable=True,
                opts=child,
            )
            for cluster, kubeconfig in found.kubeconfigs.items()
            if cluster in used or resource_names.provider(cluster) in found.state.applied.entries
        }
        prerequisites: list[Dependency] = list(pools)
        members: list[pulumi.Resource] = []
        self.kubeconfig = pulumi.Output.from_input(None)
        if stack.control_plane:
            plane = ControlPlane.from_prepared("karmada", found.control_plane, providers, child)
            providers[resource_names.CONTROL_PLANE], members = (
                plane.provider,
                list(plane.members.values()),
            )
            self.kubeconfig = plane.kubeconfig.apply(_optional)
            prerequisites.append(plane.ready)
        workloads = Workloads(self, found, providers, stack.wait_seconds)
        self.ready = workloads.register(prerequisites, members)
        # As an output, the last wait holds up the end of the run, and with it every deletion.
        self.register_outputs({"workloads": self.ready.apply(lambda _: len(stack.workloads))})


def _optional(text: str) -> str | None:
    return text


def _root() -> Path:
    return Path(pulumi.get_root_directory() or Path.cwd())


def _config_value(key: str) -> Any:
    if (text := pulumi.runtime.get_config(key)) is None:
        return None
    try:
        return json.loads(text)
    except ValueError:
        return text


def _plain(value: Any) -> Any:
    if isinstance(value, pulumi.Output):
        message = (
            "Fleet takes plain values, not Outputs: its guards run before any resource exists."
        )
        raise Refused(
            Problem(None, message, "Read secrets with `Config.require`; they are stored encrypted.")
        )
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def _refuse_a_second(name: str) -> None:
    """Its children's URNs hold only its type, so a second Fleet would take over the first one's."""
    root = pulumi.runtime.get_root_resource()
    assert root is not None, "a Fleet needs a running Pulumi program"
    if (first := _FLEETS.setdefault(root, name)) != name:
        message = f'The stack has the Fleet "{first}" already, and can have only one.'
        raise Refused(Problem(None, message, "Merge the two, or give each a stack."))
