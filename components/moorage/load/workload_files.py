"""The entries of `moorage:workloads`: a map, or the files and folders that hold one."""

from collections.abc import Iterator
from pathlib import Path

from moorage.base.document import Document, read_document
from moorage.base.problems import Problem, Refused, warning
from moorage.load.loader import Loader
from moorage.load.manifests import SUFFIXES

_KEY = "moorage:workloads"


def workload_entries(
    loader: Loader, block: Document, warnings: list[Problem]
) -> dict[str, Document]:
    """Each entry by its key. Adds a warning for each file or folder that is empty."""
    entries: dict[str, Document] = {}
    for part in _parts(loader, block):
        if part.data is None:
            message = "This is empty, which lets go of every workload that it held."
            fix = "Restore it. If you mean it, write {}."
            warnings.append(warning("empty-stack", part.file, part.at(), message, fix))
        for key, entry in loader.entries(part, _KEY).items():
            if (first := entries.setdefault(key, entry)) is not entry:
                message = f"The workload {key} is also at {first.at()}."
                loader.refuse("duplicate-key", key, entry.at(), message, "Rename one of the two.")
    return entries


def files_in(folder: Path) -> list[Path]:
    """Only those directly in it, so that manifests can lie in folders below."""
    found = (each for each in sorted(folder.iterdir()) if not each.name.startswith("."))
    return [each for each in found if each.suffix.lower() in SUFFIXES and not each.is_dir()]


def _parts(loader: Loader, block: Document) -> Iterator[Document]:
    if not isinstance(block.data, str | list):
        yield block
        return
    listed = [block] if isinstance(block.data, str) else [*map(block.child, range(len(block.data)))]
    for item in listed or [Document(None, block.file, block.line)]:
        with loader.collecting():
            yield from _read(loader, item) if item.data is not None else [item]


def _read(loader: Loader, item: Document) -> list[Document]:
    if not isinstance(item.data, str):
        message, fix = f"An item of {_KEY} is not a path.", "Name a file or a folder."
        raise Refused(Problem("invalid-value", _KEY, item.at(), message, fix))
    path, label = loader.base / item.data, loader.prefix + item.data
    if not path.is_dir():
        return [read_document(path, label, item.at())]
    found = []
    for file in files_in(path):
        with loader.collecting():
            found.append(read_document(file, f"{label.rstrip('/')}/{file.name}", item.at()))
    return found if files_in(path) else [Document(None, item.file, item.line)]
