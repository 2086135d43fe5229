"""What the control plane holds for one federated object."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from moorage.base.problems import Json, fingerprint
from moorage.kube import marks
from moorage.kube.cleaning import content, has_node_ports, portable, without_node_ports
from moorage.kube.comparing import canonical
from moorage.kube.defaults import with_defaults
from moorage.kube.objects import Ref, dig, replicas, with_metadata, with_replicas
from moorage.kube.patching import operations
from moorage.model.policies.documents import with_safe_defaults
from moorage.model.policies.generated import override_policy, propagation_policy, suspended
from moorage.model.policies.overriding import matching, overridden
from moorage.model.stack import Declared, Stack

# The provider's own waits cannot succeed in a control plane, which has no pods.
_PROVIDER_SETTINGS = {
    **marks.NO_PROVIDER_WAITS,
    "pulumi.com/patchFieldManager": marks.FIELD_MANAGER,
    "pulumi.com/patchForce": "true",
}


@dataclass(frozen=True)
class Federated:
    template: Json = field(repr=False)
    policy: Json
    override: Json | None
    revision: str
    documents: list[Json]
    """The override policies of `moorage:policies` that select it."""
    members: Mapping[str, Json]

    def delivered(self, copies: Mapping[str, Json]) -> dict[str, Json]:
        """The copies once the documents have had their turn too."""
        if not self.documents:
            return dict(copies)
        policies = [*self.documents, *filter(None, [self.override])]
        result = {}
        for name, copy in copies.items():
            count = replicas(copy)
            divided = self.template if count is None else with_replicas(self.template, count)
            result[name] = content(overridden(divided, policies, self.members[name]))
        return result


def federate(stack: Stack, declared: Declared, autoscaled: bool = False) -> Federated:
    ref, base = declared.ref, _base(declared.template)
    policy = placing_policy(stack, declared)
    edits = {
        name: steps
        for name, body in declared.variants.items()
        if (steps := _edits(base, body, declared))
    }
    override, selecting = None, {}
    if edits:
        override, selecting[marks.OVERRIDES] = override_policy(ref, edits)
    if autoscaled or ref in stack.autoscaled:
        selecting[marks.RETAIN_REPLICAS] = "true"
    template = with_metadata(base, labels=selecting)
    # A hash of a weak password would give it away.
    hashed = {
        key: value for key, value in template.items() if (ref.kind, key) != ("Secret", "data")
    }
    revision = fingerprint([hashed, policy["spec"]], 12)
    template = for_provider(with_metadata(template, labels={marks.REVISION: revision}))
    documents = matching(stack.override_policies, template)
    return Federated(template, policy, override, revision, documents, stack.members)


def placing_policy(stack: Stack, declared: Declared) -> Json:
    if declared.policy is None:
        return propagation_policy(declared)
    skipped = tuple(name for name in stack.members if stack.clusters[name].skip)
    return suspended(with_safe_defaults(declared.policy.data, places_ours=True), skipped)


def policies_of(stack: Stack, federated: Mapping[Ref, Federated]) -> dict[Ref, Json]:
    """Every policy that the control plane is to hold."""
    bodies = [with_safe_defaults(each.data, places_ours=False) for each in stack.policies]
    bodies += [body for each in federated.values() for body in (each.override, each.policy) if body]
    return {Ref.of(body): for_provider(body) for body in bodies}


def for_provider(body: Json) -> Json:
    return with_metadata(body, annotations=_PROVIDER_SETTINGS)


def control_plane_namespace(name: str) -> Json:
    """Without the label, Karmada copies it to each member, and deletes it there on unjoining."""
    meta = {"name": name, "labels": {marks.SKIP_NAMESPACE_COPY: "true"}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": meta}


def _base(template: Json) -> Json:
    base = with_defaults(portable(template) if template["kind"] == "Service" else template)
    # Karmada takes a workload without replicas off its clusters, where preserved pods would stay.
    if replicas(base) == 0:
        return with_replicas(base, 1)
    return without_node_ports(base) if has_node_ports(base) else base


def _edits(base: Json, body: Json, declared: Declared) -> list[Json]:
    ports = has_node_ports(base) or has_node_ports(body)
    if body is declared.template and not ports and replicas(body) != 0:
        return []
    before, after = (
        canonical(base),
        canonical(portable(body) if body["kind"] == "Service" else body),
    )
    if not ports:
        return list(operations(before, after))
    # The control plane hands out node ports of its own, which must never reach a member.
    before["spec"].pop("ports", None)
    steps = list(operations(before, after))
    local = dig(base, "spec", "externalTrafficPolicy") == "Local"
    if (
        local
        and base["spec"]["type"] == "LoadBalancer"
        and "healthCheckNodePort" not in after["spec"]
    ):
        steps.append({"operator": "remove", "path": "/spec/healthCheckNodePort"})
    return steps
