"""`Fleet`: clusters, a control plane and workloads. Every guard runs before the first write."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, NotRequired, Self, TypedDict
from weakref import WeakKeyDictionary

import pulumi
import pulumi_kubernetes as k8s

from moorage.base.document import Document
from moorage.base.findings import Findings
from moorage.base.problems import Problem, Refused
from moorage.base.secrecy import EngineValue, Secure
from moorage.base.stack_state import FLEET_TYPE, as_json_text, whole_numbers
from moorage.load.project import NAMESPACE, Project
from moorage.load.stack_reader import load_with_engine, stack_from_arguments
from moorage.model.stack import Stack
from moorage.plan import resource_names
from moorage.prepare.approval import guard_expected
from moorage.prepare.checkpoints import slow_run_note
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
    resolved,
)
from moorage.resources.workloads import Workloads

_FLEETS: WeakKeyDictionary[pulumi.Resource, str] = WeakKeyDictionary()


class FleetArgs(TypedDict):
    """The keys of a stack file, without `moorage:`. An Output has to be known in a preview."""

    clusters: dict[str, Any]
    controlPlane: NotRequired[dict[str, Any]]
    workloads: NotRequired[dict[str, Any] | str | list[str]]
    """An entry's `manifests` can hold objects as well as paths."""
    policies: NotRequired[list[dict[str, Any] | str]]
    """Karmada's policy documents, or paths."""
    secrets: NotRequired[Mapping[str, pulumi.Input[Mapping[str, pulumi.Input[str]]]]]
    onDrift: NotRequired[Literal["refuse", "leave"]]
    stages: NotRequired[list[dict[str, Any]]]
    approve: NotRequired[list[str]]
    prometheus: NotRequired[str | dict[str, Any]]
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
            Findings.of(plan.findings, () if plan.findings.refusals else guard_expected(plan)),
            verdict_text(
                plan.workloads,
                plan.aks_changes,
                plan.control_plane,
                plan.findings,
                stack.stages,
                plan.staged,
            ),
            slow_run_note(plan),
        )
        self._register(plan, azure)

    def _register(self, plan: FleetPlan, azure: AzureProviders) -> None:
        stack, child = plan.inputs.stack, pulumi.ResourceOptions(parent=self)
        todays = [*plan.kubeconfigs.values(), plan.control_plane.final_kubeconfig]
        register_credentials(todays, plan.inputs.last_run.state, self)
        run = plan.staged
        gated = {each.cluster for each in run.in_azure} & run.released if run else set()

        def register_aks(names: Iterable[str], gate: pulumi.Output[Any]) -> list[Dependency]:
            own = (plan.aks[name] for name in names if name in gated)
            return [AksCluster.behind_gate(each, azure, child, gate) for each in own]

        at_once = (each for name, each in plan.aks.items() if name not in gated)
        prerequisites: list[Dependency] = [
            one for each in at_once for one in AksCluster.from_plan(each, azure, child).ready
        ]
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
        self.ready = Workloads(self, plan, providers, register_aks).register(prerequisites, members)
        # As an output, the last wait holds up the end of the run, and with it every deletion.
        self.register_outputs({"workloads": self.ready.apply(lambda _: len(stack.workloads))})


def _config_value(key: str) -> EngineValue | None:
    text = pulumi.runtime.get_config(key)
    return None if text is None else EngineValue(text, is_secret_key(key))


def _optional(text: str) -> str | None:
    return text


def _root() -> Path:
    return Path(pulumi.get_root_directory() or Path.cwd())


def _plain(value: Any, path: tuple[str, ...] = (), is_secret: bool = False) -> Any:
    """The value with its Outputs resolved, since the guards need it before any resource."""
    if isinstance(value, pulumi.Output):
        known, secret, inner = resolved(value)
        if not known:
            where = ".".join(path)
            message = f"{where} is not known until `up`, and Fleet's guards need it in the preview."
            fix = "Make it in another stack first, and pass it through a StackReference."
            raise Refused(Problem("output-argument", where, None, message, fix))
        return _plain(inner, path, secret)
    if isinstance(value, dict):
        return {str(k): _plain(item, (*path, str(k)), is_secret) for k, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, (*path, str(n)), is_secret) for n, item in enumerate(value)]
    # A Secret is masked whole. Known by its text, a user name would be masked everywhere.
    if is_secret and isinstance(value, str) and path[0] != f"{NAMESPACE}secrets":
        return Secure(value)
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
