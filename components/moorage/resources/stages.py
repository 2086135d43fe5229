"""The resources of a staged run: what it sets out to do, its gates, and how far it got."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import pulumi

from moorage.base.problems import MoorageError
from moorage.live.stages.runner import StageRunner
from moorage.plan import resource_names
from moorage.plan.stages.steps import StagedRun
from moorage.prepare.fleet import FleetPlan
from moorage.reports.stages import waiting_as_json, waiting_in_words
from moorage.resources.actions import Dependency, reporter

RegisterAks = Callable[[Sequence[str], pulumi.Output[Any]], list[Dependency]]
"""Registers those of these clusters whose AKS changes are staged, to follow an output."""


class StageResources:
    def __init__(self, parent: pulumi.Resource, fleet: FleetPlan, run: StagedRun) -> None:
        self.parent, self.run = parent, run
        self.runner = StageRunner(fleet.inputs.stack, run, fleet.clients, reporter())

    def register_change(self) -> pulumi.Resource:
        """It holds earlier contents, and a digest of secrets."""
        text = pulumi.Output.secret(self.run.change.as_text())
        return pulumi.Stash(resource_names.ROLLOUT, input=text, opts=self._child())

    def register_progress(self, over: pulumi.Output[Any]) -> None:
        """Store the progress after the last wait, and export what the rollout waits for."""

        def store(_: object) -> Any:
            self.runner.finish()
            if self.run.wait and not pulumi.runtime.is_dry_run():
                pulumi.log.info(waiting_in_words(self.run), self.parent)
            self._progress()
            return waiting_as_json(self.run)

        pulumi.export("rollout", over.apply(store))

    async def recover(self, error: MoorageError) -> MoorageError:
        """Revert and store the progress, before the error ends the program."""
        error = await asyncio.to_thread(self.runner.fail, error)
        await self._progress().id.future()
        return error

    def _progress(self) -> pulumi.CustomResource:
        text = self.run.progress.as_text()
        return pulumi.Stash(resource_names.ROLLOUT_PROGRESS, input=text, opts=self._child())

    def _child(self) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self.parent)
