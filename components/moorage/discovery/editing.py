"""Edit people's YAML files, and keep their comments, quotes and order."""

import io
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from moorage.base.document import parse_documents, read_text
from moorage.base.problems import CannotRun, Json, Place, Problem, Refused, in_file
from moorage.base.yaml_output import as_yaml


@dataclass
class Draft:
    """Files as they are to be, relative to the project's folder. Nothing is written here."""

    root: Path
    files: dict[Path, str] = field(default_factory=dict)

    def exists(self, path: Path) -> bool:
        return path in self.files or (self.root / path).exists()

    def text(self, path: Path) -> str:
        if path in self.files or not self.exists(path):
            return self.files.get(path, "")
        return read_text(self.root / path, str(path))

    def edit(self, path: Path, change: Callable[[list[Any]], None]) -> None:
        """`change` gets the file's documents, and puts only `styled` values into them."""
        from ruamel.yaml.error import YAMLError

        old = self.text(path)
        text, out = old.replace("\r\n", "\n"), io.StringIO()
        editor = _editor(text)
        try:
            documents = list(editor.load_all(text))
        except YAMLError:
            message = "moorage can read this file, but cannot edit it without loss."
            raise Refused(
                in_file("unwritable-file", Place(str(path)), message, "Make the change by hand.")
            ) from None
        change(documents)
        editor.dump_all([each for each in documents if each is not None], out)
        self.files[path] = out.getvalue().replace("\n", "\r\n") if "\r\n" in old else out.getvalue()

    def extend(self, path: Path, entries: Json) -> None:
        """Add keys to a file that is one map. Appending is far faster than a round trip."""
        old = self.text(path)
        known = [each.data for each in parse_documents(old, str(path))]
        first = next((line for line in old.splitlines() if line.strip() and line[0] != "#"), "key")
        if (first[0].isalnum() or first == "---") and "\n..." not in old and known != [{}]:
            added = ("\n" if old and not old.endswith("\n") else "") + as_yaml(entries)
            self.files[path] = old + (added.replace("\n", "\r\n") if "\r\n" in old else added)
        else:
            self.edit(path, lambda documents: put(documents[0], **entries))


def styled(value: Any) -> Any:
    """With the quotes that keep text from being read as a number or a truth value."""
    return _editor("").load(as_yaml({"value": value}))["value"]


def put(holder: Any, /, **entries: Any) -> None:
    if not holder and hasattr(holder, "fa"):
        holder.fa.set_block_style()
    for key, value in entries.items():
        holder[key] = styled(value)


def child(holder: Any, key: str) -> Any:
    """The map under a key, made if it is absent."""
    if holder.get(key) is None:
        put(holder, **{key: {}})
    return holder[key]


def _editor(text: str) -> Any:
    from ruamel.yaml import YAML

    editor = YAML()
    editor.preserve_quotes, editor.width = True, 2**30
    lines = [
        line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")
    ]
    steps = [
        (_indent(line) - _indent(parent), line.lstrip().startswith("- "))
        for parent, line in pairwise(lines)
        if parent.rstrip().endswith(":") and not parent.lstrip().startswith("- ")
    ]
    mapping = next((step for step, is_item in steps if step > 0 and not is_item), 2)
    offset = next((step for step, is_item in steps if step >= 0 and is_item), 0)
    editor.indent(mapping=mapping, sequence=offset + 2, offset=offset)
    return editor


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def write_files(root: Path, files: Mapping[Path, str]) -> None:
    """Write files below `root`. All are staged before the first one takes its place."""
    for path in files:
        if not (root / path).resolve().is_relative_to(root.resolve()):
            fix = "Use a plain name, and no link that leaves the project."
            raise CannotRun(
                in_file("unwritable-file", Place(str(path)), "This is outside the project.", fix)
            )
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
        raise CannotRun(
            Problem(
                "unwritable-file",
                str(error.filename or root),
                None,
                message,
                "Check the folder and run again.",
            )
        ) from None
    finally:
        for draft in staged:
            draft.unlink(missing_ok=True)
