"""A fingerprint of the verdict, so that `up` can refuse any other than the approved one."""

import os
from collections.abc import Iterator, Sequence

from moorage.base.problems import Problem, fingerprint
from moorage.base.secrecy import holds_secret
from moorage.kube.objects import replicas, with_replicas
from moorage.model.aks.declared_cluster import render
from moorage.plan.stages.memory import Change
from moorage.plan.workloads.causes import for_fingerprint
from moorage.plan.workloads.moves import growth
from moorage.plan.workloads.steps import Step
from moorage.prepare.fleet import FleetPlan

EXPECT = "MOORAGE_EXPECT"


def _fingerprint_of(
    steps: Sequence[object] = (),
    releases: Sequence[object] = (),
    aks: Sequence[object] = (),
    plane_notes: Sequence[object] = (),
) -> str:
    return fingerprint([steps, releases, aks, plane_notes], 12)


NO_CHANGE = _fingerprint_of()
"""The fingerprint of a verdict with nothing in it."""


def verdict_fingerprint(plan: FleetPlan) -> str:
    """It covers what changes and its effect. Lines, readiness and autoscaled counts stay out."""
    stack, plane = plan.inputs.stack, plan.control_plane
    # How far a staged run gets depends on the time, so all of the change counts.
    whole, changes = plan.workloads, plan.aks_changes
    if plan.staged and not plan.staged.paused:
        whole, staged = plan.staged.whole, plan.staged.in_azure
        changes = [*staged, *(each for each in changes if each not in staged)]
    steps = sorted((s for s in whole.steps if not s.quiet), key=lambda s: (s.ref, s.cluster))
    releases = [
        [each.key, each.action, each.event, each.after.digest, each.skipped_hooks]
        for each in whole.releases
        if each.action != "keep" or each.event
    ]
    # Its text counts nodes, so the spec stands for what an AKS change asks.
    aks = [
        [each.cluster, each.pool, each.kind, model and model.spec and render(model)]
        for each in changes
        for model in [stack.aks.get(each.cluster)]
    ]
    changes_to_copies = [_of_step(step) for step in steps]
    changes_to_copies += [["arms", cluster, str(ref)] for cluster, ref in sorted(whole.armed)]
    return _fingerprint_of(changes_to_copies, sorted(releases, key=str), aks, plane.notes)


def guard_expected(plan: FleetPlan) -> Iterator[Problem]:
    expected = os.environ.get(EXPECT, "").strip()
    if (
        expected
        and expected != (found := verdict_fingerprint(plan))
        and not _goes_on(plan, expected)
    ):
        message = f"This run's verdict has the fingerprint {found}, and {EXPECT} is {expected}."
        fix = "The files or a cluster changed since that review. Review again, and approve that."
        yield Problem("not-approved", EXPECT, None, message, fix)


def _goes_on(plan: FleetPlan, change: str) -> bool:
    """Whether the run does nothing but take further this change, which an earlier run began."""
    run = plan.staged
    if not run or run.paused or Change.from_state(plan.inputs.last_run.state).id != change:
        return False
    others = (
        step
        for step in run.whole.steps
        if not (step.quiet or step.unfinished or step.action == "hold")
        # A count is no part of the change, and so may come from a later commit.
        if (step.cluster, step.ref) not in run.pending
        or (step.live and growth(step) and str(step.ref) not in run.change.held)
    )
    return run.change.id == change and not (
        any(others)
        or any(key not in run.pending for key in run.whole.armed)
        or plan.control_plane.notes
        or any(each not in run.in_azure for each in plan.aks_changes)
        or any(each.action != "keep" for each in run.whole.releases)
    )


def _of_step(step: Step) -> list[object]:
    verdict, body = step.verdict, step.target or step.live
    scales = body is not None and replicas(body) is not None
    counted = scales and not (step.autoscaled or step.uncertain)
    changes = [each for each in step.changes if counted or each.path != ("spec", "replicas")]
    created = step.target if step.action == "create" and step.ref.kind != "Secret" else None
    if created and scales and not counted:
        created = with_replicas(created, 0)
    return [
        *(step.cluster, str(step.ref), step.action, verdict.effect),
        [verdict.before, verdict.after] if counted else None,
        for_fingerprint(changes, step.live),
        None if holds_secret(created) else created,
        sorted(map(str, verdict.also_restarts)),
        *([harm.kind, harm.code, *map(str, harm.objects)] for harm in verdict.harms),
    ]
