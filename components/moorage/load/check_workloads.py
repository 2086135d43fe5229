"""What is wrong or doubtful in a stack's workloads, as far as the files alone can tell."""

from collections import defaultdict
from collections.abc import Iterator

from moorage.base.problems import Problem, warning
from moorage.kube.credentials import (
    passwords_in,
)
from moorage.kube.objects import (
    Ref,
    node_ports,
    pod_spec,
)
from moorage.load.check_failover import judge_failover
from moorage.load.check_federation import judge_federation
from moorage.load.check_order import judge_order
from moorage.load.check_selectors import idle_selectors
from moorage.load.check_stages import judge_stages
from moorage.model.counts import with_counts
from moorage.model.policies.generated import propagation_policy
from moorage.model.policies.selection import winning_policy
from moorage.model.rendering import autoscaler_conflict, rule_for
from moorage.model.scheduling import POOL_LABELS
from moorage.model.stack import Declared, Stack

_HOSTNAME = "kubernetes.io/hostname"


def judge_files(stack: Stack) -> tuple[list[Problem], list[Problem]]:
    """Errors, and warnings."""
    counted = with_counts(stack)
    errors = [*_port_collisions(stack), *judge_federation(counted), *judge_order(stack)]
    warnings = [*idle_selectors(stack), *judge_failover(stack)]
    for each in judge_stages(counted):
        (errors if each.blocks else warnings).append(each)
    for declared in stack.objects.values():
        if pod_spec(declared.template) is not None:
            errors += _rules(stack, declared)
        if declared.ref.typed != "Secret":
            bodies = (declared.template, *declared.variants.values())
            warnings += filter(None, [passwords_in(declared.ref, bodies, declared.place)])
        if declared.mode != "observed":
            errors += _autoscaling(stack, declared)
        if declared.mode == "federated":
            errors += _other_policy(stack, declared)
            warnings += _leftovers(declared)
    return errors, list(dict.fromkeys(warnings))


def _autoscaling(stack: Stack, declared: Declared) -> Iterator[Problem]:
    if declared.ref in stack.autoscaled and (conflict := autoscaler_conflict(declared)):
        yield conflict


def _other_policy(stack: Stack, declared: Declared) -> Iterator[Problem]:
    ref = declared.ref
    if stack.policies and not declared.policy:
        ours = propagation_policy(declared)
        chosen = winning_policy([ours, *(each.data for each in stack.policies)], declared.template)
        if chosen and chosen is not ours:
            message = f"{Ref.of(chosen)} would place {ref} before its placement does."
            fix = "Remove `placement`, or take the object out of that policy."
            yield Problem(
                "other-policy", str(ref), declared.workload.entry.at("placement"), message, fix
            )


def _leftovers(declared: Declared) -> Iterator[Problem]:
    if declared.policy and declared.schedule.open_reason and declared.on_leave == "drain":
        message = (
            f"Under {Ref.of(declared.policy.data)}, {declared.schedule.open_reason}, and a cluster "
            "that Karmada leaves keeps running its pods."
        )
        fix = "Set preserveResourcesOnDeletion: false. Letting go still deletes nothing."
        yield warning(
            "leaves-pods-behind",
            str(Ref.of(declared.policy.data)),
            declared.policy.at("spec"),
            message,
            fix,
        )


def _rules(stack: Stack, declared: Declared) -> Iterator[Problem]:
    key, config, pinned = declared.workload.key, declared.workload.config, defaultdict(list)
    for cluster in declared.variants:
        keys, entry = declared.workload.override_keys(cluster), declared.workload.entry
        if (rule := rule_for(config, keys)) is None:
            continue
        blocks = (entry.child("overrides", name, "scheduling") for name in reversed(keys))
        block = next((each for each in blocks if each.data), entry.child("scheduling"))
        if rule.every_node and declared.ref.kind != "DaemonSet":
            message = f"everyNode is for DaemonSets, and {declared.ref} is none."
            yield Problem("idle-setting", key, block.at("everyNode"), message, "Use `tolerations`.")
        if rule.control_plane_nodes == "only" and cluster in stack.aks:
            message = f"{cluster} is an AKS cluster, and has no control-plane nodes to run on."
            pools = stack.aks[cluster].pools
            system = next((n for n, p in pools.items() if p.get("mode") == "System"), "NAME")
            yield Problem(
                "no-node",
                key,
                block.at("controlPlaneNodes"),
                message,
                f"Use its system pool: `pool: {system}`.",
            )
        named = {(rule.node_selector or {}).get(label) for label in POOL_LABELS}
        if rule.pool and named - {None, rule.pool}:
            yield Problem(
                "conflicting-settings",
                key,
                block.at("pool"),
                "pool and nodeSelector name different pools.",
                "Keep one.",
            )
        if node := rule.node_name or (rule.node_selector or {}).get(_HOSTNAME):
            pinned[node].append(cluster)
            if len(pinned[node]) == 2:
                message = f"The node {node} cannot be in both {' and '.join(pinned[node])}."
                yield Problem(
                    "conflicting-settings",
                    key,
                    block.at("nodeName"),
                    message,
                    "Name each cluster's under `overrides`.",
                )


def _port_collisions(stack: Stack) -> Iterator[Problem]:
    taken: dict[tuple[str, int], Declared] = {}
    for declared in stack.objects.values():
        for cluster, body in declared.variants.items() if declared.ref.kind == "Service" else ():
            for port in node_ports(body):
                if (first := taken.setdefault((cluster, port), declared)) is not declared:
                    message = (
                        f"{declared.ref} and {first.ref} both take node port {port} in {cluster}."
                    )
                    yield Problem(
                        "node-port-taken",
                        str(declared.ref),
                        declared.place,
                        message,
                        "Give one of them another.",
                    )
