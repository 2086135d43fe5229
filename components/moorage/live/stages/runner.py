"""Carry out the waves of a staged run, and keep its progress."""

import time
from collections.abc import Callable, Mapping
from functools import reduce

from moorage.base.problems import MoorageError, Problem
from moorage.kube.cleaning import content
from moorage.kube.comparing import differences
from moorage.kube.patching import merge
from moorage.live.client import Client
from moorage.live.stages.gates import Gates
from moorage.live.workloads import write
from moorage.live.workloads.execute import Execution
from moorage.live.workloads.rollout import Rollout
from moorage.model.stack import Stack
from moorage.plan.stages.steps import StagedRun, Undo, Wave
from moorage.plan.workloads.steps import Phase, Plan, Write


class StageRunner:
    def __init__(
        self,
        stack: Stack,
        run: StagedRun,
        clients: Mapping[str, Client],
        report: Callable[[str], None],
    ) -> None:
        self.stack, self.run, self.clients, self.report = stack, run, clients, report
        self.gates, self.progress = Gates(stack, run, clients, report), run.progress
        self.tried: list[str] = []
        """The clusters that this run has changed, or looked at in a gate."""

    def open(self, wave: Wave) -> None:
        """Pass the gates before a wave."""
        for gate in wave.gates:
            self.tried += gate.clusters
            self.gates.pass_through(gate)
        if stage := wave.clusters and self.stack.stages.of(wave.clusters[0]):
            self.tried += wave.clusters
            self.progress.enter(stage.name, wave.clusters, time.time())

    def deliver(self, plan: Plan) -> None:
        rollout = Rollout(plan, self.clients, self.stack.wait_seconds, self.report)
        execution = Execution(self.stack, plan, rollout, plane_is_new=False)
        for phase in Phase:
            execution.start(phase)
            execution.settle(phase)

    def finish(self) -> None:
        if not self.run.paused:
            self.progress.done = self.run.wait is None

    def fail(self, error: MoorageError) -> MoorageError:
        """Revert if the change is to blame, and return the error with what was done about it."""
        cause, undo = error.problems[0], self.run.undo
        try:
            is_stuck = cause.code == "timed-out" and bool(undo and self._is_stuck(cause))
            if cause.code == "gate-failed" or is_stuck:
                self.progress.failure = cause.message
            if not (undo and self.progress.failure):
                return error
            self._revert(undo)
        except MoorageError as second:
            return type(error)(*error.problems, *second.problems)
        keys = ", ".join(sorted({step.workload for step in undo.plan.steps}))
        message, fix = f"{keys}: reverted in every cluster.", "Revert the commit, or mend it."
        reverted = Problem("rollout-failed", keys, self.stack.at("stages"), message, fix)
        return type(error)(*error.problems, reverted)

    def _is_stuck(self, timeout: Problem) -> bool:
        """The wait may have been for a workload that is not staged."""
        return timeout.subject.startswith("the stage ") or bool(self.gates.unready(self.tried))

    def _revert(self, undo: Undo) -> None:
        writes = []
        for (cluster, ref), patches in undo.patches.items():
            if live := self.clients[cluster].read(ref):
                body = reduce(merge, patches, content(live))
                if differences(body, live):
                    writes.append(Write(cluster, ref, "update", Phase.of(body), body, live, True))
        write.perform(sorted(writes, key=lambda e: e.phase), self.clients, self.stack.wait_seconds)
        self.deliver(undo.plan)
