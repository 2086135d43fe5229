"""The files that `pipeline` writes, and the repository's copies of them and of the template."""

import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
import yaml

from moorage.discovery import scaffold
from moorage.pipelines.generate import pipeline_files
from sandbox.engine import LANGUAGE_HOST, Engine
from sandbox.programs import ensure_programs
from tests.support.codes import caused
from tests.support.objects import deployment
from tests.support.projects import ROOT

STACKS = ("prod", "qa.eu", "dev", "123")
# From the service's YAML schema: the key that has to come first, and those that may follow.
_STEP = {"displayName", "env", "condition", "name", "timeoutInMinutes"}
_JOB = {"displayName", "condition", "dependsOn", "timeoutInMinutes", "variables", "pool"}
AZURE_KEYS = {
    "stages": {"stage": {"displayName", "dependsOn", "condition", "variables", "jobs"}},
    "jobs": {"job": _JOB | {"steps"}, "deployment": _JOB | {"environment", "strategy"}},
    "steps": {
        "bash": _STEP,
        "task": _STEP | {"inputs"},
        "checkout": _STEP,
        "template": {"parameters"},
    },
    "parameters": {"name": {"displayName", "type", "default", "values"}},
    "schedules": {"cron": {"displayName", "branches", "always"}},
    "variables": {"group": set(), "name": {"value"}},
}


@pytest.fixture
def project(folder):
    for name in STACKS:
        folder.discover(f"--stack={name}", west=[deployment("web")])
    stages = "  moorage:stages: [{name: canary, clusters: [west]}]\n"
    folder.write("stacks/Pulumi.prod.yaml", folder.read("stacks/Pulumi.prod.yaml") + stages)
    return folder


def azure_faults(data, key=None):
    for item in data if isinstance(data, list) and key in AZURE_KEYS else ():
        first, *rest = item
        if first.startswith("${{"):
            yield from azure_faults(item[first], key)
            continue
        if first not in AZURE_KEYS[key] or not AZURE_KEYS[key][first].issuperset(rest):
            yield key, list(item)
        if first in ("stage", "job", "deployment") and not item[first].isidentifier():
            yield key, item[first]
        yield from azure_faults(item)
    for name, child in data.items() if isinstance(data, dict) else ():
        yield from azure_faults(child, name)


def test_the_azure_files_keep_the_services_rules_for_keys(project):
    project.moorage("pipeline", "azure")
    names = ("fleet", "stack", "rollout")
    fleet, *others = (yaml.safe_load(project.read(f"ci/{name}.yml")) for name in names)
    assert [fault for each in (fleet, *others) for fault in azure_faults(each)] == []
    assert "environment: prod-approve" in project.read("ci/rollout.yml")
    assert list(azure_faults({"steps": [{"displayName": "a", "bash": "b"}]}))
    stages = [each["${{ else }}"][0] for each in fleet["stages"] if "${{ else }}" in each]
    assert [each["jobs"][0]["environment"] for each in stages] == ["dev", "123", "qa.eu", "prod"]
    assert all("'refs/heads/main'" in each["condition"] for each in stages)
    assert project.read("ci/fleet.yml").count("IsFork") == len(STACKS)


@pytest.mark.sandbox
def test_the_github_workflows_pass_actionlint(project):
    project.moorage("pipeline", "github", "--branch=release/1")
    (project.root / ".git").mkdir()
    line = [ensure_programs("actionlint")["actionlint"], "-verbose"]
    done = subprocess.run(line, cwd=project.root, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    assert "Found 0 errors in 3 files" in done.stderr


def test_each_stack_follows_the_one_before_and_only_the_branch_writes(project):
    project.moorage("pipeline", "github", "--stack=qa.eu", "--stack=prod")
    jobs = yaml.safe_load(project.read(".github/workflows/fleet.yml"))["jobs"]
    writing = {name: each for name, each in jobs.items() if each["with"]["task"] == "up"}
    assert [each.get("needs") for each in writing.values()] == [None, [next(iter(writing))]]
    assert all(
        each["if"].startswith("github.ref == 'refs/heads/main' &&") for each in writing.values()
    )
    assert "head.repo.full_name == github.repository" in jobs["review"]["if"]


def test_it_installs_from_the_repository_and_keeps_a_file_of_your_own(project):
    project.write("requirements.txt", "moorage==0.1.0\nmoorage-addons==2\n")
    project.write(".github/workflows/stack.yml", "mine")
    said = caused("pipeline-needs", project.moorage("pipeline", "github").stderr)
    assert "FLEET_KUBECONFIG" in said
    assert project.read(".github/workflows/stack.yml") == "mine"
    wheel, other = project.read("requirements.txt").splitlines()
    assert (
        "moorage/pipelines/templates/moorage.sh" in zipfile.ZipFile(project.root / wheel).namelist()
    )
    assert (other, "pulumi==" in project.read("ci/constraints.txt")) == ("moorage-addons==2", True)
    files = project.files()
    project.moorage("pipeline", "github")
    assert project.files() == files


def test_without_a_stack_there_is_no_pipeline(folder):
    caused("no-stack-file", folder.moorage("pipeline", "github", code=1).stderr)
    assert folder.files() == {}


def test_a_moorage_of_unknown_origin_is_never_required_by_name(folder, monkeypatch):
    monkeypatch.setattr(scaffold.json, "loads", lambda _: {})
    files = scaffold.project_files(folder.root)
    assert Path(files[scaffold.REQUIREMENTS].strip()) in files


def test_the_copies_in_the_repository_are_what_the_source_gives():
    wanted = {
        Path("templates/fleet", path): text for path, text in scaffold.template_files().items()
    }
    for service in ("github", "azure"):
        files = pipeline_files(service, ["dev", "prod"], "main", ["prod"])
        wanted |= {Path("pipelines", service, path.name): text for path, text in files.items()}
    found = (each for name in ("templates", "pipelines") for each in (ROOT / name).rglob("*.*"))
    assert {each.relative_to(ROOT): each.read_text() for each in found} == wanted


@pytest.mark.sandbox
@pytest.mark.skipif(not shutil.which(LANGUAGE_HOST), reason=f"needs {LANGUAGE_HOST} on PATH")
def test_pulumi_new_makes_a_project_that_discover_fills(folder, tmp_path_factory):
    line = [
        "pulumi",
        "new",
        str(ROOT / "templates/fleet"),
        "--name=shop",
        "--generate-only",
        "--yes",
    ]
    Engine(tmp_path_factory.mktemp("engine")).run(line, folder.root)
    project = yaml.safe_load(folder.read("Pulumi.yaml"))
    assert (project["name"], project["requiredPulumiVersion"]) == ("shop", ">=3.219.0")
    folder.discover(west=[deployment("web")])
    assert "1 workload" in folder.moorage("check").stdout
    assert folder.read("requirements.txt").startswith("moorage @ ")
