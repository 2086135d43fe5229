"""Reads Azure from inside the program, through the same provider that writes to it."""

import base64
import re
from collections.abc import Sequence
from typing import Any

import pulumi

from moorage.base.problems import CannotRun, Json, Problem
from moorage.base.stack_state import whole_numbers
from moorage.live.aks.kubelogin import with_login
from moorage.live.aks.read import CLUSTER_USER_ROLE, READER_ROLE
from moorage.model.aks.declared_cluster import AksModel
from moorage.plan.aks.facts import LiveCluster, describe_cluster

_MODULE = "azure-native:containerservice"


class Azure:
    """One cluster's provider. Each cluster has its own, so that its credentials can change."""

    def __init__(self, model: AksModel, parent: pulumi.Resource | None) -> None:
        import pulumi_azure_native

        self.model = model
        cluster = model.config.cluster_id
        self.names = {"resourceGroupName": cluster.resource_group, "resourceName": cluster.name}
        # The SDK itself marks the client's id, secret and certificate password as secrets.
        self.provider = pulumi_azure_native.Provider(
            f"aks/{model.name}/provider",
            subscription_id=cluster.subscription.lower(),
            opts=pulumi.ResourceOptions(parent=parent),
            **model.config.credentials.model_dump(exclude_none=True),
        )

    async def cluster(self) -> LiveCluster:
        fix = f"Check the id. {READER_ROLE}"
        return describe_cluster(await self._invoke("getManagedCluster", {}, "read it", fix))

    async def kubeconfig(self) -> str:
        answer = await self._invoke(
            "listManagedClusterUserCredentials",
            {"format": "exec"},
            "get its kubeconfig",
            CLUSTER_USER_ROLE,
        )
        text = base64.b64decode(answer["kubeconfigs"][0]["value"]).decode()
        return with_login(text, self.model.config)

    def node_count(self, pool: str, after: Sequence[pulumi.Resource]) -> pulumi.Output[Any]:
        """A pool's count at the moment when `after` has been written."""
        answer = pulumi.runtime.invoke_output(
            f"{_MODULE}:getAgentPool",
            {**self.names, "agentPoolName": pool},
            pulumi.InvokeOutputOptions(provider=self.provider, depends_on=list(after)),
        )
        return answer.apply(lambda found: int(found["count"]))

    async def _invoke(self, function: str, arguments: Json, action: str, fix: str) -> Json:
        options = pulumi.InvokeOptions(provider=self.provider)
        try:
            answer = await pulumi.runtime.invoke_async(
                f"{_MODULE}:{function}", {**self.names, **arguments}, options
            )
        except Exception as error:
            # The SDK raises a plain Exception for whatever the provider reports.
            reason = re.sub(r"(?s)^.*returned an error: ", "", str(error)).strip().rstrip(".")
        else:
            if answer:
                return dict(whole_numbers(answer))
            reason = "the provider gave no answer"
        message = f"{self.model.name}: cannot {action} from Azure: {reason}."
        raise CannotRun(Problem(self.model.where.at("id"), message, fix))
