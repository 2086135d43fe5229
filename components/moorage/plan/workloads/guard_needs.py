"""Whether a cluster has what an object needs, and whether a move leaves data behind."""

from collections import defaultdict

from moorage.base.problems import Json, Problem
from moorage.kube.objects import Ref, dig, maps_at, node_ports, pod_path
from moorage.kube.references import is_default_class, keeps_data, needs
from moorage.plan.workloads.guard_foreign_policies import defines
from moorage.plan.workloads.inputs import Context, place_of
from moorage.plan.workloads.moves import growth
from moorage.plan.workloads.steps import Phase, Step, Write

_WRITES = ("create", "update", "replace")


def judge_needs(cx: Context) -> None:
    arriving = {(s.cluster, s.ref) for s in cx.plan.steps if s.action in _WRITES}
    going = {(s.cluster, s.ref) for s in cx.plan.steps if s.action == "delete"}
    namespaces = set()
    for step in cx.plan.steps:
        if step.action in _WRITES and step.target:
            _judge_references(cx, step, step.target, arriving)
            _judge_node_ports(cx, step, step.target)
        if step.action == "create" and step.ref.namespace:
            namespaces.add((step.cluster, step.ref.namespace))
        if going and step.target and step.declared and step.action != "release":
            _judge_losses(cx, step, step.target, going)
    for cluster, name in sorted(namespaces):
        bare: Json = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        body = cx.stack.namespaces.get(name, bare)
        known = "Namespace" not in cx.facts.clusters[cluster].forbidden
        if known and cx.facts.live(cluster, Ref.of(body)) is None:
            cx.plan.writes.append(Write(cluster, Ref.of(body), "create", Phase.POLICIES, body))
    _judge_disks(cx)


def _judge_references(
    cx: Context, step: Step, target: Json, arriving: set[tuple[str, Ref]]
) -> None:
    assert step.declared
    facts, place = cx.facts.clusters[step.cluster], step.declared.place
    if not facts.serves(step.ref) and not defines(
        cx, step.ref, "managed", "federated", cluster=step.cluster
    ):
        message = f"{step.cluster} does not serve {step.ref.kind} in {step.ref.api_version}."
        cx.refuse(place, message, "Install its CRD there, or place the CRD there too.")
    # What it lacked before this run is not this run's doing, unless it has been idle.
    known = {n.ref for n in needs(step.live)} if step.live and not _wakes(step) else set()
    for need in needs(target):
        if need.optional or need.ref in known or (step.cluster, need.ref) in arriving:
            continue
        if need.ref.kind in facts.forbidden:
            cx.plan.unchecked.append(
                f"{need.ref.kind} objects in {step.cluster}: listing is forbidden"
            )
        elif need.ref not in facts.objects:
            message = f"{step.cluster} lacks {need.ref}, which {step.ref} needs."
            secret = need.ref.kind == "Secret"
            fix = "Create it there, or " + (
                "name it under `secrets`." if secret else "place it there too."
            )
            cx.refuse(place, message, fix)
    claims = (
        [target]
        if step.ref.kind == "PersistentVolumeClaim"
        else maps_at(target, "spec", "volumeClaimTemplates")
    )
    unnamed = any(
        dig(c, "spec", "storageClassName") is None and not dig(c, "spec", "volumeName")
        for c in claims
    )
    asks_for_default = step.live is None and unnamed and "StorageClass" not in facts.forbidden
    if asks_for_default and not any(map(is_default_class, facts.of_kind("StorageClass"))):
        message = f"{step.cluster} has no default StorageClass, which {step.ref} needs."
        cx.refuse(place, message, "Name a storageClassName.")


def _wakes(step: Step) -> bool:
    return dig(step.live, "spec", "replicas") == 0 and growth(step) > 0


def _judge_losses(cx: Context, step: Step, target: Json, going: set[tuple[str, Ref]]) -> None:
    assert step.declared
    for need in needs(target) if step.action != "drain" else ():
        if not need.optional and (step.cluster, need.ref) in going:
            message = f"This run deletes {need.ref} from {step.cluster}, where {step.ref} needs it."
            cx.refuse(step.declared.place, message, "Take the reference out in an earlier run.")


def _judge_node_ports(cx: Context, step: Step, target: Json) -> None:
    assert step.declared
    if not (new := node_ports(target) - node_ports(step.live)):
        return
    for other in cx.facts.clusters[step.cluster].of_kind("Service"):
        if (taken := new & node_ports(other)) and Ref.of(other) != step.ref:
            message = (
                f"{Ref.of(other)} has node port {min(taken)} in {step.cluster}, which {step.ref} "
                "asks for."
            )
            cause = next((each for each in step.changes if "nodePort" in each.path), None)
            fix = "Give it another under `overrides`, or none."
            cx.refuse(place_of(step.declared, step.cluster, cause), message, fix)


def _judge_disks(cx: Context) -> None:
    by_object: dict[Ref, list[Step]] = defaultdict(list)
    for step in cx.plan.steps:
        if step.declared and pod_path(step.declared.template) is not None:
            by_object[step.ref].append(step)
    for steps in by_object.values():
        grows = any(growth(step) > 0 or step.action == "create" for step in steps)
        for step in steps:
            applied = cx.recorded[step.ref].get(step.cluster)
            leaves = step.action in ("drain", "delete") and not (applied and applied.left)
            own_disks = bool(dig(step.live, "spec", "volumeClaimTemplates"))
            moves = leaves or (
                grows and growth(step) < 0 and own_disks and step.phase != Phase.LEAVING
            )
            if moves and step.live and step.declared and keeps_data(step.live):
                message = (
                    f"{step.ref} would move out of {step.cluster}, and its disks' data would not "
                    "follow."
                )
                problem = Problem(
                    step.declared.workload.entry.at("placement"), message, "Copy the data first."
                )
                change = [
                    step.cluster,
                    str(step.ref),
                    "data",
                    dig(step.live, "spec", "replicas"),
                    growth(step),
                ]
                cx.allows(step.declared, "outage", change, problem)
