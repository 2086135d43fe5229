"""YAML that every reader types alike, and files that are written whole or not at all."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from moorage.files.reading import WrittenFloat, plain_scalar
from moorage.problems import CannotRun, Place, Problem

# Text that kubectl or a YAML 1.2 reader would retype, although PyYAML would not.
_AMBIGUOUS = re.compile(r"[yYnN]|[-+]?[0-9][0-9_]*|[-+]?0[box][0-9a-fA-F_]+")


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: Any, text: str) -> Any:
    style = None
    if "\n" in text:
        style = "|"
    elif _AMBIGUOUS.fullmatch(text) or not isinstance(plain_scalar(text), str):
        style = '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", str(text), style=style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(WrittenFloat, lambda dumper, number: dumper.represent_float(number))


def as_yaml(*documents: Any) -> str:
    text: str = yaml.dump_all(
        documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30
    )
    return text


def write_files(root: Path, files: Mapping[Path, str]) -> None:
    """Write files below `root`. All are staged before the first one takes its place."""
    for path in files:
        if not (root / path).resolve().is_relative_to(root.resolve()):
            fix = "Use a plain name, and no link that leaves the project."
            raise CannotRun(Problem(Place(str(path)), "This is outside the project.", fix))
    staged: dict[Path, Path] = {}
    try:
        for path, text in files.items():
            target = (root / path).resolve()
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = target.with_name(f".{target.name[:200]}.{len(staged)}.tmp")
            staged[draft] = target
            draft.write_text(text, encoding="utf-8", newline="")
            if target.exists():
                shutil.copymode(target, draft)
        for draft, target in staged.items():
            draft.replace(target)
    except OSError as error:
        message = f"Cannot write {error.filename or root}: {error.strerror}."
        raise CannotRun(Problem(None, message, "Check the folder and run again.")) from None
    finally:
        for draft in staged:
            draft.unlink(missing_ok=True)
