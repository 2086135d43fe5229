"""Carry out a run's operations inside a Pulumi program, each after the one before."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pulumi

from moorage.base.problems import MoorageError
from moorage.live.executor import Executor
from moorage.live.stages.runner import StageRunner
from moorage.live.workloads.receipt import RunWatch
from moorage.live.workloads.rollout import Rollout
from moorage.plan import resource_names
from moorage.plan.run import operations as op
from moorage.plan.run.order import run_of
from moorage.plan.stages.steps import StagedRun
from moorage.prepare.fleet import FleetPlan
from moorage.reports.stages import waiting_as_json, waiting_in_words
from moorage.resources.actions import Dependency, after, on_failure, reporter
from moorage.resources.dynamic import Parking
from moorage.resources.errors import as_run_errors
from moorage.resources.tracked_objects import TrackedObjects
from moorage.resources.whole_run import is_applying

RegisterAks = Callable[[Sequence[str], pulumi.Output[Any]], list[Dependency]]
"""Registers those of these clusters whose AKS changes are staged, to follow an output."""

_REMEMBERED = {"chart", "version", "digest", "values", "crds", "secrets"}


class Workloads:
    """Maps each operation to resources, or to an action that runs between them."""

    def __init__(
        self,
        parent: pulumi.Resource,
        fleet: FleetPlan,
        providers: Mapping[str, pulumi.ProviderResource],
        register_aks: RegisterAks,
    ) -> None:
        stack = fleet.inputs.stack
        staged = fleet.staged
        self._parent = parent
        self._fleet = fleet
        self._register_aks = register_aks
        self._run = run_of(fleet.workloads, staged)
        self._objects = TrackedObjects(parent, fleet, providers)
        self._stages = StageRunner(stack, staged, fleet.clients, reporter()) if staged else None
        self._executor = Executor(
            inputs=fleet.inputs,
            clients=fleet.clients,
            report=reporter(),
            control_plane_is_new=fleet.control_plane.kubeconfig is None,
            stages=self._stages,
        )
        rollout = Rollout(fleet.workloads.placements, fleet.clients, stack.wait_seconds, reporter())
        drained = {change.cluster for change in staged.in_azure} if staged else ()
        self._watch = RunWatch(fleet.workloads, rollout, reporter(parent), drained)
        self._pending: list[Dependency] = []
        """What the next operation has to wait for."""
        self._is_applying = False
        """Actions do nothing until the engine has stored the run's intent."""

    def register(
        self, prerequisites: Sequence[Dependency], members: Sequence[pulumi.Resource]
    ) -> pulumi.Output[Any]:
        """Register the whole run, and return what resolves when its last wait is over."""
        self._pending = list(prerequisites)
        self._objects.outlast_templates += members
        for operation in self._run.operations:
            self._map(operation)
        return self._all_done()

    def _map(self, operation: op.Operation) -> None:
        match operation:
            case op.StoreIntent():
                self._store_intent(operation)
            case op.TakeCensus():
                self._then(self._watch.start)
            case op.ChangeAks(clusters):
                ready = self._all_done()
                self._pending += self._register_aks(clusters, ready)
            case op.Register(resources):
                ready = self._all_done()
                for tracking in resources:
                    resource = self._objects.register(tracking, ready)
                    if tracking.how == "write":
                        self._pending.append(resource)
            case op.RegisterBarrier(barrier):
                self._objects.register_barrier(barrier, self._all_done())
            case op.CheckReceipt():
                self._pending = [on_failure(self._all_done(), self._watch.report)]
                self._then(self._watch.finish)
            case op.StoreFinish():
                self._store_finish(operation)
            case op.DeleteUnregistered():
                pass
            case _:
                self._then(partial(self._executor.carry_out, operation))

    def _then(self, action: Callable[[], object]) -> None:
        """Run an action once all that came before it is complete."""
        recover = self._recover if self._stages else None
        done = after(self._pending, lambda: action() if self._is_applying else None, recover)
        self._pending = [done]

    def _all_done(self) -> pulumi.Output[Any]:
        """Return one output that resolves when all that came before is complete."""
        done = after(self._pending, lambda: None)
        self._pending = [done]
        return done

    def _store_intent(self, intent: op.StoreIntent) -> None:
        stashes: list[tuple[pulumi.Stash, Any]] = []
        if intent.change:
            # It holds earlier contents, and a digest of secrets.
            text = intent.change.as_text()
            stashes.append((self._stash(resource_names.ROLLOUT, pulumi.Output.secret(text)), text))
        if intent.record:
            record = intent.record.as_input()
            sealed = record | {"copies": pulumi.Output.secret(record["copies"])}
            # The change learns of an accepted fix from the last record, so it is stored first.
            earlier = [stash for stash, _ in stashes]
            stash = self._stash(resource_names.RECORD, sealed, depends_on=earlier)
            stashes.append((stash, record))
        stack_name = self._fleet.workloads.record.stack
        kubeconfigs = self._fleet.kubeconfigs
        parkings = [
            Parking(release, stack_name, kubeconfigs[release.key.cluster], self._child())
            for release in intent.parked
        ]
        # What a template depends on is deleted after it: Helm returns once Karmada has let go.
        self._objects.outlast_templates += parkings

        async def check_it_is_stored() -> None:
            if not pulumi.runtime.is_dry_run():
                with as_run_errors():
                    self._is_applying = await is_applying(stashes, parkings, self._parent)

        self._pending.append(pulumi.Output.from_input(check_it_is_stored()))

    def _store_finish(self, finish: op.StoreFinish) -> None:
        over = self._all_done()
        if staged := self._fleet.staged:
            pulumi.export("rollout", over.apply(lambda _: self._finish_rollout(staged)))
        if finish.run_number:
            self._stash(resource_names.FINISHED, finish.run_number, depends_on=over)
        if finish.parked:
            renderings = {
                resource_names.of_release(release.key): release.after.model_dump(
                    include=_REMEMBERED
                )
                for release in finish.parked
            }
            self._stash(resource_names.RENDERINGS, renderings, depends_on=over)

    def _finish_rollout(self, staged: StagedRun) -> Any:
        """Store the progress after the last wait, and return what the rollout waits for."""
        assert self._stages
        self._stages.finish()
        if staged.wait and not pulumi.runtime.is_dry_run():
            pulumi.log.info(waiting_in_words(staged), self._parent)
        self._stash(resource_names.ROLLOUT_PROGRESS, staged.progress.as_text())
        return waiting_as_json(staged)

    async def _recover(self, error: MoorageError) -> MoorageError:
        """Revert and store the progress, before the error ends the program."""
        assert self._stages
        revert = partial(self._executor.carry_out_all, self._run.undo)
        error = await asyncio.to_thread(self._stages.fail, error, revert)
        progress = self._stages.progress.as_text()
        await self._stash(resource_names.ROLLOUT_PROGRESS, progress).id.future()
        return error

    def _stash(self, name: str, value: Any, **options: Any) -> pulumi.Stash:
        return pulumi.Stash(name, input=value, opts=self._child(**options))

    def _child(self, **options: Any) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self._parent, **options)
