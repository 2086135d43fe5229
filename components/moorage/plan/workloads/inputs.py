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
from moorage.plan.workloads.record import Key, RecordedCopy


@dataclass(frozen=True)
class Inputs:
    stack: Stack
    facts: Facts
    last_run: LastRun

    @property
    def stack_name(self) -> str:
        return self.last_run.stack_name

    @cached_property
    def autoscaled(self) -> frozenset[Ref]:
        """The objects that have an autoscaler, in the files or in one of their clusters."""
        return self.stack.autoscaled | {ref for _, ref in self.autoscaled_copies}

    @cached_property
    def autoscaled_copies(self) -> frozenset[Key]:
        """The copies that have one in their own cluster."""
        declared = (
            (name, target)
            for each in self.stack.objects.values()
            if (target := scale_target(each.template))
            for name in each.variants
        )
        live = (
            (name, target)
            for name, cluster in self.facts.clusters.items()
            for body in cluster.of_kind("HorizontalPodAutoscaler", "ScaledObject")
            if (target := scale_target(body))
            and target in self.stack.objects
            and name in self.stack.objects[target].variants
        )
        return frozenset((*declared, *live))

    @cached_property
    def evacuating(self) -> bool:
        """Whether this run starts or ends an evacuation, or takes up one that was cut short."""
        copies = self.last_run.record.copies
        return any(
            before.covers != list(declared.covers) or (before.intent and before.intent.evacuates)
            for ref, declared in self.stack.objects.items()
            for name in declared.variants
            if name not in declared.held and (before := copies.get((name, ref)))
        ) or any(
            declared.covers and name not in declared.held and (name, ref) not in copies
            for ref, declared in self.stack.objects.items()
            for name in declared.variants
        )

    def recorded(self, ref: Ref) -> Mapping[str, RecordedCopy]:
        """The record of an object in each member, with the body that really got there."""
        return self._recorded.get(ref, {})

    @cached_property
    def _recorded(self) -> dict[Ref, dict[str, RecordedCopy]]:
        found: dict[Ref, dict[str, RecordedCopy]] = defaultdict(dict)
        for (cluster, ref), copy in self.last_run.record.copies.items():
            if cluster != CONTROL_PLANE:
                found[ref][cluster] = copy.as_found(self.facts.live(cluster, ref))
        return found
