"""Azure's kubeconfig, made fit for a pipeline."""

import os
from itertools import pairwise

from moorage.base.document import parse_documents
from moorage.base.problems import Json
from moorage.base.yaml_output import as_yaml
from moorage.live.aks.identity import with_environment
from moorage.model.aks.aks_config import AksConfig, Login

AKS_SERVER_ID = "6dae42f8-4368-4678-94ff-3960e28e3630"


def with_login(text: str, config: AksConfig) -> str:
    """For Entra ID, Azure sets kubelogin to wait for a person. This sets the cluster's identity."""
    kubeconfig = parse_documents(text, "the kubeconfig from Azure")[0].data
    plugins = [entry["user"]["exec"] for entry in kubeconfig["users"] if "exec" in entry["user"]]
    for plugin in plugins:
        plugin.update(_kubelogin(dict(pairwise(plugin.get("args") or [])), config))
    return as_yaml(kubeconfig) if plugins else text


def _login(config: AksConfig) -> Login:
    """`login` if it is written, and otherwise the way in which the provider signs in."""
    who = with_environment(config.credentials)
    if "login" in config.model_fields_set:
        return config.login
    if who.client_secret or who.client_certificate_path:
        return "spn"
    if who.use_oidc and (who.oidc_token_file_path or "ACTIONS_ID_TOKEN_REQUEST_URL" in os.environ):
        return "workloadidentity"
    return "msi" if who.use_msi else "azurecli"


def _kubelogin(given: dict[str, str], config: AksConfig) -> Json:
    own, login = config.credentials, _login(config)
    flags = {
        "--login": login,
        "--server-id": given.get("--server-id", AKS_SERVER_ID),
        "--environment": given.get("--environment"),
    }
    variables: dict[str, str | None] = {}
    switches = []
    if login in ("spn", "workloadidentity", "msi"):
        # kubelogin then reads the ARM_* variables itself, which keeps them out of the state.
        switches = [] if own.model_fields_set else ["--use-azurerm-env-vars"]
        own = with_environment(own) if own.model_fields_set else own
        flags["--client-id"] = own.client_id
        variables = {"AZURE_TENANT_ID": own.tenant_id, "AZURE_CLIENT_ID": own.client_id}
    if login == "workloadidentity":
        variables["AZURE_FEDERATED_TOKEN_FILE"] = with_environment(own).oidc_token_file_path
    if login in ("spn", "azurecli"):
        flags["--tenant-id"] = own.tenant_id or given.get("--tenant-id")
    if login == "spn":
        # Not as flags, which anyone on the machine can read in the list of processes.
        variables |= {
            "AZURE_CLIENT_SECRET": own.client_secret,
            "AZURE_CLIENT_CERTIFICATE_PATH": own.client_certificate_path,
            "AZURE_CLIENT_CERTIFICATE_PASSWORD": own.client_certificate_password,
        }
    return {
        "args": [
            "get-token",
            *(part for pair in flags.items() if pair[1] for part in pair),
            *switches,
        ],
        "env": [{"name": name, "value": value} for name, value in variables.items() if value],
    }
