"""A thousand workloads against a hundred."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import fleets
from benchmarks.measuring import Cost, Row, of_command, of_pulumi
from sandbox.fleet import Sandbox


def measure(box: Sandbox, folder: Path) -> Iterator[Row]:
    small, large = (_adopt(box, folder, count) for count in (100, 1000))
    for work, cost in large.items():
        yield Row(f"{work}, 1,000 workloads", cost, "100 workloads", small[work], "ratio 12")


def _adopt(box: Sandbox, folder: Path, count: int) -> dict[str, Cost]:
    name = f"scale-{count}"
    fleets.start(box.cluster("east"), name, count)
    project = fleets.project(box, folder / name)
    discover = ["moorage", "discover", "--context=east", "-n", name]
    costs = {
        "`discover`": of_command(discover, project, box.env),
        "`check`": of_command(["moorage", "check"], project, box.env),
        # Building the whole state after each step grows with the square, whatever the program does.
        "import, without checkpoints": of_pulumi(box, "up", project, True, checkpoints=False),
        "next preview, without checkpoints": of_pulumi(
            box, "preview", project, False, checkpoints=False
        ),
    }
    # This run stores the provider's own spelling of what it imported, once for each resource.
    of_pulumi(box, "up", project, False, checkpoints=False)
    manifest = project / f"stacks/dev/workloads/{name}/app-0.yaml"
    manifest.write_text(manifest.read_text().replace("app-0:1", "app-0:2"))
    return costs | {
        "`review` of one edit": of_command(["moorage", "review"], project, box.env),
        "preview of one edit": of_pulumi(box, "preview", project, True),
        "`up` of one edit": of_pulumi(box, "up", project, True),
    }
