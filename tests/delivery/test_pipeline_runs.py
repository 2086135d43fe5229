"""The generated pipelines' own shell steps, in a repository that `discover` made.

The steps that download Pulumi and kubelogin are left out: the sandbox has its own Pulumi.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml

from sandbox.programs import ensure_programs
from tests.delivery.services import BOT, pull_request
from tests.releases.support import editing
from tests.support.inline_pulumi import program, put_pulumi_in
from tests.support.objects import container_patch, deployment

STEPS = {"github": ".github/workflows/stack.yml", "azure": "ci/stack.yml"}


class Runner:
    """A checkout elsewhere, with no kubeconfig and no moorage of its own."""

    def __init__(self, box, service, folder, pull):
        self.box, self.service, self.folder, self.pull = box, service, folder, pull
        self.tools = folder.parent / "tools"
        program(
            self.tools / "az", f'for last; do :; done; cat "${{last#@}}" >> {self.tools}/logins'
        )
        program(self.tools / "python", f'exec {shlex.quote(sys.executable)} "$@"')
        for name in ("jq", "curl"):
            (self.tools / name).symlink_to(ensure_programs(name)[name])
        put_pulumi_in(self.tools, box, ".venv/bin/python")
        # The dependencies are those of the tests, so that no index is asked.
        subprocess.run(
            [sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True
        )
        packages = Path(sysconfig.get_path("purelib", vars={"base": str(folder / ".venv")}))
        (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    def run(self, name, task="", code=0, **more):
        """Run the step whose name or script has this word."""
        data = yaml.safe_load((self.folder / STEPS[self.service]).read_text())
        steps = data["steps"] if "steps" in data else data["jobs"]["run"]["steps"]
        scripts = [
            (e, e.get("run") or e.get("bash") or e.get("inputs", {}).get("inlineScript"))
            for e in steps
        ]
        ((step, script),) = [
            pair for pair in scripts if name in (pair[1] or "").partition("moorage.sh")[2]
        ]
        given, values = self.pull.variables(self.service, task)
        secrets = {
            name: self.box.env[name] for name in ("PULUMI_BACKEND_URL", "PULUMI_CONFIG_PASSPHRASE")
        }
        secrets["FLEET_KUBECONFIG"] = self.box.kubeconfig.read_text()

        def filled(match):
            key = match[1] or match[2]
            return values.get(key) or secrets.get(key.rpartition(".")[2], "")

        own = {
            k: re.sub(r"\$\{\{ (\S+) \}\}|\$\((\S+)\)", filled, v)
            for k, v in step.get("env", {}).items()
        }
        env = {
            k: v
            for k, v in self.box.env.items()
            if k not in ("KUBECONFIG", "PULUMI_CONFIG_PASSPHRASE")
        }
        folders = [
            each
            for each in env["PATH"].split(os.pathsep)
            if each != str(Path(sys.executable).parent)
        ]
        env |= {
            "PATH": os.pathsep.join([str(self.tools), *folders]),
            "MOORAGE_SIGN_IN_SECONDS": "2",
        }
        env |= dict.fromkeys(("PIP_NO_INDEX", "PIP_NO_DEPS", "PIP_IGNORE_INSTALLED"), "1")
        done = subprocess.run(
            ["bash", "-e", "-c", script],
            cwd=self.folder,
            env=env | given | own | more,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr


def a_rollout_and_a_drill(box, runner, checkout, pull):
    """These tasks are the same on both services."""
    assert "No rollout" in runner.run("TASK", "continue")
    with editing(checkout / "stacks/Pulumi.prod.yaml") as stack:
        stack["config"]["moorage:stages"] = [{"name": "all", "clusters": "west", "approval": True}]
    box.run(["moorage", "set", "image", "web", "web=web:3"], checkout)
    pull.commit = "c" * 40
    runner.run("TASK", "review")
    assert "restarted" not in runner.run("TASK", "up")
    word = re.search(r"all:\w{6}", runner.run("TASK", "continue"))[0]
    assert "2 restarted" in runner.run("TASK", "continue", WORD=word)
    assert "stays behind in west" in runner.run("TASK", "drill")


@pytest.mark.parametrize("service", ["github", pytest.param("azure", marks=pytest.mark.long)])
def test_a_pull_request_a_merge_and_a_night(box, place, tmp_path, service):
    ns, laptop = place.namespace, tmp_path / f"fleet-on-{service}"
    place.start(deployment("web", ns), on=["west"])
    place.settle()
    laptop.mkdir()
    box.run(["moorage", "discover", "--stack=prod", "--context=west=west", "-n", ns], laptop)
    box.run(["pulumi", "stack", "init", "prod"], laptop)
    box.run(["moorage", "pipeline", service], laptop)
    checkout = shutil.move(laptop, tmp_path / "checkout")
    with pull_request() as pull:
        runner = Runner(box, service, checkout, pull)
        runner.run("install")
        assert list(checkout.glob(".venv/lib/*/site-packages/moorage/py.typed"))

        # Anyone may write a comment that looks like an approval.
        pull.comments.append(("someone", f"<!-- moorage prod {pull.commit} 0123456789ab -->"))
        runner.run("TASK", "review")
        assert (pull.comments[1][0], "adopted as it runs" in pull.comments[1][1]) == (BOT, True)
        assert "state is saved once" in runner.run("TASK", "up")
        assert "id-token-2id-token-3" in (runner.tools / "logins").read_text()

        pull.commit = "b" * 40
        box.run(["moorage", "set", "image", "web", "web=web:2"], checkout)
        assert "No pull request approved" in runner.run("TASK", "up", code=1)
        runner.run("TASK", "review")
        assert (len(pull.comments), "1 rolling restart" in pull.comments[1][1]) == (2, True)
        if service == "github":
            box.run(["moorage", "set", "image", "web", "web=web:other"], checkout)
            assert "[not-approved]" in runner.run("TASK", "up", code=1)
            box.run(["moorage", "set", "image", "web", "web=web:2"], checkout)
        said = runner.run("TASK", "up")
        assert ("2 restarted" in said, "saved once" in said) == (True, False)

        if service == "github":
            a_rollout_and_a_drill(box, runner, checkout, pull)

        box.cluster("west").patch(deployment("web", ns), container_patch("web", image="web:fix"))
        assert "web:fix" in runner.run("TASK", "drift", code=1)
