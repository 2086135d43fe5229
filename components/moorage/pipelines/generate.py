"""Fill the templates for a project's stacks. pipelines/ in the repository comes from here too."""

import json
import re
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from string import Template
from typing import Literal

Service = Literal["github", "azure"]
HEADER = (
    "# Written by `moorage pipeline`, which updates this file for as long as it has this line.\n"
)
_TOOLS = {"python": "3.12", "pulumi": "3.277.0", "kubectl": "1.34.3", "kubelogin": "0.2.12"}
_FOLDERS = {"github": ".github/workflows", "azure": "ci"}


class _Template(Template):
    # Both services use the dollar sign themselves.
    delimiter = "%"


def pipeline_files(
    service: Service, stacks: Sequence[str], branch: str, staged: Sequence[str] = ()
) -> dict[Path, str]:
    """Each stack is applied after the one before it. Names have to be free of quotes.

    The stacks that are `staged` get a second pipeline, which takes their rollouts further.
    """

    def filled(name: str, **more: str) -> str:
        text = (resources.files(__package__) / "templates" / name).read_text(encoding="utf-8")
        named = {"branch": json.dumps(branch), "plain_branch": branch, "stacks": json.dumps(stacks)}
        return (
            _Template(text).substitute(**_TOOLS, **named, **more) if name.endswith(".yml") else text
        )

    ids = [
        f"up_{index}_{re.sub(r'[^A-Za-z0-9]', '_', name)}" for index, name in enumerate(stacks, 1)
    ]
    jobs = (
        filled(
            f"{service}/up-job.yml",
            job=job,
            needs=f"[{before}]",
            stack=json.dumps(name),
            plain_stack=name,
        )
        for name, job, before in zip(stacks, ids, ["", *ids], strict=False)
    )
    files = {
        Path(_FOLDERS[service], "fleet.yml"): filled(
            f"{service}/fleet.yml", up_jobs="".join(jobs).replace("    needs: []\n", "").rstrip()
        ),
        Path(_FOLDERS[service], "stack.yml"): filled(f"{service}/stack.yml"),
        Path("ci/moorage.sh"): filled("moorage.sh"),
        Path("ci/service.sh"): filled(f"{service}/service.sh"),
    }
    if staged:
        stages = (
            filled("azure/rollout-job.yml", job=job, stack=json.dumps(name), plain_stack=name)
            for name, job in zip(stacks, ids, strict=True)
            if name in staged
        )
        files[Path(_FOLDERS[service], "rollout.yml")] = filled(
            f"{service}/rollout.yml",
            staged=json.dumps(staged),
            rollout_jobs="".join(stages).rstrip(),
        )
    return {path: HEADER + text for path, text in files.items()}


def in_order(stacks: Sequence[str]) -> list[str]:
    """Development first and production last, as far as their names tell."""
    return sorted(
        stacks, key=lambda name: ("prod" in name.lower(), "dev" not in name.lower(), name)
    )
