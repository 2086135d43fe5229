"""Find a stack's file, and read the config that concerns moorage out of it."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from moorage.base.document import Document, read_document
from moorage.base.problems import CannotRun, Place, Problem, Refused, in_file, suggest
from moorage.kube.objects import dig
from moorage.load.encrypted import with_placeholders

NAMESPACE = "moorage:"
KEYS = (
    "clusters", "controlPlane", "policies", "workloads", "secrets", "waitSeconds", "onDrift",
    "stages", "approve", "prometheus",
)  # fmt: skip


@dataclass(frozen=True)
class Project:
    root: Path
    stack_folder: Path
    """Relative to the root."""
    name: str = ""
    defaults: dict[str, Document] = field(default_factory=dict, repr=False, compare=False)
    """The keys that Pulumi.yaml gives to each stack which lacks them."""
    main: str = ""
    """Where the program is, if not in the root."""

    @classmethod
    def at(cls, root: Path) -> "Project":
        """A folder without a project gets the layout that `discover` writes."""
        for name in ("Pulumi.yaml", "Pulumi.yml"):
            if (root / name).exists():
                document = read_document(root / name, name)
                data = document.data
                folder = Path(str(dig(data, "stackConfigDir") or "."))
                main = str(dig(data, "main") or "")
                return cls(root, folder, str(dig(data, "name")), _defaults(document), main)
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

    def environment_of(self, stack: str) -> Document:
        """The stack file's `environment`, which names ESC environments."""
        path = self.stack_file(stack)
        exists = (self.root / path).exists()
        found = read_document(self.root / path, str(path)) if exists else Document(None, str(path))
        return found.child("environment")

    def read_config(self, stack: str) -> Document:
        """The `config` block, with `[secret]` in place of each encrypted value."""
        path = self.stack_file(stack)
        if not (self.root / path).exists():
            known = suggest(stack, self.stacks()) or "Run `moorage discover` to write one."
            raise Refused(
                in_file("no-stack-file", Place(str(path)), "There is no such stack file.", known)
            )
        return config_of(read_document(self.root / path, str(path)))


def _defaults(project_file: Document) -> dict[str, Document]:
    """A map has to stand under `value` there, and anything else may."""
    blocks = {NAMESPACE + key: project_file.child("config", NAMESPACE + key) for key in KEYS}
    values = {k: e.child("value") if isinstance(e.data, dict) else e for k, e in blocks.items()}
    return {key: each for key, each in values.items() if each.data is not None}


def config_of(stack_file: Document) -> Document:
    config = stack_file.child("config")
    if not isinstance(stack_file.data or {}, dict) or not isinstance(config.data or {}, dict):
        fix = "Start the file with `config:`, and indent the keys under it."
        raise Refused(in_file("no-stack-file", config.at(), "This is not a stack file.", fix))
    return replace(config, data=with_placeholders(config.data or {}))
