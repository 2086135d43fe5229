"""What ties an object to one cluster in Azure, and so does not work in a new copy."""

from collections.abc import Iterator

from moorage.base.problems import Json, Problem, warning
from moorage.kube.objects import annotations, dig
from moorage.plan.workloads.steps import CopyStep

_AZURE = "service.beta.kubernetes.io/azure-"
_ADDRESSES = tuple(
    _AZURE + name
    for name in (
        "dns-label-name",
        "pip-name",
        "pip-name-ipv6",
        "load-balancer-ipv4",
        "load-balancer-ipv6",
    )
)
_IDENTITY = "azure.workload.identity/client-id"


def guard_azure_bindings(step: CopyStep) -> Iterator[Problem]:
    """Warn when a cluster gets an object with a name or an identity that is another's too."""
    if step.action != "create":
        return
    others = {n: e for n, e in step.declared.variants.items() if n != step.cluster}
    for key, value in _bindings(step.target).items():
        if sharing := [name for name, body in others.items() if _bindings(body).get(key) == value]:
            message = f"{step.label} gets the same {key} as in {', '.join(sharing)}."
            fix = (
                f"Give that identity a federated credential for the issuer of {step.cluster}."
                if key == _IDENTITY
                else "Only one Service can have it. Give each cluster its own under `overrides`."
            )
            yield warning("does-not-travel", str(step.ref), step.declared.place, message, fix)


def _bindings(body: Json) -> dict[str, str]:
    keys = {"Service": _ADDRESSES, "ServiceAccount": (_IDENTITY,)}.get(body["kind"], ())
    found = {key: annotations(body).get(key) for key in keys}
    if body["kind"] == "Service":
        found["loadBalancerIP"] = dig(body, "spec", "loadBalancerIP")
    return {key: value for key, value in found.items() if value}
