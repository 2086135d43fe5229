"""`moorage up`."""

import os
import sys

import click

from moorage.base.problems import CannotRun, Problem
from moorage.cli.options import Target, progress, with_target
from moorage.cli.review import print_review, review_target
from moorage.discovery.scaffold import has_only_the_fleet
from moorage.live.pulumi_cli import become_pulumi, run_pulumi
from moorage.prepare.approval import EXPECT, NO_CHANGE
from moorage.prepare.checkpoints import SKIP_CHECKPOINTS, imports_many

# The provider sends 50 requests a second. It also parses its schema anew for each import.
_UNLESS_SET = {"PULUMI_K8S_CLIENT_QPS": "200", "PULUMI_K8S_CLIENT_BURST": "400", "GOGC": "400"}
_AT_ONCE = ("--yes", "--skip-preview")


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@with_target
def up(target: Target, yes: bool) -> None:
    """Show the verdict, and run `pulumi up` for it as fast as is safe."""
    root, env = target.project.root, _UNLESS_SET | dict(os.environ)
    if not (yes or sys.stdin.isatty()):
        message = "There is no terminal on which to ask."
        raise CannotRun(Problem("wrong-flag", "--yes", None, message, "Pass --yes."))
    if not has_only_the_fleet(target.project):
        progress("The program may have resources that no verdict covers, so Pulumi runs as usual.")
        become_pulumi(root, target.stack, ["up", *(_AT_ONCE if yes else ())], env)
    result = review_target(target)
    print_review(result, "text")
    if not result.fingerprint:
        click.get_current_context().exit(1)
    if not yes:
        click.confirm("Apply this?", abort=True)
    # The program plans again, and refuses any other verdict than this one or the approved one.
    env[EXPECT] = env.get(EXPECT, "").strip() or result.fingerprint
    env.pop(SKIP_CHECKPOINTS, None)
    if not result.needs_checkpoints:
        progress("This run changes no content, so its state is saved once.")
        env[SKIP_CHECKPOINTS] = "true"
        if result.plan and imports_many(result.plan):
            if code := run_pulumi(root, target.stack, ["up", *_AT_ONCE], env):
                click.get_current_context().exit(code)
            progress("Pulumi tidies what it has imported in the next run, so that one follows now.")
            env[EXPECT] = NO_CHANGE
    become_pulumi(root, target.stack, ["up", *_AT_ONCE], env)
