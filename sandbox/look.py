"""A first look that needs no cluster: discover, check and render over two saved dumps."""

import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

DUMPS = Path(__file__).resolve().parents[1] / "examples" / "first_look"
STEPS = (
    (
        "Write a Pulumi project from what runs",
        "discover --objects west=west.yaml --objects east=east.yaml",
    ),
    ("Check the files, and predict the replicas", "check"),
    ("Show what east is to run: its own image, count and node port", "render --cluster east"),
)


def main() -> int:
    moorage = Path(sys.executable).with_name("moorage")
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(DUMPS, Path(scratch, "fleet"))
        for title, line in STEPS:
            click.secho(f"\n== {title}\n$ moorage {line}", bold=True)
            if code := subprocess.call([moorage, *shlex.split(line), "--stack=dev"], cwd=folder):
                return code
            if line == STEPS[0][1]:
                click.secho("\n$ cat stacks/dev/workloads.yaml", bold=True)
                click.echo((folder / "stacks/dev/workloads.yaml").read_text(), nl=False)
    click.echo(
        "\nNo cluster was involved. ./dev demo adopts and federates a shop on real API servers."
    )
    return 0
