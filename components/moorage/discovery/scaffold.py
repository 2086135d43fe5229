"""The Pulumi project that `discover` writes into an empty folder, and the same as a template."""

import json
import re
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from moorage.base.stack_state import LEAST_PULUMI
from moorage.base.yaml_output import as_yaml
from moorage.discovery.editing import Draft
from moorage.discovery.own_wheel import wheel, wheel_path
from moorage.load.project import Project

REQUIREMENTS = Path("requirements.txt")
_NO_SOURCE = "# `moorage discover` writes here where moorage is installed from."
_INSTALLS_MOORAGE = re.compile(
    rf"^\s*moorage\s*($|[@=<>~;])|moorage-[^/]*\.whl|{re.escape(_NO_SOURCE)}"
)

_PROGRAM = '''\
"""The fleet that stacks/Pulumi.<stack>.yaml describes."""

import pulumi

from moorage import Fleet

fleet = Fleet.from_stack("fleet")

pulumi.export("kubeconfig", fleet.kubeconfig)
'''
_PROJECT = f"""\
description: Clusters and workloads, adopted with moorage
runtime:
  name: python
  options:
    virtualenv: .venv
requiredPulumiVersion: ">={LEAST_PULUMI}"
stackConfigDir: stacks
config:
  # Without this, a slip would reach whichever cluster kubectl points at.
  pulumi:disable-default-providers:
    value: [kubernetes, azure-native]
"""
STACK_HEADER = "# Paths are relative to this file's folder.\n"
NEXT_STEP = """\

# To federate, give each member `join: push` (or `pull`), add a control plane under `config`,
# and set `mode: federated` on a workload:
#
#  moorage:controlPlane:
#    host: {host}
#    version: v1.18.1
#    endpoint: https://karmada.example.internal:32443
#    service: {{type: NodePort, nodePort: 32443}}
"""


def project_files(root: Path) -> dict[Path, str | bytes]:
    """Never a file that exists, apart from the template's requirements, which name no source."""
    files: dict[Path, str | bytes] = {}
    if not any((root / name).exists() for name in ("Pulumi.yaml", "Pulumi.yml")):
        name = re.sub(r"[^A-Za-z0-9_.-]+", "-", root.resolve().name)[:100].strip(".-") or "fleet"
        files = {path: text for path, text in _project(name).items() if not (root / path).exists()}
    written = str(files.get(REQUIREMENTS) or Draft(root).text(REQUIREMENTS))
    if _NO_SOURCE in written:
        origin = json.loads(metadata.distribution("moorage").read_text("direct_url.json") or "{}")
        # The name alone would fetch whatever has it on PyPI, and that is not ours.
        line = requirement(origin) if origin.get("url") else f"./{wheel_path().as_posix()}"
        files |= {} if origin.get("url") else {wheel_path(): wheel()}
        files[REQUIREMENTS] = with_requirement(written, line)
    return files


def has_only_the_fleet(project: Project) -> bool:
    """Whether Pulumi would run the program that `discover` writes, and so no other resource."""
    program = project.root / "__main__.py"
    words = program.read_bytes().split() if program.is_file() else []
    return words == _PROGRAM.encode().split() and not project.main


def template_files() -> dict[Path, str]:
    """What `pulumi new` copies. templates/fleet in the repository holds these."""
    files, project = _project("${PROJECT}"), Path("Pulumi.yaml")
    template = "template:\n  description: Running clusters and workloads, adopted with moorage\n"
    return files | {project: files[project] + template}


def with_requirement(text: str, line: str) -> str:
    """Put this line in the place of whatever installs moorage."""
    others = [each for each in text.splitlines() if not _INSTALLS_MOORAGE.search(each)]
    return "\n".join([line, *others, ""])


def _project(name: str) -> dict[Path, str]:
    return {
        Path("Pulumi.yaml"): as_yaml({"name": name}) + _PROJECT,
        Path("__main__.py"): _PROGRAM,
        REQUIREMENTS: f"{_NO_SOURCE}\n",
        Path(".gitignore"): ".venv/\n__pycache__/\n",
    }


def requirement(origin: dict[str, object]) -> str:
    """`origin` is pip's record of where the package came from."""
    parts = urlsplit(str(origin["url"]))
    user, _, host = parts.netloc.rpartition("@")
    # An SSH user is part of the address. Any other user, and a query, can be a token.
    login = f"{user.partition(':')[0]}@" if user and parts.scheme == "ssh" else ""
    url = f"{parts.scheme}://{login}{host}{parts.path}"
    if isinstance(vcs := origin.get("vcs_info"), dict):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return f"moorage @ {url}"
