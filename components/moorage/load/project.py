"""Find a stack's file, and read the config that concerns moorage out of it."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from moorage.base.document import Document, read_document
from moorage.base.problems import CannotRun, Place, Problem, Refused, in_file, suggest
from moorage.kube.objects import dig

NAMESPACE = "moorage:"
KEYS = ("clusters", "controlPlane", "policies", "workloads", "secrets", "waitSeconds")


class Secure(str):
    """A value that the stack file holds encrypted."""


@dataclass(frozen=True)
class Project:
    root: Path
    stack_folder: Path
    """Relative to the root."""

    @classmethod
    def at(cls, root: Path) -> "Project":
        """A folder without a project gets the layout that `discover` writes."""
        for name in ("Pulumi.yaml", "Pulumi.yml"):
            if (root / name).exists():
                folder = dig(read_document(root / name, name).data, "stackConfigDir")
                return cls(root, Path(str(folder or ".")))
        return cls(root, Path("stacks"))

    @property
    def base(self) -> Path:
        return self.root / self.stack_folder

    @property
    def label_prefix(self) -> str:
        return "" if self.stack_folder == Path() else f"{self.stack_folder}/"

    def stacks(self) -> list[str]:
        return sorted(
            {path.stem.removeprefix("Pulumi.") for path in self.base.glob("Pulumi.*.y*ml")}
        )

    def stack_file(self, stack: str) -> Path:
        """Relative to the root."""
        name = stack.rpartition("/")[2]
        if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]*", name):
            fix = "Use letters, digits, hyphens, underscores and dots."
            raise CannotRun(
                Problem("invalid-name", stack, None, f'"{stack}" is not a stack name.', fix)
            )
        short = self.stack_folder / f"Pulumi.{name}.yml"
        return short if (self.root / short).exists() else short.with_suffix(".yaml")

    def read_config(self, stack: str) -> Document:
        """The `config` block, with `[secret]` in place of each encrypted value."""
        path = self.stack_file(stack)
        if not (self.root / path).exists():
            known = suggest(stack, self.stacks()) or "Run `moorage discover` to write one."
            raise Refused(
                in_file("no-stack-file", Place(str(path)), "There is no such stack file.", known)
            )
        return config_of(read_document(self.root / path, str(path)))


def config_of(stack_file: Document) -> Document:
    config = stack_file.child("config")
    if not isinstance(stack_file.data or {}, dict) or not isinstance(config.data or {}, dict):
        fix = "Start the file with `config:`, and indent the keys under it."
        raise Refused(in_file("no-stack-file", config.at(), "This is not a stack file.", fix))
    return replace(config, data=_revealed(config.data or {}, None))


def with_engine_values(config: Document, text_of: Callable[[str], str | None]) -> Document:
    """Take secrets from Pulumi, and each key that it was given by other means than the file.

    Otherwise the file wins: Pulumi has already read an unquoted `1.30` as 1.3.
    """
    data = dict(config.data)
    for key in (NAMESPACE + name for name in KEYS):
        if (text := text_of(key)) is not None:
            given = _decoded(text)
            data[key] = _revealed(data[key], given) if _agree(data.get(key), given) else given
    return replace(config, data=data)


def _decoded(text: str) -> Any:
    """Pulumi hands a map or a list over as JSON, and text as it is."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def _revealed(written: Any, given: Any) -> Any:
    if isinstance(written, Secure) or (isinstance(written, dict) and set(written) == {"secure"}):
        return (
            Secure("[secret]")
            if given is None
            else given
            if isinstance(given, dict)
            else Secure(given)
        )
    if isinstance(written, dict):
        return {key: _revealed(value, dig(given, key)) for key, value in written.items()}
    if isinstance(written, list):
        return [_revealed(item, dig(given, index)) for index, item in enumerate(written)]
    return written


def _agree(written: Any, given: Any) -> bool:
    """Whether the engine's value can be a reading of the written one."""
    if isinstance(written, Secure):
        return True
    if isinstance(written, dict) and isinstance(given, dict):
        keys = written.keys() | given.keys()
        return all(_agree(written.get(key), given.get(key)) for key in keys)
    if isinstance(written, list) and isinstance(given, list):
        return len(written) == len(given) and all(map(_agree, written, given))
    if written in (None, {}, []) or given in (None, {}, []):
        return not written and not given
    if isinstance(written, str) and isinstance(given, str):
        return written == given
    return not isinstance(written, dict | list) and not isinstance(given, dict | list)


def holds_secrets(value: Any) -> bool:
    children = (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    )
    return isinstance(value, Secure) or any(map(holds_secrets, children))
