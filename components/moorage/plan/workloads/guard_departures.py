"""Leaving a cluster, or the files, deletes nothing that was not asked for."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from moorage.base.problems import Problem
from moorage.kube.objects import pod_path, replicas
from moorage.kube.storage import is_data
from moorage.model.stack import Declared, Stack
from moorage.plan.workloads.departures import (
    is_spared,
    karmada_deletes,
    pulumi_deletes,
    stays_untouched,
    unjoins,
)
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.last_run import LastRun
from moorage.plan.workloads.steps import Step
from moorage.plan.workloads.wanted import Wanted


def guard_departure(inputs: Inputs, declared: Declared, step: Step) -> Iterator[Problem]:
    """Refuse a departure that cannot be made safely."""
    place, config = declared.placed_at, inputs.stack.clusters.get(step.cluster)
    if config and config.skip:
        message = f"{step.ref} would leave {step.cluster}, which is skipped."
        fix = "Keep it in the placement, or remove the cluster from the stack."
        yield step.refusal("skipped-cluster", place, message, fix)
    elif step.cluster in declared.held:
        message = f"The share of {step.ref} in {step.cluster} falls to 0, and that cluster is held."
        yield step.refusal("held-cluster", place, message, "Lift the hold, or give it a share.")
    leaves, by_karmada = (
        unjoins(inputs, declared, step.cluster),
        karmada_deletes(inputs, step.ref, step.cluster),
    )
    if leaves and by_karmada:
        message = f"Karmada would delete {step.ref} from {step.cluster} before that unjoins."
        fix = "Take it out of the policy first, or switch preserving on."
        yield step.refusal("unasked-deletion", place, message, fix)
    elif by_karmada and step.live and step.action != "delete":
        message = f"Karmada would delete {step.label}, since its policy does not preserve so far."
        fix = "Apply `preserveResourcesOnDeletion: true` in a run of its own first."
        yield step.refusal("unasked-deletion", place, message, fix)
    if leaves or step.live is None or step.recorded is None or stays_untouched(declared):
        return
    runs_pods = pod_path(step.live) is not None
    if declared.on_leave == "drain" and runs_pods and replicas(step.live) is None:
        message = f"{step.label} cannot be drained: a {step.ref.kind} does not scale."
        yield step.refusal("cannot-drain", place, message, "Set `onLeave` to keep or delete.")


def guard_deletable(inputs: Inputs, wanted: Iterable[Wanted]) -> Iterator[Problem]:
    """Refuse to drop a resource while `deletionPolicy: delete` is in force for it.

    It goes by the state and not by the steps, since a copy can be dropped without one.
    """
    last_run, by_ref = inputs.last_run, {each.declared.ref: each for each in wanted}
    for cluster, ref in sorted(key for key in last_run.deletable if key[1] in by_ref):
        declared, stays = by_ref[ref].declared, cluster in by_ref[ref].copies
        foreseen = (check(inputs, declared, cluster) for check in (pulumi_deletes, is_spared))
        if not stays and declared.mode != "observed" and any(foreseen):
            continue
        same = stays and declared.mode == "managed" and last_run.inputs(cluster, ref) is not None
        # After a removal that failed halfway, the barrier alone is left to delete it.
        by_barrier = any((cluster, ref) in each.deletions for each in last_run.barriers)
        drops_template = by_barrier and declared.mode != "federated"
        if drops_template or (last_run.entry(cluster, ref) and not same):
            message = (
                f"`deletionPolicy: delete` is in force, so this would delete {ref} in {cluster}."
            )
            fix = "Apply `deletionPolicy: retain` in a run of its own first."
            yield Problem("unasked-deletion", str(ref), declared.workload.entry.at(), message, fix)


def guard_emptied(stack: Stack, last_run: LastRun) -> Iterator[Problem]:
    """Refuse an empty or missing file that would let go of something. `{}` says "none"."""
    no_clusters = not stack.clusters and last_run.state.entries
    if no_clusters or last_run.record.copies or last_run.deletable:
        yield from (replace(e, blocks=True) for e in stack.warnings if e.code == "empty-stack")


def guard_removals(inputs: Inputs, steps: Iterable[Step]) -> Iterator[Problem]:
    """Refuse to delete from a skipped cluster, or what the files last said to retain."""
    for step in steps:
        if step.action == "delete" and step.recorded and not step.recorded.deletable:
            message = f"This would delete {step.label}: the run that was to retain it failed."
            fix = "Put the workload back, and finish that run first."
            yield step.refusal("unasked-deletion", inputs.stack.at("workloads"), message, fix)
        config = inputs.stack.clusters.get(step.cluster)
        has_consent = step.recorded and step.recorded.deletes_data
        if step.action == "delete" and not config and is_data(step.ref) and not has_consent:
            message = f"This would delete {step.label}, which leaves the stack with it."
            fix = "Remove the workload in one run, and the cluster in a later one."
            yield step.refusal("unasked-deletion", inputs.stack.at("clusters"), message, fix)
        if step.action == "delete" and config and config.skip:
            message = f"{step.ref} would be deleted from {step.cluster}, which is skipped."
            place = inputs.stack.at("clusters", step.cluster, "skip")
            yield step.refusal("skipped-cluster", place, message, "Put the workload back.")
