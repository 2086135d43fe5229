"""Reads Azure from inside the program, through the same providers that write to it."""

import asyncio
import base64
import contextvars
import re
from collections.abc import Iterable, Sequence
from typing import Any

import pulumi

from moorage.base.problems import CannotRun, Json, Problem
from moorage.base.stack_state import whole_numbers
from moorage.live.aks.identity import with_environment
from moorage.live.aks.kubelogin import with_login
from moorage.live.aks.read import CLUSTER_USER_ROLE, READER_ROLE
from moorage.model.aks.declared_cluster import AksModel
from moorage.plan.aks.facts import LiveCluster, describe_cluster

_MODULE = "azure-native:containerservice"


class AzureProviders:
    """One provider for each cluster, so that its credentials can change.

    `cluster` and `kubeconfig` block, and are for the threads of `in_background`.
    """

    def __init__(self, models: Iterable[AksModel], parent: pulumi.Resource) -> None:
        self.providers = {model.name: _provider(model, parent) for model in models}
        self._loop, self._context = asyncio.get_event_loop(), contextvars.copy_context()

    def cluster(self, model: AksModel) -> LiveCluster:
        fix = f"Check the id. {READER_ROLE}"
        return describe_cluster(self._invoke(model, "getManagedCluster", "read it", fix))

    def kubeconfig(self, model: AksModel) -> str:
        function, action = "listManagedClusterUserCredentials", "get its kubeconfig"
        answer = self._invoke(model, function, action, CLUSTER_USER_ROLE, format="exec")
        text = base64.b64decode(answer["kubeconfigs"][0]["value"]).decode()
        return with_login(text, model.config)

    def node_count(
        self, model: AksModel, pool: str, after: Sequence[pulumi.Resource]
    ) -> pulumi.Output[Any]:
        """A pool's count at the moment when `after` has been written."""
        answer = pulumi.runtime.invoke_output(
            f"{_MODULE}:getAgentPool",
            {**names_in_azure(model), "agentPoolName": pool},
            pulumi.InvokeOutputOptions(provider=self.providers[model.name], depends_on=list(after)),
        )
        return answer.apply(lambda found: int(found["count"]))

    def _invoke(self, model: AksModel, function: str, action: str, fix: str, **more: str) -> Json:
        options = pulumi.InvokeOptions(provider=self.providers[model.name])
        call = pulumi.runtime.invoke_async(
            f"{_MODULE}:{function}", names_in_azure(model) | more, options
        )
        try:
            # Pulumi keeps its settings in context variables, which a new thread lacks.
            answer = (
                self._context.copy()
                .run(asyncio.run_coroutine_threadsafe, call, self._loop)
                .result()
            )
        except Exception as error:
            # The SDK raises a plain Exception for whatever the provider reports.
            reason = re.sub(r"(?s)^.*returned an error: ", "", str(error)).strip().rstrip(".")
        else:
            if answer:
                return dict(whole_numbers(answer))
            reason = "the provider gave no answer"
        message = f"{model.name}: cannot {action} from Azure: {reason}."
        raise CannotRun(Problem("azure-error", model.name, model.where.at("id"), message, fix))


def names_in_azure(model: AksModel) -> dict[str, str]:
    cluster = model.config.cluster_id
    return {"resourceGroupName": cluster.resource_group, "resourceName": cluster.name}


def _provider(model: AksModel, parent: pulumi.Resource) -> pulumi.ProviderResource:
    import pulumi_azure_native

    given = model.config.credentials
    # Left out, the SDK would set it to the public cloud, whatever ARM_ENVIRONMENT says.
    cloud = {"environment": with_environment(given).environment}
    # The SDK itself marks the client's id, secret and certificate password as secrets.
    provider: pulumi.ProviderResource = pulumi_azure_native.Provider(
        f"aks/{model.name}/provider",
        subscription_id=model.config.cluster_id.subscription.lower(),
        opts=pulumi.ResourceOptions(parent=parent),
        **given.model_dump(exclude_none=True) | cloud,
    )
    return provider
