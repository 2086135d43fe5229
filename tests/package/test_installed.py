"""The package outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml

from tests.support.objects import deployment, service
from tests.support.projects import ROOT


def run(*line, cwd, env=None):
    done = subprocess.run(
        [*map(str, line)], cwd=cwd, env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def published(form, folder):
    """A wheel or a git URL, made from the files as they are now."""
    shutil.copytree(
        ROOT / "components", folder / "components", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    if form == "wheel":
        run(sys.executable, "-m", "hatchling", "build", "--target=wheel", cwd=folder)
        return next(folder.glob("dist/*.whl"))
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
        "commit",
        "-m",
        "All",
        cwd=folder,
    )
    return f"git+file://{folder}"


def install(source, venv):
    """Its dependencies are those of the tests, so that no index is asked."""
    run(sys.executable, "-m", "venv", "--without-pip", venv, cwd=venv.parent)
    packages = Path(sysconfig.get_path("purelib", vars={"base": str(venv)}))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    flags = (
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
        "--disable-pip-version-check",
    )
    run(venv / "bin/python", "-m", "pip", "install", *flags, source, cwd=venv)
    return packages


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_the_main_job_runs_from_an_installed_package(box, fleet, place, tmp_path, form):
    folder = tmp_path / f"from-{form}"
    folder.mkdir()
    packages = install(published(form, tmp_path / "source"), folder / ".venv")
    found = run(
        folder / ".venv/bin/python", "-c", "import moorage; print(moorage.__file__)", cwd=folder
    )
    assert Path(found.strip()).parent == packages / "moorage"
    assert (packages / "moorage/py.typed").exists()
    assert not (packages / "sandbox").exists()

    place.start(deployment("web", place.namespace), service("web", place.namespace), on=["west"])
    place.settle()
    before = place.identity()
    run(
        folder / ".venv/bin/moorage",
        "discover",
        "--context=west=west",
        "-n",
        place.namespace,
        cwd=folder,
        env=box.env,
    )
    assert (
        (folder / "requirements.txt")
        .read_text()
        .startswith(f"moorage @ {'git+' * (form == 'git')}file://")
    )
    result = box.pulumi("up", folder)
    assert result.code == 0, result.text

    stack_file, workloads = folder / "stacks/Pulumi.dev.yaml", folder / "stacks/dev/workloads.yaml"
    stack = yaml.safe_load(stack_file.read_text())
    stack["config"]["moorage:clusters"]["west"]["join"] = "push"
    stack["config"]["moorage:controlPlane"] = fleet.config["controlPlane"]
    stack_file.write_text(yaml.safe_dump(stack))
    workloads.write_text(workloads.read_text().replace("managed", "federated"))
    assert "Receipt: 2 pods kept, 0 restarted" in box.pulumi("up", folder).text
    assert (place.identity(), len(place.marked())) == (before, 2)


def test_the_example_uses_a_fleet_in_its_own_program(box, place, tmp_path):
    shutil.copytree(ROOT / "examples/own_program", tmp_path, dirs_exist_ok=True)
    (tmp_path / "Pulumi.dev.yaml").write_text(
        f"config: {{own-program:namespace: {place.namespace}}}"
    )
    result = box.pulumi("up", tmp_path)
    assert result.code == 0, result.text
    assert (result.outputs, place.counts("web")) == (
        {"namespace": place.namespace},
        {"west": 2, "east": 1},
    )
