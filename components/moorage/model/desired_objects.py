"""What each target is to hold, from the files alone."""

from moorage.base.problems import Json
from moorage.kube.objects import Ref
from moorage.model.division import Shares
from moorage.model.policies.templates import control_plane_namespace, federate, policies_of
from moorage.model.rendering import answers, copies
from moorage.model.stack import Declared, Stack


def copies_by_files(stack: Stack, declared: Declared, shares: Shares | None) -> dict[str, Json]:
    bodies = copies(declared, shares)
    if declared.mode == "federated" and stack.override_policies:
        return federate(stack, declared).delivered(bodies)
    return bodies


def cluster_objects(stack: Stack, cluster: str) -> list[Json]:
    """Of a tie's two answers, the first."""
    found = (
        copies_by_files(stack, declared, next(iter(answers(declared)), None)).get(cluster)
        for declared in stack.objects.values()
        if cluster in declared.variants
    )
    return [_without_values(body) for body in found if body]


def control_plane_objects(stack: Stack) -> list[Json]:
    """In the order in which they are written."""
    federated = {
        ref: federate(stack, each)
        for ref, each in stack.objects.items()
        if each.mode == "federated"
    }
    policies = sorted(
        policies_of(stack, federated).values(), key=lambda p: "Override" not in p["kind"]
    )
    bodies = [*policies, *(_without_values(each.template) for each in federated.values())]
    namespaces = {Ref.of(body).namespace for body in bodies} - {"", "default"}
    return [*map(control_plane_namespace, sorted(namespaces)), *bodies]


def _without_values(body: Json) -> Json:
    if body["kind"] != "Secret" or "data" not in body:
        return body
    return {**body, "data": dict.fromkeys(body["data"], "[secret]")}
