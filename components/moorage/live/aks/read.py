"""Reads clusters with the Azure SDK, for the command line."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from moorage.base.problems import CannotRun, Json, Place, Problem
from moorage.live.aks.identity import CLOUDS, sign_in, with_environment
from moorage.live.aks.kubelogin import with_login
from moorage.model.aks.aks_config import AzureCredentials
from moorage.model.aks.declared_cluster import AksModel
from moorage.model.aks.ids import ClusterId
from moorage.model.aks.sdk_types import API_VERSION
from moorage.plan.aks.facts import LiveCluster, describe_cluster

READER_ROLE = "Give this identity the Reader role there."
CLUSTER_USER_ROLE = 'Give this identity the role "Azure Kubernetes Service Cluster User Role".'


class ArmReader:
    """Changes nothing in Azure. `client_options` go to the SDK's ContainerServiceClient."""

    def __init__(
        self, make_credential: Callable[[AzureCredentials], Any] = sign_in, **client_options: Any
    ) -> None:
        self._credential = cache(make_credential)
        self._client_options = client_options

    def get(
        self, cluster: ClusterId, who: AzureCredentials | None = None, place: Place | None = None
    ) -> Json:
        with self._clusters(cluster.subscription, str(cluster), who, place) as clusters:
            return dict(clusters.get(cluster.resource_group, cluster.name).as_dict())

    def cluster(self, model: AksModel) -> LiveCluster:
        config = model.config
        return describe_cluster(
            self.get(config.cluster_id, config.credentials, model.where.at("id"))
        )

    def kubeconfig(self, model: AksModel) -> str:
        cluster, who, place = (
            model.config.cluster_id,
            model.config.credentials,
            model.where.at("id"),
        )
        what = f"the kubeconfig of {cluster}"
        with self._clusters(cluster.subscription, what, who, place, CLUSTER_USER_ROLE) as clusters:
            answer = clusters.list_cluster_user_credentials(
                cluster.resource_group, cluster.name, format="exec"
            )
        return with_login(bytes(answer.kubeconfigs[0].value).decode(), model.config)

    def find(self, subscription: str | None, resource_group: str | None) -> list[Json]:
        subscription = (
            subscription
            or os.environ.get("ARM_SUBSCRIPTION_ID")
            or os.environ.get("AZURE_SUBSCRIPTION_ID")
        )
        if not subscription:
            message = f"It is not known which subscription holds resource group {resource_group}."
            fix = "Add --subscription, or set AZURE_SUBSCRIPTION_ID."
            raise CannotRun(Problem("wrong-flag", "--subscription", None, message, fix))
        scope = f"resource group {resource_group}" if resource_group else f"{subscription}"
        with self._clusters(subscription, f"the clusters of {scope}") as clusters:
            pages = (
                clusters.list_by_resource_group(resource_group)
                if resource_group
                else clusters.list()
            )
            return [cluster.as_dict() for cluster in pages]

    @contextmanager
    def _clusters(
        self,
        subscription: str,
        what: str,
        who: AzureCredentials | None = None,
        place: Place | None = None,
        if_forbidden: str = READER_ROLE,
    ) -> Iterator[Any]:
        from azure.core import AzureClouds
        from azure.core.exceptions import AzureError, ClientAuthenticationError
        from azure.mgmt.containerservice import ContainerServiceClient

        who = with_environment(who or AzureCredentials())
        try:
            credential = self._credential(who)
        except (OSError, ValueError) as error:
            message = f"Cannot sign in to read {what}: {str(error).rstrip('.')}."
            raise CannotRun(
                Problem("cannot-log-in", "Azure", place, message, "Check the credentials.")
            ) from None
        cloud = AzureClouds[CLOUDS[who.environment or "public"][0]]
        try:
            with ContainerServiceClient(
                credential,
                subscription,
                cloud_setting=cloud,
                api_version=API_VERSION,
                **self._client_options,
            ) as client:
                yield client.managed_clusters
        except AzureError as error:
            fixes = {
                403: if_forbidden,
                404: "Check the subscription, the resource group and the name.",
            }
            fix = fixes.get(getattr(error, "status_code", 0), "Check the network and run again.")
            if isinstance(error, ClientAuthenticationError):
                fix = "Sign in with `az login`, or check the credentials."
            reason = str(error.message).partition("\n")[0].rstrip(".")
            raise CannotRun(
                Problem("azure-error", what, place, f"Cannot read {what}: {reason}.", fix)
            ) from None
