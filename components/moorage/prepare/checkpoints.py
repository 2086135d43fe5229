"""Whether a run may keep its state in memory until it ends, which is much faster."""

from moorage.plan.aks.resources import AksStep
from moorage.prepare.fleet import FleetPlan


def needs_checkpoints(plan: FleetPlan) -> bool:
    """False only for a run that writes to nothing but the state, so that a kill loses nothing."""
    workloads, plane = plan.workloads, plan.control_plane
    releases = [plane.install.release, *plane.install.agents.values()] if plane.install else []
    return bool(
        workloads.writes
        or plane.notes
        or any(each.changes for each in releases)
        or any(each.how == "write" or each.deletable for each in workloads.resources)
        or any(s.awaited or not (s.quiet or s.action == "adopt") for s in workloads.steps)
        or any(each.action != "keep" for each in workloads.releases)
        or any(each.kind != "adopts" for each in plan.aks_changes)
        or any(step.deleted_on_removal for step in _aks_steps(plan))
        or (plan.staged and plan.staged.is_due)
    )


def _aks_steps(plan: FleetPlan) -> list[AksStep]:
    return [s for each in plan.aks.values() for s in (each.cluster, *each.pools.values()) if s]
