"""The Pulumi project that `discover` writes into an empty folder."""

import json
import re
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from moorage.base.yaml_output import as_yaml

_PROGRAM = '''\
"""The fleet that stacks/Pulumi.<stack>.yaml describes."""

import pulumi

from moorage import Fleet

fleet = Fleet.from_stack("fleet")

pulumi.export("kubeconfig", fleet.kubeconfig)
'''
_PROJECT = """\
description: Clusters and workloads, adopted with moorage
runtime:
  name: python
  options:
    virtualenv: .venv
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


def project_files(root: Path) -> dict[Path, str]:
    """Nothing where there is a project, and never a file that exists."""
    if any((root / name).exists() for name in ("Pulumi.yaml", "Pulumi.yml")):
        return {}
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", root.resolve().name)[:100].strip(".-") or "fleet"
    files = {
        "Pulumi.yaml": as_yaml({"name": name}) + _PROJECT,
        "__main__.py": _PROGRAM,
        "requirements.txt": f"{installed_requirement()}\n",
        ".gitignore": ".venv/\n__pycache__/\n",
    }
    return {Path(name): text for name, text in files.items() if not (root / name).exists()}


def installed_requirement() -> str:
    distribution = metadata.distribution("moorage")
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    return requirement(origin, distribution.version)


def requirement(origin: dict[str, object], version: str) -> str:
    """`origin` is pip's record of where the package came from."""
    if not origin.get("url"):
        return f"moorage=={version}"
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
