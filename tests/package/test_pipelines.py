"""The pipelines to copy."""

import re
import shlex
import shutil
import subprocess

import pytest
import yaml

from moorage.cli import main
from sandbox.programs import ensure_programs
from tests.support.objects import changed, deployment
from tests.support.projects import ROOT


@pytest.mark.sandbox
def test_the_github_workflows_pass_actionlint(tmp_path):
    shutil.copytree(ROOT / "pipelines/github", tmp_path / ".github/workflows")
    (tmp_path / ".git").mkdir()
    line = [ensure_programs("actionlint")["actionlint"], "-verbose"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    assert "Found 0 errors in 2 files" in done.stderr


def scripts_in(data):
    if isinstance(data, dict):
        yield from (
            data[key] for key in ("run", "bash", "inlineScript") if isinstance(data.get(key), str)
        )
    for child in (
        data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    ):
        yield from scripts_in(child)


@pytest.mark.parametrize("service", ["github", "azure"])
def test_every_script_is_valid_shell_and_calls_moorage_as_it_can_be_called(service):
    files = (ROOT / "pipelines" / service).glob("*.yml")
    called = set()
    for script in scripts_in([yaml.safe_load(path.read_text()) for path in files]):
        assert subprocess.run(["bash", "-n"], input=script, text=True, check=False).returncode == 0
        for name, rest in re.findall(r"\bmoorage (\w+)([^>|;&\n]*)", script):
            # Raises for a flag that the command lacks.
            main.get_command(None, name).make_context(name, shlex.split(rest))
            called.add(name)
    assert called >= {"review", "status"}


def test_a_review_explains_pulumis_own_preview_and_no_other(fleet, place):
    def previewed():
        text = fleet.succeed("preview", args=["--json"]).text
        (fleet.folder / "preview.json").write_text(text[text.index("{\n") :])

    web, api = deployment("web", place.namespace), deployment("api", place.namespace)
    place.start(web, api, on=["west"])
    place.settle()
    for key, body in (("web", web), ("api", api)):
        fleet.declare(key, body, on=["west"])
    previewed()
    assert "adopted as it runs" in fleet.moorage("review", "--preview=preview.json").stdout
    fleet.up()

    fleet.workloads["api"]["mode"] = "federated"
    fleet.manifests["web"] = [changed(web, image="web:2")]
    previewed()
    assert (
        "rolling restart, at least 2 ready"
        in fleet.moorage("review", "--preview=preview.json").stdout
    )
    fleet.manifests["web"] = [web]
    blocked = fleet.moorage("review", "--preview=preview.json", code=1).stdout
    assert f"Pulumi would update cluster/west/Deployment/{place.namespace}/web" in blocked
