"""The three inputs of a plan: the files, what is live, and what the last run stored."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from moorage.kube.objects import Ref, replicas
from moorage.kube.writers import scale_target
from moorage.model.counts import Counts, Running, decide_counts
from moorage.model.stack import Declared, Stack
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.facts import Facts, binding_of, shares_in
from moorage.plan.workloads.harms import EvacuationChoice
from moorage.plan.workloads.last_run import LastRun
from moorage.plan.workloads.record import Key, RecordedCopy
from moorage.plan.workloads.running import running_state


@dataclass(frozen=True)
class Inputs:
    stack: Stack
    facts: Facts
    last_run: LastRun
    evacuation: EvacuationChoice | None = None
    """None until the audit has seen what stopping the evacuated clusters' pods would do."""

    @property
    def stack_name(self) -> str:
        return self.last_run.stack_name

    @cached_property
    def counts(self) -> dict[Ref, Counts]:
        """The replicas that each object is to have in each cluster."""
        return {
            ref: decide_counts(declared, self.stack.clusters, self._running(declared))
            for ref, declared in self.stack.objects.items()
        }

    @cached_property
    def objects(self) -> dict[Ref, Declared]:
        """The stack's objects, with the counts of an evacuation or a standby filled in."""
        return {ref: counts.declared for ref, counts in self.counts.items()}

    def _running(self, declared: Declared) -> Running:
        if replicas(declared.template) is None:
            return Running()
        copies = self.last_run.record.copies
        keys = ((name, declared.ref) for name in declared.variants)
        recorded = {key[0]: copies[key] for key in keys if key in copies}
        kept = self.evacuation.kept_copies if self.evacuation else frozenset()
        keeps_running = [name for name in declared.variants if (name, declared.ref) in kept]
        placed = [name for name in declared.variants if self.is_placed(name, declared.ref)]
        return running_state(declared, self.facts, recorded, keeps_running, placed)

    def is_placed(self, cluster: str, ref: Ref) -> bool:
        """Tell whether Pulumi or Karmada has a copy. The record lists every answer to a tie."""
        binding = self.facts.live(CONTROL_PLANE, binding_of(ref))
        return cluster in shares_in(binding) or self.last_run.entry(cluster, ref) is not None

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
            for ref, declared in self.objects.items()
            for name in declared.variants
            if name not in declared.held and (before := copies.get((name, ref)))
        ) or any(map(self._starts_in_a_new_cluster, self.objects.values()))

    def _starts_in_a_new_cluster(self, declared: Declared) -> bool:
        """Tell whether an evacuation takes an object that runs to a cluster that never had it."""
        recorded = self.recorded(declared.ref)
        is_uncovered = any(copy.covers != list(declared.covers) for copy in recorded.values())
        free = (name for name in declared.variants if name not in declared.held)
        return bool(declared.covers) and is_uncovered and any(name not in recorded for name in free)

    def recorded(self, ref: Ref) -> Mapping[str, RecordedCopy]:
        """The record of an object in each member, with the body that really got there."""
        return self._recorded.get(ref, {})

    @cached_property
    def _recorded(self) -> dict[Ref, dict[str, RecordedCopy]]:
        found: dict[Ref, dict[str, RecordedCopy]] = defaultdict(dict)
        for (cluster, ref), copy in self.last_run.record.copies.items():
            if cluster == CONTROL_PLANE:
                continue
            known = copy
            if copy.intent and self.last_run.saw_written(cluster, ref):
                # Its old content can only be back because somebody put it there.
                known = replace(copy, intent=replace(copy.intent, earlier=[]))
            found[ref][cluster] = known.as_found(self.facts.live(cluster, ref))
        return found
