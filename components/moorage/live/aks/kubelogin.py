"""Azure's kubeconfig, made fit for a pipeline."""

from itertools import pairwise

from moorage.base.document import parse_documents
from moorage.base.problems import Json
from moorage.base.yaml_output import as_yaml
from moorage.model.aks.aks_config import AksConfig

AKS_SERVER_ID = "6dae42f8-4368-4678-94ff-3960e28e3630"


def with_login(text: str, config: AksConfig) -> str:
    """For Entra ID, Azure sets kubelogin to wait for a person. This sets `config.login`."""
    kubeconfig = parse_documents(text, "the kubeconfig from Azure")[0].data
    plugins = [entry["user"]["exec"] for entry in kubeconfig["users"] if "exec" in entry["user"]]
    for plugin in plugins:
        plugin.update(_kubelogin(dict(pairwise(plugin.get("args") or [])), config))
    return as_yaml(kubeconfig) if plugins else text


def _kubelogin(given: dict[str, str], config: AksConfig) -> Json:
    own = config.credentials
    flags = {
        "--login": config.login,
        "--server-id": given.get("--server-id", AKS_SERVER_ID),
        "--environment": given.get("--environment"),
    }
    variables: dict[str, str | None] = {}
    if config.login in ("spn", "workloadidentity", "msi"):
        flags["--client-id"] = own.client_id
        variables = {"AZURE_TENANT_ID": own.tenant_id, "AZURE_CLIENT_ID": own.client_id}
    if config.login == "workloadidentity":
        variables["AZURE_FEDERATED_TOKEN_FILE"] = own.oidc_token_file_path
    if config.login == "spn":
        flags["--tenant-id"] = own.tenant_id or given.get("--tenant-id")
        # Not as flags, which anyone on the machine can read in the list of processes.
        variables |= {
            "AZURE_CLIENT_SECRET": own.client_secret,
            "AZURE_CLIENT_CERTIFICATE_PATH": own.client_certificate_path,
            "AZURE_CLIENT_CERTIFICATE_PASSWORD": own.client_certificate_password,
        }
    return {
        "args": ["get-token", *(part for pair in flags.items() if pair[1] for part in pair)],
        "env": [{"name": name, "value": value} for name, value in variables.items() if value],
    }
