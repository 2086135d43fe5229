"""`evacuate` and `standby`, as counts of replicas.

An evacuated cluster stays in the placement, and a standby one is always in it, at 0. So an
evacuation and its end only scale: nothing is let go, and nothing is deleted.
"""

from collections.abc import Collection
from dataclasses import replace

from moorage.base.problems import Json
from moorage.kube.objects import dig, pod_path, replicas, with_replicas
from moorage.kube.references import keeps_data
from moorage.model.division import Shares, divide
from moorage.model.stack import Declared, Schedule


def can_stand_by(body: Json) -> bool:
    """Whether a standby cluster gets this object: it neither runs there nor makes a disk."""
    runs = pod_path(body) is not None and replicas(body) is None
    return not (runs or keeps_data(body) or body["kind"] == "PersistentVolumeClaim")


def why_it_stays(declared: Declared, cluster: str) -> str | None:
    """Why an evacuation leaves an object's pods in this cluster, even if others could take them."""
    body, placement = declared.variants[cluster], declared.workload.config.placement
    is_single = declared.ref.kind == "StatefulSet" or dig(body, "spec", "strategy", "type") == (
        "Recreate"
    )
    if declared.mode == "observed":
        return "it is only observed"
    if placement is None:
        return "a policy document places it"
    if cluster in placement.hold:
        return "it is held there"
    if keeps_data(body):
        return "its disks would not follow"
    if replicas(body) is None:
        return f"a {declared.ref.kind} does not scale"
    return "it must run only once" if is_single and replicas(body) == 1 else None


def with_counts(declared: Declared, evacuated: Collection[str]) -> Declared:
    """Give each cluster its own count, if one stands by or is evacuated."""
    standby = [name for name in declared.standby if name in declared.variants]
    if replicas(declared.template) is None or not (standby or evacuated):
        return declared
    usual = _usual_counts(declared) | dict.fromkeys(standby, 0)
    lost = [n for n in usual if n in evacuated and usual[n] and not why_it_stays(declared, n)]
    free = [n for n in declared.variants if n not in evacuated and n not in declared.held]
    lost = lost if free else []
    if not (standby or lost):
        return declared
    counts = usual | (_covering(declared, usual, lost, free) if lost else {})
    # A cluster that does not answer keeps its count, so that its return stops no pod.
    counts |= {name: 0 for name in lost if name not in declared.held}
    variants = {n: with_replicas(e, counts[n]) for n, e in declared.variants.items() if n in counts}
    held = tuple(name for name in declared.held if name in variants)
    schedule = Schedule(tuple(variants))
    return replace(declared, variants=variants, schedule=schedule, held=held, covers=tuple(lost))


def _usual_counts(declared: Declared) -> Shares:
    if weights := declared.schedule.weights:
        total = replicas(declared.template)
        return divide(total, weights)[0] if total else dict.fromkeys(weights, 0)
    return {name: replicas(body) or 0 for name, body in declared.variants.items()}


def _covering(declared: Declared, usual: Shares, lost: list[str], free: list[str]) -> Shares:
    """The counts of the clusters that take over. Of full copies, only standby ones grow."""
    if not (weights := declared.schedule.weights):
        return {name: replicas(declared.variants[name]) or 0 for name in free}
    # A standby cluster steps in with the weight of the one that it stands in for.
    heaviest = max(weights[name] for name in lost)
    added = divide(sum(usual[name] for name in lost), {n: weights.get(n, heaviest) for n in free})
    return {name: usual.get(name, 0) + count for name, count in added[0].items()}
