"""Carry out the parts of a plan that lie between Pulumi's resources: checks, writes and waits."""

from moorage.base.findings import Findings
from moorage.base.problems import refuse_if_any
from moorage.kube import marks
from moorage.kube.objects import labels
from moorage.live.workloads import holds, parking, write
from moorage.live.workloads.dry_run import check_control_plane
from moorage.live.workloads.rollout import Rollout
from moorage.model.stack import Stack
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.steps import WRITING, Phase, Plan, ReleaseStep, Step


class Execution:
    """Each phase compares once more, writes, and waits."""

    def __init__(self, stack: Stack, plan: Plan, rollout: Rollout, plane_is_new: bool) -> None:
        self.stack, self.plan, self.plane_is_new = stack, plan, plane_is_new
        self.rollout, self.clients = rollout, rollout.clients

    def start(self, phase: Phase) -> None:
        """Do what comes before the phase's resources."""
        plan, steps = self.plan, self._steps(phase)
        if phase == Phase.POLICIES and plan.barrier and self.plane_is_new:
            found = Findings.of(check_control_plane(self.stack, plan, self.clients[CONTROL_PLANE]))
            refuse_if_any(found.refusals)
        for release in self._to_park() if phase == Phase.POLICIES else ():
            parking.recheck(release, self.clients[release.key.cluster])
        if phase == Phase.SHRINKING:
            leaving = {step.ref for step in plan.steps if step.phase == Phase.LEAVING}
            self.rollout.wait_for_schedule(leaving & plan.placements.keys())
        if phase == Phase.LEAVING:
            self.rollout.wait_for_release(steps)
        due = (s for s in steps if s.action in (*WRITING, "take over") and not _is_karmadas(s))
        write.recheck(due, self.clients)
        write.perform(
            [w for w in plan.writes if w.phase == phase], self.clients, self.rollout.seconds
        )

    def settle(self, phase: Phase) -> None:
        """Wait until what the phase wrote has arrived."""
        steps = self._steps(phase)
        write.restore_labels(steps, self.clients)
        if phase == Phase.POLICIES and (held := self.plan.holds_before_writing):
            rollout = self.rollout
            holds.suspend(self.clients[CONTROL_PLANE], held, rollout.seconds, rollout.report)
        if phase == Phase.PODS:
            self.rollout.wait_for_revision([s for s in self._steps(Phase.SHRINKING) if s.revision])
        self.rollout.wait_for(steps, "the workloads")
        if phase == Phase.LEAVING:
            write.remove_stack_marks(self.plan.steps, self.plan.record.stack, self.clients)
            for release in self._to_park():
                parking.park(release, self.clients[release.key.cluster], self.plan.record.stack)

    def _to_park(self) -> list[ReleaseStep]:
        return [each for each in self.plan.releases if each.action == "park"]

    def _steps(self, phase: Phase) -> list[Step]:
        return [step for step in self.plan.steps if step.phase == phase and step.awaited]


def _is_karmadas(step: Step) -> bool:
    """Whether Karmada writes this copy already, and so undoes any edit by itself."""
    written = step.live is None or marks.KARMADA_MANAGED in labels(step.live)
    return step.mode == "federated" and (written or step.phase == Phase.SHRINKING)
