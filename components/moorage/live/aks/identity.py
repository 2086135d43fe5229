"""Signing in with the Azure SDK as the identity that the provider would use."""

import os
from typing import Any

from moorage.base.problems import CannotRun, Problem
from moorage.model.aks.aks_config import AzureCredentials

CLOUDS = {
    "public": ("AZURE_PUBLIC_CLOUD", "login.microsoftonline.com"),
    "usgovernment": ("AZURE_US_GOVERNMENT", "login.microsoftonline.us"),
    "china": ("AZURE_CHINA_CLOUD", "login.chinacloudapi.cn"),
}
"""For each environment, the SDK's name of it and the host that signs in."""


def with_environment(given: AzureCredentials) -> AzureCredentials:
    """Fills what is left out from the provider's ARM_* variables."""
    found: dict[str, object] = {}
    for name, value in given:
        if value is None and (text := os.environ.get(f"ARM_{name.upper()}")):
            found[name] = text.lower() in ("true", "1") if name.startswith("use_") else text
    environment = str(found.get("environment", "public")).lower()
    if environment not in CLOUDS:
        message = f'ARM_ENVIRONMENT cannot be "{environment}".'
        raise CannotRun(
            Problem(
                "invalid-value",
                "ARM_ENVIRONMENT",
                None,
                message,
                f"Use one of: {', '.join(CLOUDS)}.",
            )
        )
    return given.model_copy(update=found | {"environment": given.environment or environment})


def sign_in(who: AzureCredentials) -> Any:
    """The SDK's credential, which sends nothing until it is used."""
    from azure import identity

    authority = CLOUDS[who.environment or "public"][1]
    if "[secret]" in (who.client_secret, who.client_certificate_password):
        message = "The cluster's credentials hold a secret that was not decrypted."
        raise CannotRun(
            Problem(
                "cannot-log-in",
                "Azure",
                None,
                message,
                "Run where `pulumi config --show-secrets` works.",
            )
        )
    token = os.environ.get("ARM_OIDC_TOKEN")
    federated = who.use_oidc and (token or who.oidc_token_file_path)
    if who.client_certificate_path or who.client_secret or federated:
        if not (who.tenant_id and who.client_id):
            fix = "Set both under `credentials`, or as ARM_TENANT_ID and ARM_CLIENT_ID."
            raise CannotRun(
                Problem(
                    "cannot-log-in",
                    "Azure",
                    None,
                    "Signing in to Azure needs tenantId and clientId.",
                    fix,
                )
            )
        ids = (who.tenant_id, who.client_id)
        if who.client_certificate_path:
            return identity.CertificateCredential(
                *ids,
                who.client_certificate_path,
                password=who.client_certificate_password,
                authority=authority,
            )
        if who.client_secret:
            return identity.ClientSecretCredential(*ids, who.client_secret, authority=authority)
        if token:
            return identity.ClientAssertionCredential(*ids, lambda: token, authority=authority)
        return identity.WorkloadIdentityCredential(
            tenant_id=who.tenant_id,
            client_id=who.client_id,
            token_file_path=who.oidc_token_file_path,
            authority=authority,
        )
    if who.use_msi:
        return identity.ManagedIdentityCredential(client_id=who.client_id)
    if who.tenant_id:
        return identity.AzureCliCredential(tenant_id=who.tenant_id)
    # Like the provider, ask the machine's metadata service only when told to.
    return identity.DefaultAzureCredential(
        authority=authority, exclude_managed_identity_credential=True
    )
