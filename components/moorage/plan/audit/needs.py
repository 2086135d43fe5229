"""What the audit has to read in a cluster, besides the objects that the stack declares."""

from collections.abc import Iterator

from moorage.kube.autoscalers import AUTOSCALERS
from moorage.kube.objects import BUILT_IN, defined_kind
from moorage.kube.routes import ROUTE_KINDS, is_route
from moorage.plan.audit.cluster import CONTROLLERS
from moorage.plan.workloads.definitions import served_kind
from moorage.plan.workloads.moves import growth
from moorage.plan.workloads.pod_effects import with_verdict
from moorage.plan.workloads.steps import WRITING, Plan, Step

Listing = tuple[str, str, str]
"""An API version, a kind and a namespace. The empty namespace stands for all."""

_STEER_TRAFFIC = (
    *((BUILT_IN[kind], kind) for kind in ("Service", "Pod", *CONTROLLERS)),
    *ROUTE_KINDS,
)
_CAN_BE_OWNED = (
    *((BUILT_IN[kind], kind) for kind in ("PersistentVolumeClaim", *CONTROLLERS)),
    *AUTOSCALERS,
)
_REACH_PODS = (*CONTROLLERS, "Pod", "Service", *(kind for _, kind in AUTOSCALERS))


def listings_for(plan: Plan, cluster: str) -> Iterator[Listing]:
    """List what to read in a cluster, so that nothing that the run touches there is missed."""
    armed = set(plan.armed)
    for step in plan.steps:
        if step.cluster != cluster:
            continue
        namespace = step.ref.namespace
        is_deleted = step.action in ("delete", "replace")
        if is_deleted or (cluster, step.ref) in armed:
            yield from ((*kind, namespace) for kind in _CAN_BE_OWNED)
        if is_deleted and step.live and defined_kind(step.live):
            yield from ((*kind, "") for kind in filter(None, [served_kind(step.live)]))
        if is_deleted or _changes_pods_or_traffic(step):
            yield from ((*kind, namespace) for kind in (*_STEER_TRAFFIC, *AUTOSCALERS))
        if is_evacuation_stop(step):
            # Traffic that enters in any namespace may depend on these pods.
            yield from ((*kind, "") for kind in _STEER_TRAFFIC)


def is_evacuation_stop(step: Step) -> bool:
    """Tell whether a step stops pods because their cluster is evacuated."""
    return bool(step.declared and step.cluster in step.declared.covers) and growth(step) < 0


def _changes_pods_or_traffic(step: Step) -> bool:
    if not (step.ref.kind in _REACH_PODS or is_route(step.ref)):
        return False
    if step.action == "drain":
        return True
    if step.action not in WRITING:
        return False
    if step.live is None:
        # A new object takes nothing away, unless it scales one that runs.
        return step.ref.kind in (kind for _, kind in AUTOSCALERS)
    if any(change.path[-1] != "image" for change in (*step.changes, *step.admitted)):
        return True
    # The most common change needs no reading, unless Services go down in a gap of its pods.
    return with_verdict(step, around=None).verdict.effect == "outage"
