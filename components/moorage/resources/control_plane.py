"""The ControlPlane component: it registers what the plan decided."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NotRequired, Self, TypedDict

import pulumi
import pulumi_kubernetes as k8s
from pulumi.output import UNKNOWN

from moorage.base.problems import Json
from moorage.base.stack_state import as_json_text
from moorage.karmada.dynamic import Member, ReleaseFootprint
from moorage.kube import karmada_api
from moorage.live.client import Client
from moorage.live.control_plane import helm_history, readiness
from moorage.plan.control_plane import estimators
from moorage.plan.control_plane.helm_values import SECRET_PATHS
from moorage.plan.control_plane.record import Registration, keys_as_text, server_of
from moorage.plan.control_plane.steps import ControlPlanePlan, Install, Release
from moorage.plan.resource_names import (
    AGENT_PREFIX,
    KEYS_RESOURCE,
    PROVIDER_RESOURCE,
    RELEASE_RESOURCE,
)
from moorage.prepare.standalone import prepare_alone
from moorage.resources.actions import after, reporter
from moorage.resources.credentials import register_credentials
from moorage.resources.errors import announce, as_run_errors
from moorage.resources.pulumi_internals import mark_config_secrets, read_stack_state
from moorage.resources.sealing import with_secrets_sealed

_TOKEN = "moorage:index:ControlPlane"
_REVISIONS_KEPT = 5


class ControlPlaneArgs(TypedDict):
    settings: dict[str, Any]
    """The keys of `moorage:controlPlane`, as plain values."""
    clusters: dict[str, Any]
    """The host and the members by name, each with `kubeconfig` and the keys for joining."""
    base: NotRequired[str]
    """The folder to which paths are relative. Default: the project's."""


