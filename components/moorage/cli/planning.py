"""Make the plan of `pulumi up` outside the engine, for `review` and `status`."""

from dataclasses import dataclass, field

from moorage.base.problems import Problem
from moorage.base.stack_state import StackState
from moorage.cli.options import Target, progress
from moorage.live import pulumi_cli
from moorage.model.stack import Stack
from moorage.plan.aks.node_effects import AksChange
from moorage.plan.workloads.last_run import LastRun
from moorage.prepare.fleet import AzureFacts, Survey, own_kubeconfigs, survey, through_azure


@dataclass
class Planned:
    stack: Stack
    applied: StackState = field(repr=False)
    survey: Survey
    effects: list[AksChange]
    problems: list[Problem]
    warnings: list[Problem]
    drift: list[Problem]


def plan_stack(target: Target, rehearsed: bool) -> Planned:
    stack, root = pulumi_cli.load_decrypted(target.project, target.stack), target.project.root
    warnings = list(stack.warnings)
    try:
        applied = pulumi_cli.export_state(root, target.stack)
    except pulumi_cli.NoSuchStack:
        applied = StackState()
        warnings.append(
            Problem(None, f"The backend has no stack {target.stack}, so this is its first run.")
        )
    progress(f"Reading {', '.join(stack.clusters) or 'nothing'}")
    state = LastRun(applied)
    azure, problems, drift = AzureFacts(), [], []
    if stack.aks or any(name.startswith("aks/") for name in applied.entries):
        from moorage.prepare.aks_offline import plan_clusters

        needed = through_azure(stack, state)
        report = plan_clusters(
            list(stack.aks.values()), applied, None, needed, own_kubeconfigs(stack)
        )
        azure = AzureFacts(report.kubeconfigs, report.pools, report.effects)
        problems, drift, warnings = report.problems, report.drift, warnings + report.warnings
    found = survey(stack, state, azure, rehearsed)
    warnings += [*found.control_plane.warnings, *found.plan.warnings]
    plan = found.plan
    return Planned(
        stack, applied, found, azure.effects, problems + plan.problems, warnings, drift + plan.drift
    )
