"""The installed moorage as a wheel, for a repository whose runners can reach no other source."""

import base64
import hashlib
import io
import re
import zipfile
from importlib import metadata, resources
from pathlib import Path

_WHEEL = "Wheel-Version: 1.0\nGenerator: moorage\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def wheel_path() -> Path:
    """From the project's folder."""
    return Path("ci", f"moorage-{metadata.version('moorage')}-py3-none-any.whl")


def wheel() -> bytes:
    """The same installation always gives the same bytes."""
    package, own = Path(str(resources.files("moorage"))), metadata.distribution("moorage")
    info = f"moorage-{own.version}.dist-info"
    files = {
        f"moorage/{each.relative_to(package).as_posix()}": each.read_bytes()
        for each in sorted(package.rglob("*"))
        if each.is_file() and "__pycache__" not in each.parts
    }
    for name in ("METADATA", "entry_points.txt"):
        files[f"{info}/{name}"] = (own.read_text(name) or "").encode()
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    rows = [f"{name},sha256={_digest(data)},{len(data)}" for name, data in files.items()]
    files[f"{info}/RECORD"] = "\n".join([*rows, f"{info}/RECORD,,", ""]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def pinned_dependencies() -> str:
    """The versions of moorage's own dependencies that are installed here, as pip's constraints."""
    names = (re.split(r"[^\w.-]", each)[0] for each in metadata.requires("moorage") or ())
    return "".join(f"{name}=={metadata.version(name)}\n" for name in names)


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
