"""`AksCluster`: registers what the plan decided."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NotRequired, Self, TypedDict

import pulumi

from moorage.base.document import Document
from moorage.base.findings import Findings
from moorage.base.section import validate
from moorage.load.aks_reader import load_aks
from moorage.model.aks.aks_config import AksConfig
from moorage.model.aks.sensitive import proxy_logins
from moorage.plan.aks import record
from moorage.plan.aks.planner import ClusterPlan
from moorage.plan.aks.resources import AksStep
from moorage.plan.aks.subject import Subject
from moorage.prepare.aks import parse_kubeconfig, prepare_cluster
from moorage.resources.azure_provider import AzureProviders, names_in_azure
from moorage.resources.errors import announce, as_run_errors
from moorage.resources.pulumi_internals import in_background, keyword_arguments, read_stack_state

TOKEN = "moorage:index:AksCluster"
# An upgrade drains node after node, which can outlast the provider's two hours.
_TIMEOUTS = pulumi.CustomTimeouts(create="12h", update="12h", delete="12h")


class AksClusterArgs(TypedDict):
    id: str
    """The resource id of a cluster that exists."""
    mode: NotRequired[str]
    """`observed` or `managed`. Default: observed."""
    spec: NotRequired[str]
    """The spec file, relative to the program's folder. `managed` needs one."""
    login: NotRequired[str]
    """kubelogin's mode, for a cluster that uses Entra ID. Default: azurecli."""
    credentials: NotRequired[dict[str, Any]]
    """Plain values, as in the stack file. Default: the ARM_* variables, or `az login`."""
    deletionPolicy: NotRequired[str]
    """`retain` or `delete`: what removing the component does. Default: retain."""
    allow: NotRequired[list[str]]
    """Words from the preview, each of which accepts one change. Default: none."""
    kubeconfig: NotRequired[bool]
    """Whether to fetch the `kubeconfig` output. Default: no."""


