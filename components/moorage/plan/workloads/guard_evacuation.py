"""What an evacuation leaves behind, and whether the other clusters can take the rest.

None of this is refused. In an emergency, half a cover is better than none.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from moorage.base.findings import Finding, NotChecked
from moorage.base.problems import Problem, counted, warning
from moorage.kube import node_filters as filters
from moorage.kube.custom_health import custom_replicas, runs_custom_pods
from moorage.kube.objects import dig, labels, pod_path, pod_spec, pod_template, replicas
from moorage.kube.pod_placement import NodeRoom
from moorage.kube.writers import scale_target
from moorage.model.evacuation import why_it_stays
from moorage.model.rendering import variant
from moorage.model.stack import Declared
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.moves import growth
from moorage.plan.workloads.steps import WRITING, CopyStep, Step
from moorage.plan.workloads.surroundings import Surroundings


def guard_evacuation(
    inputs: Inputs, steps: Sequence[Step], around: Mapping[str, Surroundings]
) -> Iterator[Finding]:
    copies = [step for step in steps if isinstance(step, CopyStep)]
    growing = defaultdict(list)
    for step in copies:
        if step.cluster in inputs.stack.evacuated:
            yield from _what_is_lost(inputs, step)
        # A copy that was scaled down by hand grows without a write, since Karmada puts it back.
        elif step.declared.covers and growth(step) > 0 and step.action in WRITING:
            growing[step.cluster].append(step)
    for name, own in growing.items():
        yield from _room(inputs, own, around[name])


def _what_is_lost(inputs: Inputs, step: CopyStep) -> Iterator[Problem]:
    declared, name = step.declared, step.cluster
    runs_pods = runs_custom_pods(step.target) and custom_replicas(step.target) != 0
    if pod_path(step.target) is None and not runs_pods:
        return
    if name not in declared.covers and replicas(step.target) != 0:
        reason = why_it_stays(declared, name) or "no other cluster is free to take it"
        message = f"{step.ref} stays behind in {name}: {reason}."
        yield warning("stays-behind", str(step.ref), declared.placed_at, message)
    elif name in declared.covers and step.autoscaled:
        yield _autoscalers(inputs, step)
    elif name in declared.covers and not (declared.workload.config.is_weighted or declared.standby):
        lost = counted(_usual_count(declared, name), "pod")
        message = f"{step.ref} loses its {lost} in {name}, and full copies elsewhere do not grow."
        fix = "Use `weights`, or name a `standby` cluster."
        yield warning("capacity-lost", str(step.ref), declared.placed_at, message, fix)


def _usual_count(declared: Declared, cluster: str) -> int:
    workload, manifest = (
        declared.workload,
        declared.differences.applied(declared.source.data, cluster),
    )
    keys = workload.override_keys(cluster)
    return replicas(variant(manifest, workload.config, keys, declared.is_main)) or 0


def _autoscalers(inputs: Inputs, step: CopyStep) -> Problem:
    """An autoscaler owns the count, so only the traffic can move these pods."""
    declared, room = step.declared, 0
    for name in declared.variants.keys() - inputs.stack.evacuated - {*declared.held}:
        live = inputs.facts.live(name, step.ref)
        for scaler in inputs.facts.clusters[name].of_kind("HorizontalPodAutoscaler"):
            if live and scale_target(scaler) == step.ref:
                room += dig(scaler, "spec", "maxReplicas") - (replicas(live) or 0)
    message = (
        f"{step.ref} is autoscaled, so its pods leave {step.cluster} only with the traffic. "
        f"Its autoscalers elsewhere can add {counted(max(room, 0), 'pod')}."
    )
    if room < (replicas(declared.template) or 1):
        return warning("no-room", str(step.ref), declared.place, message, "Raise maxReplicas.")
    return warning("stays-behind", str(step.ref), declared.placed_at, message)


def _room(inputs: Inputs, steps: Sequence[CopyStep], around: Surroundings) -> Iterator[Finding]:
    """Put the new pods on today's nodes, one by one, as the scheduler might."""
    cluster = steps[0].cluster
    if not around.known or "Pod" in around.facts.forbidden:
        yield NotChecked(f"the room in {cluster}: listing is forbidden")
        return
    room = NodeRoom(around.running, around.pods, around.facts.of_kind("Namespace"))
    for step in steps:
        spec = pod_spec(step.target) or {}
        meta = {"namespace": step.ref.namespace, "labels": labels(pod_template(step.target))}
        placed = room.place({"metadata": meta, "spec": spec}, growth(step))
        if placed < growth(step):
            why = "" if filters.usable(spec, around.running) else " No node matches its rules."
            scales = around.makes_nodes or any(
                pool.get("enableAutoScaling") for pool in around.pools.values()
            )
            message = (
                f"{cluster} has room for {placed} of {growth(step)} new pods of {step.ref}.{why}"
            )
            fix = "Its autoscaler may add nodes." if scales else "Add nodes."
            yield warning(
                "no-room", str(step.ref), inputs.stack.at("clusters", cluster), message, fix
            )
