"""A fingerprint of the verdict, so that `up` can refuse any other than the approved one."""

import os
from collections.abc import Iterator

from moorage.base.problems import Problem, fingerprint
from moorage.base.secrecy import holds_secret
from moorage.kube.objects import replicas, with_replicas
from moorage.model.aks.declared_cluster import render
from moorage.plan.workloads.causes import for_fingerprint
from moorage.plan.workloads.steps import Step
from moorage.prepare.fleet import FleetPlan

EXPECT = "MOORAGE_EXPECT"


def verdict_fingerprint(plan: FleetPlan) -> str:
    """It covers what changes and its effect. Lines, readiness and autoscaled counts stay out."""
    stack, plane = plan.inputs.stack, plan.control_plane
    steps = sorted(
        (s for s in plan.workloads.steps if not s.quiet), key=lambda s: (s.ref, s.cluster)
    )
    releases = [
        [each.key, each.action, each.event, each.after.digest, each.skipped_hooks]
        for each in plan.workloads.releases
        if each.action != "keep" or each.event
    ]
    # Its text counts nodes, so the spec stands for what an AKS change asks.
    aks = [
        [each.cluster, each.pool, each.kind, model and model.spec and render(model)]
        for each in plan.aks_changes
        for model in [stack.aks.get(each.cluster)]
    ]
    return fingerprint([[*map(_of_step, steps)], sorted(releases, key=str), aks, plane.notes], 12)


def guard_expected(plan: FleetPlan) -> Iterator[Problem]:
    expected = os.environ.get(EXPECT, "").strip()
    if expected and expected != (found := verdict_fingerprint(plan)):
        message = f"This run's verdict has the fingerprint {found}, and {EXPECT} is {expected}."
        fix = "The files or a cluster changed since that review. Review again, and approve that."
        yield Problem("not-approved", EXPECT, None, message, fix)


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
    ]
