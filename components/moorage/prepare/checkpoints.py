"""Whether a run may keep its state in memory until it ends, which is much faster."""

import os

from moorage.plan.aks.resources import AksStep
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.steps import Plan, Step, Tracking, Write
from moorage.prepare.fleet import FleetPlan

SKIP_CHECKPOINTS = "PULUMI_SKIP_CHECKPOINTS"
_MANY_STEPS = 200


def needs_checkpoints(plan: FleetPlan) -> bool:
    """False only for a run that adopts and takes over. After a kill, the next finds all it did."""
    plane = plan.control_plane
    releases = [plane.install.release, *plane.install.agents.values()] if plane.install else []
    return bool(
        not only_takes_what_runs(plan.workloads)
        or plane.notes
        or any(each.changes for each in releases)
        or any(each.kind != "adopts" for each in plan.aks_changes)
        or any(step.deleted_on_removal for step in _aks_steps(plan))
        or (plan.staged and plan.staged.is_due)
    )


def only_takes_what_runs(plan: Plan) -> bool:
    """Whether a plan changes no content, and stores nothing that a way out would need."""
    return (
        all(map(_keeps_its_content, plan.steps))
        and all(map(_is_found_again, plan.resources))
        and all(map(_prepares_a_takeover, plan.writes))
        and all(each.action != "hand back" and not each.event for each in plan.releases)
        and not (plan.guarded or (plan.barrier and plan.barrier.deletions))
    )


def slow_run_note(plan: FleetPlan) -> str:
    """For a large run that saves its state after each step, and need not."""
    steps = sum(each.how != "keep" for each in plan.workloads.resources)
    if steps < _MANY_STEPS or os.environ.get(SKIP_CHECKPOINTS) or needs_checkpoints(plan):
        return ""
    return (
        f"Pulumi builds its whole state twice for each of these {steps} resources, which can take "
        "many minutes. This run changes no content, so `moorage up` would save it once."
    )


def imports_many(plan: Plan) -> bool:
    """The run after an import stores each of those resources again, as a step of its own."""
    return sum(each.how == "import" for each in plan.resources) >= _MANY_STEPS


def _keeps_its_content(step: Step) -> bool:
    if step.action in ("adopt", "take over"):
        return not (step.changes or step.admitted or step.unfinished)
    is_let_go = step.action == "observe" and step.recorded
    return step.quiet and not (step.awaited or is_let_go)


def _is_found_again(resource: Tracking) -> bool:
    is_new_in_plane = resource.cluster == CONTROL_PLANE and resource.absent
    return not resource.deletable and (resource.how != "write" or is_new_in_plane)


def _prepares_a_takeover(write: Write) -> bool:
    return write.cluster == CONTROL_PLANE and (write.live is None or write.verb == "adopt")


def _aks_steps(plan: FleetPlan) -> list[AksStep]:
    return [s for each in plan.aks.values() for s in (each.cluster, *each.pools.values()) if s]
