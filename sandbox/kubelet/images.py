"""Images for every name that Karmada's chart asks for. They hold only links to local programs."""

import hashlib
import io
import json
import platform
import shutil
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from sandbox.api import dig

PAUSE = "sandbox.invalid/pause:1"
SYSTEM_FOLDERS = [
    path for path in map(Path, ("/usr/bin", "/usr/lib", "/usr/lib64")) if path.exists()
]
"""The chart's scripts need bash and curl, so containers see this machine's."""

_HELPERS = ("cfssl", "kubectl", "apiServer", "kubeControllerManager", "etcd.internal")
_LINKS = {"lib": "usr/lib", "lib64": "usr/lib64", "bin/sh": "/usr/bin/sh"}


@dataclass(frozen=True)
class KarmadaRelease:
    version: str
    """The only tag that its images have, so that one left at `latest` cannot start."""
    programs: Path
    chart: Path


def write_images(
    folder: Path, releases: Sequence[KarmadaRelease], programs: Mapping[str, Path]
) -> None:
    """One archive for each image, as `docker save` would write it."""
    folder.mkdir()
    # The pause container gets no folders from this machine, so it needs a static program.
    _write(folder / "pause.tar", [PAUSE], {}, Path(shutil.which("busybox") or ""))
    helpers = {f"usr/local/bin/{name}": path for name, path in programs.items()}
    names = {name for release in releases for name in _helper_names(release.chart)}
    _write(folder / "helpers.tar", sorted(names), helpers)
    for release in releases:
        found = sorted(release.programs.glob("karmada-*"))
        tags = [f"docker.io/karmada/{path.name}:{release.version}" for path in found]
        _write(folder / f"{release.version}.tar", tags, {f"bin/{p.name}": p for p in found})


def _helper_names(chart: Path) -> list[str]:
    values = yaml.safe_load((chart / "values.yaml").read_text())
    images = (dig(values, *section.split("."), "image") for section in _HELPERS)
    return ["{registry}/{repository}:{tag}".format(**image) for image in images]


def _write(
    archive: Path, tags: list[str], programs: Mapping[str, Path], busybox: Path | None = None
) -> None:
    files = {"bin/sleep": busybox.read_bytes()} if busybox else {}
    layer = _tar(files, _LINKS | {name: str(path.resolve()) for name, path in programs.items()})
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": {"Env": ["PATH=/usr/local/bin:/bin:/usr/bin"], "Cmd": ["sleep", "2147483647"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": tags, "Layers": ["layer.tar"]}]
    described = {"config.json": config, "manifest.json": manifest}
    parts = {name: json.dumps(data).encode() for name, data in described.items()}
    archive.write_bytes(_tar(parts | {"layer.tar": layer}, {}))


def _tar(files: Mapping[str, bytes], links: Mapping[str, str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
        for name, target in links.items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            tar.addfile(entry)
    return packed.getvalue()
