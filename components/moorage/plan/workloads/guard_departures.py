"""Leaving a cluster, or the files, deletes nothing that was not asked for."""

from collections.abc import Iterable, Iterator

from moorage.base.problems import Problem
from moorage.kube.objects import dig, pod_path, replicas
from moorage.model.stack import Declared
from moorage.plan.workloads.departures import (
    karmada_deletes,
    pulumi_deletes,
    stays_untouched,
    unjoins,
)
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.steps import CopyStep, Step


def guard_departure(inputs: Inputs, declared: Declared, step: Step) -> Iterator[Problem]:
    """Refuse a departure that starts in this run, and that cannot be made safely."""
    if step.recorded is None or step.recorded.departure:
        return
    place, config = declared.placed_at, inputs.stack.clusters.get(step.cluster)
    if config and config.skip:
        message = f"{step.ref} would leave {step.cluster}, which is skipped."
        fix = "Keep it in the placement, or remove the cluster from the stack."
        yield step.refusal("skipped-cluster", place, message, fix)
    elif step.cluster in declared.held:
        message = f"The share of {step.ref} in {step.cluster} falls to 0, and that cluster is held."
        yield step.refusal("held-cluster", place, message, "Lift the hold, or give it a share.")
    leaves, by_karmada = unjoins(inputs, declared, step.cluster), karmada_deletes(inputs, step.ref)
    if leaves and by_karmada:
        message = f"Karmada would delete {step.ref} from {step.cluster} before that unjoins."
        fix = "Take it out of the policy first, or switch preserving on."
        yield step.refusal("unasked-deletion", place, message, fix)
    if leaves or by_karmada or step.live is None or stays_untouched(declared):
        return
    when = "whenScaled" if declared.on_leave == "drain" else "whenDeleted"
    if dig(step.live, "spec", "persistentVolumeClaimRetentionPolicy", when) == "Delete":
        message = f"{step.label} would lose its volumes: its retention policy says Delete."
        fix = "Set that to Retain first, or use `onLeave: keep`."
        yield step.refusal("volumes-deleted", place, message, fix)
    runs_pods = pod_path(step.live) is not None
    if declared.on_leave == "drain" and runs_pods and replicas(step.live) is None:
        message = f"{step.label} cannot be drained: a {step.ref.kind} does not scale."
        yield step.refusal("cannot-drain", place, message, "Set `onLeave` to keep or delete.")


def guard_deletable(inputs: Inputs, declared: Declared, step: Step) -> Iterator[Problem]:
    """Refuse to drop a resource while `deletionPolicy: delete` is in force for it."""
    last_run, key, stays = inputs.last_run, (step.cluster, step.ref), isinstance(step, CopyStep)
    if key not in last_run.deletable or (
        not stays and pulumi_deletes(inputs, declared, step.cluster)
    ):
        return
    same_resource = stays and declared.mode == "managed" and last_run.inputs(*key) is not None
    drops_template = last_run.has_template(step.ref) and declared.mode != "federated"
    if drops_template or (last_run.entry(*key) and not same_resource):
        message = f"`deletionPolicy: delete` is in force, so this would delete {step.label}."
        fix = "Apply `deletionPolicy: retain` in a run of its own first."
        yield step.refusal("unasked-deletion", declared.workload.entry.at(), message, fix)


def guard_removals(inputs: Inputs, steps: Iterable[Step]) -> Iterator[Problem]:
    """Refuse to delete from a skipped cluster."""
    for step in steps:
        config = inputs.stack.clusters.get(step.cluster)
        if step.action == "delete" and config and config.skip:
            message = f"{step.ref} would be deleted from {step.cluster}, which is skipped."
            place = inputs.stack.at("clusters", step.cluster, "skip")
            yield step.refusal("skipped-cluster", place, message, "Put the workload back.")
