"""Carry an autoscaled workload's pods over when it leaves a cluster.

An autoscaler grows only once the load has arrived. So a new copy starts with the pods that stop
elsewhere, and not with the count in the files.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from moorage.base.problems import Problem, counted, warning
from moorage.kube.autoscalers import AUTOSCALER_KINDS, bounds_of
from moorage.kube.objects import Ref, replicas, with_replicas
from moorage.kube.writers import scale_target
from moorage.plan.workloads.drift import is_drained
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.moves import growth
from moorage.plan.workloads.steps import Step
from moorage.plan.workloads.wanted import Wanted


def with_pods_carried_over(inputs: Inputs, wanted: Wanted, leaving: Sequence[Step]) -> Wanted:
    """Give the copies that start in this run the pods of those that leave."""
    stopping = _stopping_pods(wanted, leaving)
    if not stopping:
        return wanted
    ref = wanted.declared.ref
    starting = [name for name in wanted.copies if _starts(inputs, wanted, name)]
    copies = dict(wanted.copies)
    for name in starting:
        share = math.ceil(stopping / len(starting))
        allowed = min([share, *_maximums(inputs, name, ref)])
        copies[name] = with_replicas(copies[name], max(allowed, replicas(copies[name]) or 0))
    return replace(wanted, copies=copies)


def guard_carried_pods(
    wanted: Wanted, copies: Sequence[Step], leaving: Sequence[Step]
) -> Iterator[Problem]:
    """Warn where fewer pods start than stop. An autoscaler that runs would undo a scaling."""
    missing = _stopping_pods(wanted, leaving) - sum(max(growth(step), 0) for step in copies)
    if missing > 0:
        declared = wanted.declared
        message = (
            f"{declared.ref} is autoscaled, and has {counted(missing, 'pod')} fewer after this "
            "move until the load makes it grow."
        )
        fix = "Raise its autoscaler's bounds in the other clusters first."
        yield warning("capacity-lost", str(declared.ref), declared.placed_at, message, fix)


def _stopping_pods(wanted: Wanted, leaving: Sequence[Step]) -> int:
    if not wanted.autoscaled or wanted.uncertain:
        return 0
    return -sum(map(growth, leaving))


def _starts(inputs: Inputs, wanted: Wanted, cluster: str) -> bool:
    declared = wanted.declared
    live = inputs.facts.live(cluster, declared.ref)
    is_free = cluster not in declared.held and cluster not in inputs.stack.evacuated
    return is_free and (live is None or is_drained(live))


def _maximums(inputs: Inputs, cluster: str, ref: Ref) -> list[int]:
    """Give the upper bounds of the object's autoscalers in a cluster, as this run leaves them."""
    live = inputs.facts.clusters[cluster].of_kind(*AUTOSCALER_KINDS)
    autoscalers = {Ref.of(body): body for body in live}
    for declared in inputs.stack.objects.values():
        if declared.ref.kind in AUTOSCALER_KINDS and cluster in declared.variants:
            autoscalers[declared.ref] = declared.variants[cluster]
    return [bounds_of(body).most for body in autoscalers.values() if scale_target(body) == ref]