class AksCluster(pulumi.ComponentResource):
    """A running AKS cluster, observed or managed. It is never created and never replaced."""

    kubeconfig: pulumi.Output[str | None]
    """A secret, known in every preview."""

    def __init__(
        self, name: str, args: AksClusterArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        with as_run_errors():
            state = read_stack_state()
            super().__init__(TOKEN, f"aks/{name}", None, opts)
            where = Document(
                {k: v for k, v in args.items() if k != "kubeconfig"}, f"AksCluster {name}"
            )
            model = load_aks(name, validate(AksConfig, where, "args"), where, Path.cwd(), "")
            azure = AzureProviders([model], self)
            text = (
                in_background(lambda: azure.kubeconfig(model)) if args.get("kubeconfig") else None
            )
            access = partial(parse_kubeconfig, text) if text else None
            plan = in_background(lambda: prepare_cluster(model, state, azure, access))
            announce(self, Findings.of(model.warnings, plan.findings), *map(str, plan.changes))
        self._register(plan, azure, text)

    @classmethod
    def from_plan(
        cls,
        plan: ClusterPlan,
        azure: AzureProviders,
        opts: pulumi.ResourceOptions,
        gate: pulumi.Output[Any] | None = None,
    ) -> Self:
        """Register a cluster that a Fleet has planned."""
        cluster = cls.__new__(cls)
        pulumi.ComponentResource.__init__(cluster, TOKEN, f"aks/{plan.model.name}", None, opts)
        cluster._register(plan, azure, None, gate)
        return cluster

    @classmethod
    def behind_gate(
        cls,
        plan: ClusterPlan,
        azure: AzureProviders,
        opts: pulumi.ResourceOptions,
        gate: pulumi.Output[Any],
    ) -> pulumi.Output[Any]:
        """Register a cluster that is not written before `gate`. Returns its success."""
        return cls.from_plan(plan, azure, opts, gate)._succeeded(plan)

    @property
    def ready(self) -> list[pulumi.Resource]:
        """What a workload in this cluster should depend on."""
        return list(self._written)

    def _succeeded(self, plan: ClusterPlan) -> pulumi.Output[Any]:
        """Fails unless every write did. Under `--continue-on-error`, the engine would go on."""

        async def check() -> list[pulumi.Resource]:
            # The outputs of a resource that failed are not known.
            known = [await each.is_known() for each in self._states]
            if not (all(known) or pulumi.runtime.is_dry_run()):
                message = "its writes have not all succeeded, so no later stage gets the change."
                problem = Subject(plan.model).refusal("aks-failed", (), message, "Run again.")
                raise pulumi.RunError(str(problem))
            return []

        return pulumi.Output.from_input(check())

    def _register(
        self,
        plan: ClusterPlan,
        azure: AzureProviders,
        kubeconfig: str | None,
        gate: pulumi.Output[Any] | None = None,
    ) -> None:
        from pulumi_azure_native import containerservice as sdk

        self._written: list[pulumi.Resource] = []
        self._states: list[pulumi.Output[str]] = []
        model, self._gate = plan.model, gate
        if plan.cluster:
            self._manage(plan, plan.cluster, azure)
        elif not proxy_logins(plan.live.settings):
            # What is read goes into the state in clear.
            options = pulumi.ResourceOptions(parent=self, provider=azure.providers[model.name])
            sdk.ManagedCluster.get(
                f"aks/{model.name}/observed", model.config.cluster_id.key, options
            )
        self.kubeconfig = pulumi.Output.secret(kubeconfig)
        self.register_outputs({})

    def _manage(self, plan: ClusterPlan, cluster_step: AksStep, azure: AzureProviders) -> None:
        from pulumi_azure_native import containerservice as sdk

        name, names = plan.model.name, names_in_azure(plan.model)
        if plan.attempt.number:
            first = pulumi.ResourceOptions(parent=self, depends_on=self._gate)
            self._written.append(
                pulumi.Stash(record.attempt_name(name), first, input=asdict(plan.attempt))
            )
        resource = record.cluster_name(name)
        options = self._options(resource, cluster_step, azure.providers[name])
        # Kept after the import too: the engine refuses to replace a resource that has this option.
        options.import_ = plan.record.import_id
        inputs = keyword_arguments(sdk.ManagedClusterArgs, {**cluster_step.inputs, **names})
        cluster = sdk.ManagedCluster(resource, opts=options, **inputs)
        self._written.append(cluster)
        self._states.append(cluster.provisioning_state)
        for pool, step in plan.pools.items():
            resource = record.pool_name(name, pool)
            options = self._options(resource, step, azure.providers[name])
            # When the cluster leaves the stack, deleted or not, no pool is deleted on its own.
            options.deleted_with = cluster
            if step.action == "import":
                options.import_ = f"{plan.model.config.cluster_id}/agentPools/{pool}"
            body = {**step.inputs, **names, "agentPoolName": pool}
            if step.action == "update" and body.get("enableAutoScaling"):
                # The writes before this one can take hours, in which the autoscaler goes on.
                body["count"] = azure.node_count(plan.model, pool, after=self._written)
            inputs = keyword_arguments(sdk.AgentPoolArgs, body)
            self._written.append(written := sdk.AgentPool(resource, opts=options, **inputs))
            self._states.append(written.provisioning_state)
        pulumi.Stash(
            record.record_name(name),
            input=plan.record.as_json(),
            opts=pulumi.ResourceOptions(parent=self, depends_on=self.ready),
        )

    def _options(
        self, resource: str, step: AksStep, provider: pulumi.ProviderResource
    ) -> pulumi.ResourceOptions:
        """Each resource follows all before it, because AKS takes one operation at a time."""
        earlier = self.ready
        if step.deleted_on_removal:
            # A program cannot read retain_on_delete back. This mark is stored before the option
            # is lifted and removed after it is back, so no failed run can hide a pending deletion.
            mark = pulumi.ResourceOptions(parent=self)
            earlier.append(pulumi.Stash(record.deletion_mark_name(resource), mark, input=True))
        return pulumi.ResourceOptions(
            parent=self,
            provider=provider,
            depends_on=earlier if self._gate is None else self._gate.apply(lambda _: earlier),
            retain_on_delete=not step.deleted_on_removal,
            ignore_changes=list(step.ignored),
            custom_timeouts=_TIMEOUTS,
        )
