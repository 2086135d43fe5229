"""Make the plan of `pulumi up` outside the engine, for `review` and `status`."""

from dataclasses import dataclass, field

from moorage.aks.effects import Effect
from moorage.applied import LastApplied
from moorage.cli.options import Target, progress
from moorage.live import backend
from moorage.live.survey import AzureFacts, Survey, own_kubeconfigs, survey, through_azure
from moorage.model.stack import Stack
from moorage.plan.state import State
from moorage.problems import Problem


@dataclass
class Planned:
    stack: Stack
    applied: LastApplied = field(repr=False)
    survey: Survey
    effects: list[Effect]
    problems: list[Problem]
    warnings: list[Problem]
    drift: list[Problem]


def plan_stack(target: Target, rehearsed: bool) -> Planned:
    stack, root = backend.load_decrypted(target.project, target.stack), target.project.root
    warnings = list(stack.warnings)
    try:
        applied = backend.export_state(root, target.stack)
    except backend.NoSuchStack:
        applied = LastApplied()
        warnings.append(
            Problem(None, f"The backend has no stack {target.stack}, so this is its first run.")
        )
    progress(f"Reading {', '.join(stack.clusters) or 'nothing'}")
    state = State(applied)
    azure, problems, drift = AzureFacts(), [], []
    if stack.aks or any(name.startswith("aks/") for name in applied.entries):
        from moorage.aks.offline import plan_clusters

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
