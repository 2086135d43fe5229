"""`AksCluster`: registers what the plan decided."""

from pathlib import Path
from typing import Any, NotRequired, TypedDict

import pulumi

from moorage.base.document import Document
from moorage.base.section import validate
from moorage.base.stack_state import StackState
from moorage.load.aks_reader import load_aks
from moorage.model.aks.aks_config import AksConfig
from moorage.model.aks.sensitive import proxy_logins
from moorage.plan.aks import record
from moorage.plan.aks.planner import AksStep
from moorage.resources.aks_preparation import PreparedCluster, prepare
from moorage.resources.errors import as_run_errors
from moorage.resources.pulumi_internals import keyword_arguments, read_stack_state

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
            applied = read_stack_state()
        super().__init__(TOKEN, f"aks/{name}", None, opts)
        settings = {key: value for key, value in args.items() if key != "kubeconfig"}
        where = Document(settings, f"AksCluster {name}")
        own = {n: entry for n, entry in applied.entries.items() if n.startswith(f"aks/{name}/")}
        with as_run_errors():
            model = load_aks(name, validate(AksConfig, where, "args"), where, Path.cwd(), "")
            needed = {name} if args.get("kubeconfig") else set()
            prepared = prepare([model], StackState(own), self, needed).clusters[name]
        for warning in (*model.warnings, *prepared.warnings):
            pulumi.log.warn(str(warning), self)
        for note in prepared.notes:
            pulumi.log.info(note, self)
        self._register(name, prepared)

    @classmethod
    def from_prepared(
        cls, name: str, prepared: PreparedCluster, opts: pulumi.ResourceOptions | None = None
    ) -> "AksCluster":
        """For a program that runs `prepare` and its other guards before it registers anything."""
        cluster = cls.__new__(cls)
        pulumi.ComponentResource.__init__(cluster, TOKEN, f"aks/{name}", None, opts)
        cluster._register(name, prepared)
        return cluster

    @property
    def ready(self) -> list[pulumi.Resource]:
        """What a workload in this cluster should depend on."""
        return list(self._written)

    def _register(self, name: str, prepared: PreparedCluster) -> None:
        self._written: list[pulumi.Resource] = []
        if prepared.plan.cluster is None:
            self._observe(name, prepared)
        else:
            self._manage(name, prepared, prepared.plan.cluster)
        self.kubeconfig = pulumi.Output.secret(prepared.kubeconfig)
        self.register_outputs({})

    def _observe(self, name: str, prepared: PreparedCluster) -> None:
        from pulumi_azure_native import containerservice

        # What is read goes into the state in clear.
        if not proxy_logins(prepared.plan.live.settings):
            containerservice.ManagedCluster.get(
                f"aks/{name}/observed",
                prepared.azure.model.config.cluster_id.key,
                pulumi.ResourceOptions(parent=self, provider=prepared.azure.provider),
            )

    def _manage(self, name: str, prepared: PreparedCluster, cluster_step: AksStep) -> None:
        from pulumi_azure_native import containerservice as sdk

        plan, azure = prepared.plan, prepared.azure
        resource = record.cluster_name(name)
        options = self._options(resource, cluster_step, azure.provider)
        # Kept after the import too: the engine refuses to replace a resource that has this option.
        options.import_ = plan.record.import_id
        inputs = keyword_arguments(sdk.ManagedClusterArgs, {**cluster_step.inputs, **azure.names})
        cluster = sdk.ManagedCluster(resource, opts=options, **inputs)
        self._written.append(cluster)
        for pool, step in plan.pools.items():
            resource = record.pool_name(name, pool)
            options = self._options(resource, step, azure.provider)
            # When the cluster leaves the stack, deleted or not, no pool is deleted on its own.
            options.deleted_with = cluster
            if step.action == "import":
                options.import_ = f"{azure.model.config.cluster_id}/agentPools/{pool}"
            body = {**step.inputs, **azure.names, "agentPoolName": pool}
            if step.action == "update" and body.get("enableAutoScaling"):
                # The writes before this one can take hours, in which the autoscaler goes on.
                body["count"] = azure.node_count(pool, after=self._written)
            inputs = keyword_arguments(sdk.AgentPoolArgs, body)
            self._written.append(sdk.AgentPool(resource, opts=options, **inputs))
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
            depends_on=earlier,
            retain_on_delete=not step.deleted_on_removal,
            ignore_changes=list(step.ignored),
            custom_timeouts=_TIMEOUTS,
        )
