"""Tell an API server about Karmada's kinds and admission webhooks."""

from collections.abc import Sequence

from sandbox.api import Api, Object, encode, new
from sandbox.processes import wait_for

_ADMISSION = "admissionregistration.k8s.io/v1"


def install_crds(api: Api, crds: Sequence[Object]) -> None:
    for crd in crds:
        api.apply(crd)
    wanted = {crd["spec"]["names"]["kind"] for crd in crds}
    wait_for("Karmada's CRDs", lambda: wanted <= {found["kind"] for found in api.resources()})


def webhook_address(api: Api, port: int, route: str) -> Object:
    return {"url": f"https://127.0.0.1:{port}/{route}", "caBundle": encode(api.access.ca)}


def register_webhooks(
    api: Api, port: int, mutated: Sequence[str], validated: Sequence[str]
) -> None:
    """Kinds are given in lower case, as they appear in the webhook's routes."""
    for action, kinds in (("mutate", mutated), ("validate", validated)):
        hooks = [
            {
                "name": f"{kind}.karmada.io",
                "clientConfig": webhook_address(api, port, f"{action}-{kind}"),
                "rules": [_rule(kind, action)],
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
            }
            for kind in kinds
        ]
        stem = f"{action[:-1]}ing"
        kind = f"{stem.title()}WebhookConfiguration"
        api.apply(new(_ADMISSION, kind, f"{stem}-config", webhooks=hooks))


def _rule(kind: str, action: str) -> Object:
    is_policy = kind.endswith("policy")
    only_once = action == "mutate" and kind.endswith("binding")
    return {
        "operations": ["CREATE"] if only_once else ["CREATE", "UPDATE"],
        "apiGroups": ["policy.karmada.io" if is_policy else "work.karmada.io"],
        "apiVersions": ["*"],
        "resources": [f"{kind[:-1]}ies" if is_policy else f"{kind}s"],
    }
