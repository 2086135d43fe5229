"""Give `review` and `status` the config and the state that the program would get."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from moorage.base.findings import Findings
from moorage.base.problems import warning
from moorage.base.stack_state import StackState
from moorage.cli.options import Target, progress
from moorage.live.aks.read import ArmReader
from moorage.live.pulumi_cli import NoSuchStack, engine_config, export_state
from moorage.load.encrypted import holds_encrypted
from moorage.load.project import KEYS, NAMESPACE
from moorage.load.stack_reader import load_with_engine
from moorage.prepare.fleet import FleetPlan, plan_fleet


def plan_target(target: Target, dry_runs: bool, without: str | None = None) -> FleetPlan:
    """`without` names a cluster that is taken to be lost."""
    project, name, first_run = target.project, target.stack, []
    # Errors in the stack file come first: Pulumi would name no line.
    written = project.read_config(name).data
    full_name = f"{project.name}/{name.rpartition('/')[2]}"
    try:
        # Each call starts Pulumi and derives the stack's key, so they run side by side.
        with ThreadPoolExecutor(1) as pool:
            exported = pool.submit(export_state, project.root, name, full_name)
            config, state = engine_config(project.root, name), exported.result()
    except NoSuchStack:
        if holds_encrypted([written.get(NAMESPACE + key) for key in KEYS]):
            raise
        config, state = {}, StackState(name=full_name)
        message = f"The backend has no stack {name}, so this is its first run."
        first_run.append(warning("first-run", name, None, message))
    stack = load_with_engine(project, name, config.get, without)
    progress(f"Reading {', '.join(stack.clusters) or 'nothing'}")
    plan = plan_fleet(stack, state, ArmReader(), dry_runs)
    return replace(plan, findings=Findings.of(first_run, plan.findings))