class ControlPlane(pulumi.ComponentResource):
    """A Karmada control plane and its members. A stack has at most one."""

    kubeconfig: pulumi.Output[str]
    """An admin's kubeconfig with the outside address, as a secret."""
    provider: k8s.Provider
    """For objects in the control plane. It is configured once Karmada's API answers."""
    members: dict[str, pulumi.Resource]
    ready: pulumi.Output[Any]
    """Resolves when every member is Ready. It can stand in a resource's `depends_on`."""

    def __init__(
        self, name: str, args: ControlPlaneArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        with as_run_errors():
            mark_config_secrets()
            plan, kubeconfigs = prepare_alone(
                args["settings"], args["clusters"], Path(args.get("base", ".")), read_stack_state()
            )
        super().__init__(_TOKEN, name, None, opts)
        with as_run_errors():
            announce(self, plan.findings, *plan.notes)
        todays = [*kubeconfigs.values(), plan.final_kubeconfig]
        register_credentials(todays, read_stack_state(), self)
        providers = {
            cluster: k8s.Provider(
                f"karmada/cluster/{cluster}",
                kubeconfig=pulumi.Output.secret(as_json_text(kubeconfig)),
                cluster_identifier=cluster,
                enable_server_side_apply=False,
                opts=self._child(),
            )
            for cluster, kubeconfig in kubeconfigs.items()
        }
        self._register(plan, providers)

    @classmethod
    def from_plan(
        cls,
        name: str,
        plan: ControlPlanePlan,
        providers: Mapping[str, k8s.Provider],
        opts: pulumi.ResourceOptions | None = None,
    ) -> Self:
        """Register a control plane that a Fleet has planned."""
        component = cls.__new__(cls)
        pulumi.ComponentResource.__init__(component, _TOKEN, name, None, opts)
        component._register(plan, providers)
        return component

    def _register(self, plan: ControlPlanePlan, providers: Mapping[str, k8s.Provider]) -> None:
        config, install, kubeconfig = plan.config, plan.install, plan.final_kubeconfig
        assert config and kubeconfig, "a stack without a control plane has nothing to register"
        self._config, self._providers, self._report = config, providers, reporter()
        releases = [self._install(install)] if install else []
        answers = after(
            releases,
            lambda: readiness.wait_for_api(kubeconfig, config, plan.repair_only, self._report),
        )
        gate = [*releases, *self._kubernetes(plan, releases, answers)]

        self.members = {}
        written: list[pulumi.Resource] = []
        for name, member in plan.members.items():
            joined = Member(member, self._child(depends_on=answers.apply(lambda _: gate)))
            self.members[name] = joined
            if install and name in install.agents:
                agent = install.agents[name]
                frozen = name in plan.skipped
                self.members[name] = self._release(AGENT_PREFIX + name, agent, joined, frozen)
            if install and member.host_kubeconfig:
                written.append(self._estimator(member, install, joined))
        awaited = [name for name in self.members if name not in plan.skipped]
        agents = install.agents if install else {}
        restarted = [name for name in awaited if name in agents and agents[name].changes]
        self.ready = after(
            [answers, *self.members.values(), *written],
            lambda: readiness.wait_for_members(
                kubeconfig, awaited, restarted, config.timeout_seconds, self._report
            ),
        )
        # As an output, the wait holds up the end of the run even if nothing depends on it.
        members = self.ready.apply(lambda _: sorted(self.members))
        self.register_outputs({"kubeconfig": self.kubeconfig, "members": members})

    def _install(self, install: Install) -> pulumi.Resource:
        keys = pulumi.Stash(
            KEYS_RESOURCE,
            input=pulumi.Output.secret(keys_as_text(install.keys)),
            opts=self._child(additional_secret_outputs=["input", "output"]),
        )
        return self._release(RELEASE_RESOURCE, install.release, keys)

    def _release(
        self, name: str, release: Release, first: pulumi.Resource, frozen: bool = False
    ) -> pulumi.Resource:
        footprint = ReleaseFootprint(release.footprint, self._child(depends_on=[first]))
        source = release.source
        helm_name = (
            karmada_api.RELEASE if release.footprint.role == "host" else karmada_api.AGENT_RELEASE
        )

        def clear_the_way() -> None:
            if release.changes and not frozen:
                client = Client(json.loads(release.footprint.kubeconfig), release.footprint.cluster)
                helm_history.clear_the_way(client, helm_name, tracked=release.before is not None)

        cleared = after([footprint], clear_the_way).apply(lambda _: [first, footprint])
        return k8s.helm.v3.Release(
            name,
            name=helm_name,
            namespace=karmada_api.SYSTEM_NAMESPACE,
            create_namespace=True,
            chart=source.chart,
            version=source.version,
            repository_opts={"repo": source.repository} if source.repository else None,
            values=_sealed(release.values),
            description=release.description,
            max_history=_REVISIONS_KEPT,
            timeout=self._config.timeout_seconds,
            opts=self._child(
                provider=self._providers[release.footprint.cluster],
                depends_on=cleared,
                ignore_changes=["*"] if frozen else [],
            ),
        )

    def _kubernetes(
        self,
        plan: ControlPlanePlan,
        releases: list[pulumi.Resource],
        answers: pulumi.Output[Any],
    ) -> list[pulumi.Resource]:
        final, current = plan.final_kubeconfig, plan.kubeconfig
        assert final
        # Through the releases, so that whatever uses it is deleted before them.
        usable = pulumi.Output.all(answers, *(release.urn for release in releases))
        self.kubeconfig = pulumi.Output.secret(usable.apply(lambda _: as_json_text(final)))
        kubeconfig = self.kubeconfig
        if pulumi.runtime.is_dry_run() and not (current and server_of(current) == server_of(final)):
            # The final address does not answer yet. Without one, the provider contacts nothing.
            meanwhile: Any = as_json_text(current) if current else UNKNOWN
            kubeconfig = pulumi.Output.secret(meanwhile)
        self.provider = k8s.Provider(
            PROVIDER_RESOURCE,
            kubeconfig=kubeconfig,
            cluster_identifier="karmada",
            enable_server_side_apply=True,
            enable_config_map_mutable=True,
            enable_secret_mutable=True,
            opts=self._child(depends_on=releases),
        )
        return [self.provider]

    def _estimator(
        self, member: Registration, install: Install, joined: pulumi.Resource
    ) -> pulumi.Resource:
        name = karmada_api.estimator(member.name)
        metadata: Any = {"name": name, "namespace": karmada_api.SYSTEM_NAMESPACE}
        provider = self._providers[install.release.footprint.cluster]
        deployment_spec: Any = estimators.deployment_spec(self._config, member, install.keys)
        service_spec: Any = estimators.service_spec(member.name)
        deployment = k8s.apps.v1.Deployment(
            f"karmada/estimator/{member.name}",
            metadata=metadata,
            spec=deployment_spec,
            opts=self._child(provider=provider, depends_on=[joined]),
        )
        return k8s.core.v1.Service(
            f"karmada/estimator-service/{member.name}",
            # Its pod is ready by now, and the provider would watch it for ten more seconds.
            metadata=metadata | {"annotations": {"pulumi.com/skipAwait": "true"}},
            spec=service_spec,
            opts=self._child(provider=provider, depends_on=[deployment]),
        )

    def _child(self, **options: Any) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self, **options)


def _sealed(values: Json) -> Json:
    """Only keys, certificates and secrets are sealed, so that a preview shows the other changes."""
    values = with_secrets_sealed(values)
    for *parents, last in SECRET_PATHS:
        section = values
        for key in parents:
            section = section.get(key, {})
        if last in section:
            section[last] = pulumi.Output.secret(section[last])
    return dict(values)
