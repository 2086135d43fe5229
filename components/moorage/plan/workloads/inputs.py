"""The three inputs of a plan, and the ways in which its parts report."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from moorage.base.problems import Place, Problem, fingerprint
from moorage.kube.comparing import Difference
from moorage.kube.objects import Ref, dig
from moorage.kube.references import scale_target
from moorage.model.stack import Declared, Stack
from moorage.plan.workloads.facts import Facts
from moorage.plan.workloads.last_run import LastRun
from moorage.plan.workloads.record import RecordedCopy
from moorage.plan.workloads.steps import Plan

_SHOWN = 8


@dataclass
class Context:
    stack: Stack
    facts: Facts
    state: LastRun
    plan: Plan = field(default_factory=Plan)
    used_words: set[tuple[str, str]] = field(default_factory=set)

    @cached_property
    def autoscaled(self) -> frozenset[Ref]:
        live = (
            scale_target(body)
            for name, cluster in self.facts.clusters.items()
            for body in cluster.of_kind("HorizontalPodAutoscaler")
            if (target := scale_target(body)) in self.stack.objects
            and name in self.stack.objects[target].variants
        )
        return self.stack.autoscaled | frozenset(filter(None, live))

    @cached_property
    def recorded(self) -> dict[Ref, dict[str, RecordedCopy]]:
        """For each object, its last applied copy in each member."""
        found: dict[Ref, dict[str, RecordedCopy]] = defaultdict(dict)
        for (cluster, ref), copy in self.state.record.copies.items():
            if cluster:
                found[ref][cluster] = copy
        return found

    def refuse(self, place: Place | None, message: str, fix: str) -> None:
        self.plan.problems.append(Problem(place, message, fix))

    def warn(self, place: Place | None, message: str, fix: str = "") -> None:
        self.plan.warnings.append(Problem(place, message, fix))

    def drifted(self, place: Place | None, message: str, fix: str = "") -> None:
        self.warn(place, message, fix)
        self.plan.drift.append(self.plan.warnings[-1])

    def allows(
        self,
        declared: Declared,
        risk: str,
        change: object,
        problem: Problem,
        is_drift: bool = False,
    ) -> bool:
        """Refuses, unless the workload's `allow` holds the word for this very change."""
        workload, word = declared.workload, f"{risk}:{fingerprint(change)}"
        if word in workload.config.allow:
            self.used_words.add((workload.key, word))
            return True
        fix = f"{problem.fix} To accept this, add `allow: [{word}]` to {workload.key}."
        self.refuse(problem.place, problem.message, fix.strip())
        if is_drift:
            self.plan.drift.append(self.plan.problems[-1])
        return False


def listed(differences: Sequence[Difference], wanted: str = "in the files") -> str:
    more = [f"and {len(differences) - _SHOWN} more"] if len(differences) > _SHOWN else []
    return "; ".join([*(each.describe(wanted) for each in differences[:_SHOWN]), *more])


def essence(differences: Sequence[Difference]) -> list[object]:
    """What a word of `allow` is made from. It is printed, so no secret value goes in."""
    return [
        each.field if each.secret else (each.field, each.wanted, each.found) for each in differences
    ]


def place_of(declared: Declared, cluster: str, difference: Difference | None) -> Place:
    """The line that sets a field for a cluster."""
    entry = declared.workload.entry
    if difference is None:
        return declared.place
    path = difference.path
    own, common = dig(declared.variants.get(cluster), *path), dig(declared.template, *path)
    if path == ("spec", "replicas") and declared.schedule.weights is not None:
        return (
            declared.policy.at("spec", "placement")
            if declared.policy
            else entry.at("placement", "weights", cluster)
        )
    if cluster in declared.variants and own != common:
        override = declared.workload.config.overrides[cluster]
        by_rule = override.scheduling and is_about_nodes(difference)
        by_count = path == ("spec", "replicas") and override.replicas is not None
        return entry.at(
            "overrides", cluster, "scheduling" if by_rule else "replicas" if by_count else "patch"
        )
    if common != dig(declared.source.data, *path):
        return entry.at("scheduling")
    return declared.source.at(*path)


def is_about_nodes(difference: Difference) -> bool:
    keys = ("nodeSelector", "tolerations", "affinity", "nodeName")
    pairs = zip(difference.path, difference.path[1:], strict=False)
    return any(parent == "spec" and key in keys for parent, key in pairs)
