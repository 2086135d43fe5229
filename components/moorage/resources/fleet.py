"""`Fleet`: clusters, a control plane and workloads. Every guard runs before the first write."""

from pathlib import Path
from typing import Any, NotRequired, Self, TypedDict
from weakref import WeakKeyDictionary

import pulumi
import pulumi_kubernetes as k8s

from moorage.base.document import Document
from moorage.base.problems import Problem, Refused
from moorage.base.secrecy import EngineValue
from moorage.base.stack_state import FLEET_TYPE, as_json_text, whole_numbers
from moorage.load.project import NAMESPACE, Project
from moorage.load.stack_reader import load_with_engine, stack_from_arguments
from moorage.model.stack import Stack
from moorage.plan import resource_names
from moorage.prepare.fleet import FleetPlan, plan_fleet
from moorage.reports.preview import verdict_text
from moorage.resources.actions import Dependency
from moorage.resources.aks_cluster import AksCluster
from moorage.resources.azure_provider import AzureProviders
from moorage.resources.control_plane import ControlPlane
from moorage.resources.credentials import register_credentials
from moorage.resources.errors import announce, as_run_errors
from moorage.resources.pulumi_internals import (
    in_background,
    is_secret_key,
    mark_config_secrets,
    read_stack_state,
)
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
            mark_config_secrets()
            config = Document(whole_numbers(_plain(settings)), f"Fleet {name}")
            stack = stack_from_arguments(config, _root() / args.get("base", "."), _root())
            self._build(name, stack, opts)

    @classmethod
    def from_stack(cls, name: str, opts: pulumi.ResourceOptions | None = None) -> Self:
        """The fleet that the `moorage:` keys of the stack's config describe."""
        fleet = cls.__new__(cls)
        with as_run_errors():
            stack = load_with_engine(Project.at(_root()), pulumi.get_stack(), _config_value)
            fleet._build(name, stack, opts)
        return fleet

    def _build(self, name: str, stack: Stack, opts: pulumi.ResourceOptions | None) -> None:
        state = read_stack_state(of_fleet=True)
        _refuse_a_second(name)
        super().__init__(FLEET_TYPE, name, None, opts)
        azure = AzureProviders(stack.aks.values(), self)
        plan = in_background(lambda: plan_fleet(stack, state, azure))
        announce(
            self,
            plan.findings,
            verdict_text(plan.workloads, plan.aks_changes, plan.control_plane, plan.findings),
        )
        self._register(plan, azure)

    def _register(self, plan: FleetPlan, azure: AzureProviders) -> None:
        stack, child = plan.inputs.stack, pulumi.ResourceOptions(parent=self)
        todays = [*plan.kubeconfigs.values(), plan.control_plane.final_kubeconfig]
        register_credentials(todays, plan.inputs.last_run.state, self)
        clusters = [AksCluster.from_plan(each, azure, child) for each in plan.aks.values()]
        # Each provider is a process that loads its cluster's whole schema.
        used = {each.cluster for each in plan.workloads.resources}
        if install := plan.control_plane.install:
            used |= {install.release.footprint.cluster, *install.agents}
        providers = {
            cluster: k8s.Provider(
                resource_names.provider(cluster),
                kubeconfig=pulumi.Output.secret(as_json_text(kubeconfig)),
                cluster_identifier=cluster,
                enable_server_side_apply=False,
                enable_config_map_mutable=True,
                enable_secret_mutable=True,
                opts=child,
            )
            for cluster, kubeconfig in plan.kubeconfigs.items()
            if cluster in used
            or resource_names.provider(cluster) in plan.inputs.last_run.state.entries
        }
        prerequisites: list[Dependency] = [one for each in clusters for one in each.ready]
        members: list[pulumi.Resource] = []
        self.kubeconfig = pulumi.Output.from_input(None)
        if stack.control_plane:
            plane = ControlPlane.from_plan("karmada", plan.control_plane, providers, child)
            providers[resource_names.CONTROL_PLANE], members = (
                plane.provider,
                list(plane.members.values()),
            )
            self.kubeconfig = plane.kubeconfig.apply(_optional)
            prerequisites.append(plane.ready)
        self.ready = Workloads(self, plan, providers).register(prerequisites, members)
        # As an output, the last wait holds up the end of the run, and with it every deletion.
        self.register_outputs({"workloads": self.ready.apply(lambda _: len(stack.workloads))})


def _config_value(key: str) -> EngineValue | None:
    text = pulumi.runtime.get_config(key)
    return None if text is None else EngineValue(text, is_secret_key(key))


def _optional(text: str) -> str | None:
    return text


def _root() -> Path:
    return Path(pulumi.get_root_directory() or Path.cwd())


def _plain(value: Any) -> Any:
    if isinstance(value, pulumi.Output):
        message = (
            "Fleet takes plain values, not Outputs: its guards run before any resource exists."
        )
        raise Refused(
            Problem(
                "output-argument",
                "Fleet",
                None,
                message,
                "Read secrets with `Config.require`; they are stored encrypted.",
            )
        )
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def _refuse_a_second(name: str) -> None:
    """Refuse a second Fleet. URNs hold only a parent's type, so it would take the first one's."""
    root = pulumi.runtime.get_root_resource()
    assert root is not None, "a Fleet needs a running Pulumi program"
    if (first := _FLEETS.setdefault(root, name)) != name:
        message = f'The stack has the Fleet "{first}" already, and can have only one.'
        raise Refused(
            Problem("second-fleet", name, None, message, "Merge the two, or give each a stack.")
        )
