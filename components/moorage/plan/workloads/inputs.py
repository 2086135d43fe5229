"""The three inputs of a plan: the files, what is live, and what the last run stored."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from moorage.kube.objects import Ref
from moorage.kube.writers import scale_target
from moorage.model.stack import Stack
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.facts import Facts
from moorage.plan.workloads.last_run import LastRun
from moorage.plan.workloads.record import RecordedCopy


@dataclass(frozen=True)
class Inputs:
    stack: Stack
    facts: Facts
    last_run: LastRun

    @cached_property
    def autoscaled(self) -> frozenset[Ref]:
        """The objects that have an autoscaler, in the files or in one of their clusters."""
        live = (
            target
            for name, cluster in self.facts.clusters.items()
            for body in cluster.of_kind("HorizontalPodAutoscaler", "ScaledObject")
            if (target := scale_target(body)) in self.stack.objects
            and name in self.stack.objects[target].variants
        )
        return self.stack.autoscaled | frozenset(filter(None, live))

    def recorded(self, ref: Ref) -> Mapping[str, RecordedCopy]:
        """The last run's copy of an object in each member."""
        return self._recorded.get(ref, {})

    @cached_property
    def _recorded(self) -> dict[Ref, dict[str, RecordedCopy]]:
        found: dict[Ref, dict[str, RecordedCopy]] = defaultdict(dict)
        for (cluster, ref), copy in self.last_run.record.copies.items():
            if cluster != CONTROL_PLANE:
                found[ref][cluster] = copy
        return found
