"""Whether a cluster has what an object needs."""

from collections.abc import Iterator, Sequence

from moorage.base.findings import Finding, NotChecked
from moorage.base.problems import Json, Problem
from moorage.kube.objects import Ref, dig, node_ports
from moorage.kube.references import (
    SECRET_PROVIDER,
    claims_made,
    is_default_class,
    needs,
    secrets_made,
)
from moorage.model.stack import Stack
from moorage.plan.workloads.causes import place_of
from moorage.plan.workloads.facts import ClusterFacts
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.moves import growth
from moorage.plan.workloads.record import Key
from moorage.plan.workloads.steps import WRITING, CopyStep, Phase, Step, Write


def guard_needs(inputs: Inputs, steps: Sequence[Step]) -> Iterator[Finding]:
    arriving = {(s.cluster, s.ref) for s in steps if s.action in WRITING}
    going = {(s.cluster, s.ref) for s in steps if s.action == "delete"}
    arriving |= _synced_secrets(inputs, steps)
    for step in steps:
        if isinstance(step, CopyStep):
            yield from _deleted_needs(step, going) if going else ()
        if isinstance(step, CopyStep) and step.action in WRITING:
            facts = inputs.facts.clusters[step.cluster]
            yield from _kind(inputs.stack, facts, step)
            yield from _references(facts, step, arriving)
            yield from _default_storage_class(facts, step)
            yield from _node_ports(facts, step)


def missing_namespaces(inputs: Inputs, steps: Sequence[Step]) -> Iterator[Write]:
    """Create each namespace that a new object needs and its cluster lacks."""
    needed = {
        (s.cluster, s.ref.namespace) for s in steps if s.action == "create" and s.ref.namespace
    }
    for cluster, name in sorted(needed):
        bare: Json = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        body = inputs.stack.namespaces.get(name, bare)
        known = "Namespace" not in inputs.facts.clusters[cluster].forbidden
        if known and inputs.facts.live(cluster, Ref.of(body)) is None:
            yield Write(cluster, Ref.of(body), "create", Phase.POLICIES, body)


def _kind(stack: Stack, facts: ClusterFacts, step: CopyStep) -> Iterator[Problem]:
    ref = step.ref
    if not (facts.serves(ref) or stack.defines(ref, "managed", "federated", cluster=step.cluster)):
        message = f"{step.cluster} does not serve {ref.kind} in {ref.api_version}."
        fix = "Install its CRD there, or place the CRD there too."
        yield step.refusal("kind-not-served", step.declared.place, message, fix)


def _synced_secrets(inputs: Inputs, steps: Sequence[Step]) -> set[Key]:
    """List the Secrets that SecretProviderClasses make, as those are after this run."""
    kind = SECRET_PROVIDER[1]
    providers: dict[Key, Json | None] = {
        (cluster, Ref.of(body)): body
        for cluster, facts in inputs.facts.clusters.items()
        for body in facts.of_kind(kind)
    }
    for step in steps:
        if step.ref.kind == kind and step.action in (*WRITING, "delete"):
            providers[step.cluster, step.ref] = step.target if step.action in WRITING else None
    return {(key[0], ref) for key, body in providers.items() if body for ref in secrets_made(body)}


def _references(facts: ClusterFacts, step: CopyStep, arriving: set[Key]) -> Iterator[Finding]:
    # What it lacked before this run is not this run's doing, unless it has been idle
    # or another cluster's pods are to be replaced by its new ones.
    is_needed = dig(step.live, "spec", "replicas") == 0 or step.declared.covers
    wakes = is_needed and growth(step) > 0
    known = {need.ref for need in needs(step.live)} if step.live and not wakes else set()
    needed = needs(step.target)
    provider = SECRET_PROVIDER[1]
    may_be_synced = provider in facts.forbidden and any(n.ref.kind == provider for n in needed)
    for need in needed:
        if need.optional or need.ref in known or (step.cluster, need.ref) in arriving:
            continue
        kind = provider if may_be_synced and need.ref.kind == "Secret" else need.ref.kind
        if kind in facts.forbidden:
            yield NotChecked(f"{kind} objects in {step.cluster}: listing is forbidden")
        elif need.ref not in facts.objects:
            message = f"{step.cluster} lacks {need.ref}, which {step.ref} needs."
            other = "name it under `secrets`" if need.ref.kind == "Secret" else "place it there too"
            fix = f"Create it there, or {other}."
            problem = step.refusal("missing-dependency", step.declared.place, message, fix)
            # A controller that moorage does not know may make it once the object is there.
            change = [step.cluster, str(step.ref), "needs", str(need.ref)]
            yield step.declared.workload.allow.judge("outage", change, problem)


def _default_storage_class(facts: ClusterFacts, step: CopyStep) -> Iterator[Problem]:
    unnamed = any(
        dig(c, "spec", "storageClassName") is None and not dig(c, "spec", "volumeName")
        for c in claims_made(step.target)
    )
    asks_for_default = step.live is None and unnamed and "StorageClass" not in facts.forbidden
    if asks_for_default and not any(map(is_default_class, facts.of_kind("StorageClass"))):
        message = f"{step.cluster} has no default StorageClass, which {step.ref} needs."
        fix = "Name a storageClassName."
        yield step.refusal("missing-dependency", step.declared.place, message, fix)


def _deleted_needs(step: CopyStep, going: set[Key]) -> Iterator[Problem]:
    for need in needs(step.target):
        if not need.optional and (step.cluster, need.ref) in going:
            message = f"This run deletes {need.ref} from {step.cluster}, where {step.ref} needs it."
            fix = "Take the reference out in an earlier run."
            yield step.refusal("dependency-deleted", step.declared.place, message, fix)


def _node_ports(facts: ClusterFacts, step: CopyStep) -> Iterator[Problem]:
    new = node_ports(step.target) - node_ports(step.live)
    for other in facts.of_kind("Service") if new else ():
        if (taken := new & node_ports(other)) and Ref.of(other) != step.ref:
            message = (
                f"{Ref.of(other)} has node port {min(taken)} in {step.cluster}, which {step.ref} "
                "asks for."
            )
            cause = next((each for each in step.changes if "nodePort" in each.path), None)
            place = place_of(step.declared, step.cluster, cause)
            fix = "Give it another under `overrides`, or none."
            yield step.refusal("node-port-taken", place, message, fix)
