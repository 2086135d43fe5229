"""Edit people's YAML files, and keep their comments, quotes and order."""

import io
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from moorage.base.document import KeyPath, parse_documents, read_text
from moorage.base.problems import CannotRun, Json, Place, Problem, Refused, in_file
from moorage.base.yaml_output import as_yaml
from moorage.kube.objects import copied, dig
from moorage.kube.patching import same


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

    def replace(self, path: Path, old: Json, new: Json, key: str | None = None) -> None:
        """Turn the map that equals `old`, under `key` if given, into `new`, and nothing else."""

        def parsed() -> list[Any]:
            return [each.data for each in parse_documents(self.text(path), str(path))]

        expected = copied(parsed())
        where = next(_paths_to(expected, old, key), None)
        if where is not None:
            dig(expected, *where[:-1])[where[-1]] = new

            def change(documents: list[Any]) -> None:
                node: Any = [each for each in documents if each is not None]
                for step in where:
                    node = node[step if isinstance(step, int) else _spellings(node)[step]]
                bring_to(node, old, new)

            self.edit(path, change)
        # An anchor would carry the edit to other places.
        if where is None or not same(parsed(), expected):
            message = "moorage cannot make this edit without changing more of the file."
            fix = "Make it by hand, or write out the anchors here."
            raise Refused(in_file("unwritable-file", Place(str(path)), message, fix))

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


def _paths_to(data: Any, wanted: Json, key: str | None, path: KeyPath = ()) -> Iterator[KeyPath]:
    if data == wanted and path and key in (None, path[-1]):
        yield path
    elif isinstance(data, dict | list):
        for step, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _paths_to(item, wanted, key, (*path, step))


def with_changes(written: Any, before: Any, after: Any) -> Any:
    """`written`, with what differs between `before` and `after`."""
    if same(before, after):
        return written
    if not all(isinstance(each, dict) for each in (written, before, after)):
        return after
    return {
        key: with_changes(written[key], before[key], value)
        if key in written and key in before
        else value
        for key, value in after.items()
        if key in written or key not in before or not same(before[key], value)
    }


def bring_to(node: Any, before: Json, after: Json) -> None:
    """Edit a map of a file from one value to another, and touch only the keys that differ."""
    written = _spellings(node)
    for key in before.keys() - after.keys():
        node.pop(written.get(key, key), None)
    for key, value in after.items():
        old, own = before.get(key), node.get(written.get(key, key))
        if key in before and same(old, value):
            continue
        pairs: list[tuple[Any, Any, Any]] = [(own, old, value)]
        if isinstance(own, list) and isinstance(value, list) and len(own) == len(value):
            pairs = list(zip(own, old or (), value, strict=True))
        if all(isinstance(each, dict) and each for pair in pairs for each in pair):
            for each in pairs:
                bring_to(*each)
        else:
            put(node, **{key: value})


def _spellings(node: Any) -> dict[str, Any]:
    """The editor reads a key such as 404 as a number."""
    return {str(key): key for key in node}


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


def write_files(root: Path, files: Mapping[Path, str | bytes]) -> None:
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
            draft.write_bytes(text.encode() if isinstance(text, str) else text)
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
