"""What the readers of a stack's parts share: where paths start, and the errors so far."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from moorage.base.codes import Code
from moorage.base.document import Document
from moorage.base.problems import Place, Problem, Refused, refuse_if_any
from moorage.load.manifests import malformed, read_objects


@dataclass
class Loader:
    base: Path
    prefix: str
    """What messages put before a path that is relative to `base`."""
    root: Path
    """The project's folder."""
    partial: bool = False
    """The config may have more than can be seen here."""
    problems: list[Problem] = field(default_factory=list)

    def refuse(self, code: Code, subject: str, place: Place, message: str, fix: str) -> None:
        self.problems.append(Problem(code, subject, place, message, fix))

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except Refused as error:
            self.problems += error.problems

    def entries(self, block: Document, name: str) -> dict[str, Document]:
        if not isinstance(block.data, dict | None):
            self.refuse(
                "invalid-value",
                name,
                block.at(),
                f"{name} is not a map.",
                "Write each entry as `name: {...}`.",
            )
            return {}
        return {key: block.child(key) for key in block.data or {}}

    def objects(self, block: Document) -> list[Document]:
        """The objects that a path, or a list of paths and objects, stands for."""
        listed = isinstance(block.data, list)
        items = [block.child(i) for i in range(len(block.data))] if listed else [block]
        found: list[Document] = []
        for item in items if block.data is not None else ():
            with self.collecting():
                found += self._objects_of(item)
        return found

    def _objects_of(self, item: Document) -> list[Document]:
        if not isinstance(item.data, str):
            refuse_if_any(malformed(item))
            return [item]
        label = self.prefix + item.data
        if found := read_objects(self.base / item.data, label, item.at()):
            return found
        # A file that was emptied by accident must not read as a removal.
        raise Refused(
            Problem(
                "no-objects",
                label,
                item.at(),
                f"{label} holds no object.",
                "Fill it, or remove this.",
            )
        )
