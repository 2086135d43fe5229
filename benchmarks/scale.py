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
    return {
        "`discover`": of_command(
            ["moorage", "discover", "--context=east", "-n", name], project, box.env
        ),
        "`check`": of_command(["moorage", "check"], project, box.env),
        # Writing the whole state after each step grows with the square, whatever the program does.
        "first `up`, without checkpoints": of_pulumi(
            box, "up", project, changes=True, checkpoints=False
        ),
        "next preview": of_pulumi(box, "preview", project, changes=False),
    }
