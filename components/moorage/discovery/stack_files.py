"""Put clusters and workloads into a stack's files, beside what people have written there."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from moorage.base.document import parse_documents
from moorage.base.problems import Json, Problem, Refused
from moorage.base.yaml_output import as_yaml
from moorage.discovery import scaffold
from moorage.discovery.editing import Draft, child, put, with_changes
from moorage.discovery.entries import Extension, Found
from moorage.discovery.naming import file_for, keys_for
from moorage.discovery.releases import FoundRelease
from moorage.discovery.rendered_files import OBJECTS_FILE, lock_text
from moorage.kube.objects import Ref, dig, replicas
from moorage.kube.patching import merge
from moorage.live.stack_config import load_for_command
from moorage.load.lock import read_lock
from moorage.load.manifests import unpacked
from moorage.load.project import Project
from moorage.model.rendered import LOCK_FILE
from moorage.model.stack import Declared, Stack, Workload

_OF_A_NEW_STACK = {"moorage:onDrift": "leave"}


class StackFiles:
    def __init__(self, project: Project, name: str) -> None:
        self.project, self.name, self.draft = project, name, Draft(project.root)
        self.path = project.stack_file(name)
        self.folder = self.path.stem.removeprefix("Pulumi.")
        self.is_new = not self.draft.exists(self.path)
        self.stack: Stack | None = None if self.is_new else load_for_command(project, name)
        self.listed = self.stack.config.data.get("moorage:workloads") if self.stack else None
        self._config: Json = {}
        self._keys = set(self.stack.workloads if self.stack else ())

    def declared(self) -> dict[str, list[Declared]]:
        by_workload: dict[str, list[Declared]] = {}
        for each in self.stack.objects.values() if self.stack else ():
            by_workload.setdefault(each.workload.key, []).append(each)
        return by_workload

    def add_spec(self, cluster: str, text: str) -> str:
        """Returns the path for the stack file."""
        return self._add_file(f"clusters/{cluster}", text)

    def add_clusters(self, entries: Mapping[str, Json]) -> None:
        """Keys that a cluster's entry has already stay as they are."""

        def change(config: Any) -> None:
            for name, entry in entries.items():
                own = child(child(config, "moorage:clusters"), name)
                put(own, **{key: value for key, value in entry.items() if key not in own})

        if self.is_new:
            self._config |= {"moorage:clusters": dict(entries), **_OF_A_NEW_STACK}
        elif entries:
            self._edit_config(change)
            if self.stack and not (
                self.stack.clusters or "moorage:onDrift" in self.stack.config.data
            ):
                self._edit_config(lambda config: put(config, **_OF_A_NEW_STACK))

    def add_workloads(
        self, found: list[Found], mode_of: Callable[[Found], str]
    ) -> dict[str, Found]:
        keys = keys_for([each.group[0] for each in found], self._keys)
        entries, added, prefix = {}, {}, f"{self.folder}/workloads/"
        for each in sorted(found, key=lambda each: each.group[0]):
            head = each.group[0]
            path = prefix + file_for(head, lambda name: self._is_free(prefix + name))
            self.draft.files[self.project.stack_folder / path] = as_yaml(
                *each.folded.templates.values()
            )
            entries[keys[head]], added[keys[head]] = each.entry(path, mode_of(each)), each
        self._add_entries(entries)
        return added

    def add_releases(self, found: list[FoundRelease]) -> dict[str, Found]:
        """Each gets a folder of objects, files of values, and an entry in the lock."""
        heads = [Ref.named("Release", *each.id, "helm.sh/v1") for each in found]
        keys, entries, locked = keys_for(heads, self._keys), {}, {}
        added = {keys[head]: each for head, each in zip(heads, found, strict=True)}
        for key, each in added.items():
            folder = self._free_name(f"rendered/{key}", "")
            self.draft.files[self._inside(folder) / OBJECTS_FILE] = as_yaml(*each.documents)
            value_files = {
                name: self._add_file("-".join(filter(None, [f"values/{key}", name])), as_yaml(own))
                for name, own in each.values().items()
            }
            entries[key] = each.release_entry(folder, value_files)
            locked[self._inside(folder).as_posix()] = each.locked()
        if locked:
            self.draft.files[Path(LOCK_FILE)] = lock_text(read_lock(self.project.root), locked)
        self._add_entries(entries)
        return dict(added)

    def _add_entries(self, entries: Json) -> None:
        self._keys.update(entries)
        if not entries:
            return
        if isinstance(self.listed, dict):
            self._edit_config(lambda config: put(config["moorage:workloads"], **entries))
            return
        if self.listed is None:
            # Pulumi hands the config over in one variable, whose size the system limits.
            self.listed = self._config["moorage:workloads"] = self._free_name("workloads")
            if not self.is_new:
                self._edit_config(lambda config: put(config, **{"moorage:workloads": self.listed}))
        last = self._inside(self.listed if isinstance(self.listed, str) else self.listed[-1])
        self.draft.extend(
            last / "discovered.yaml" if (self.project.root / last).is_dir() else last, entries
        )

    def edit_workloads(self, changes: Mapping[str, Callable[[Any], None]]) -> None:
        by_file, known = defaultdict(list), self.stack.workloads if self.stack else {}
        for key in changes:
            by_file[self._file_of(known[key])].append(key)

        def change(keys: list[str], is_stack_file: bool, documents: list[Any]) -> None:
            top = _first(documents)
            entries = top["config"]["moorage:workloads"] if is_stack_file else top
            for name in (name for name in entries if str(name) in keys):
                changes[str(name)](entries[name])

        for path, keys in by_file.items():
            self.draft.edit(path, partial(change, keys, path == self.path))

    def replace_entry(self, workload: Workload, entry: Json) -> None:
        path = self._file_of(workload)
        top = parse_documents(self.draft.text(path), str(path))[0].data
        entries = dig(top, "config", "moorage:workloads") if path == self.path else top
        written = dig(entries, workload.key)
        if not isinstance(written, dict):
            message, fix = f"{workload.key} comes from an environment.", "Make the change there."
            raise Refused(
                Problem("unwritable-file", workload.key, workload.entry.at(), message, fix)
            )
        # The loaded entry has its secrets opened, so only what differs is taken from it.
        new = with_changes(written, workload.entry.data, entry)
        self.draft.replace(path, written, new, workload.key)

    def patch_manifest(self, declared: Declared, patch: Json) -> None:
        path, ref = Path(os.path.normpath(declared.source.file)), declared.ref
        documents = (
            e for one in parse_documents(self.draft.text(path), str(path)) for e in unpacked(one)
        )
        written = next(
            each.data
            for each in documents
            if Ref.of(each.data) in (ref, replace(ref, namespace=""))
        )
        self.draft.replace(path, written, merge(written, patch))

    def _file_of(self, workload: Workload) -> Path:
        path = Path(os.path.normpath(workload.entry.file))
        if path.stem == "Pulumi":
            message, fix = f"{workload.key} is every stack's.", "Make the change by hand."
            raise Refused(
                Problem("unwritable-file", workload.key, workload.entry.at(), message, fix)
            )
        return path

    def extended(self, declared: list[Declared], added: list[Extension]) -> Callable[[Any], None]:
        """Raises the total in the manifest, and returns the change of the workload's entry."""
        if more := sum(each.weight or 0 for each in added):
            scalable = next(each for each in declared if replicas(each.template) is not None)
            total = (replicas(scalable.template) or 0) + more
            self.draft.edit(
                Path(os.path.normpath(scalable.source.file)),
                lambda docs: _set_replicas(docs, scalable.ref, total),
            )

        def change(entry: Any) -> None:
            placement = entry["placement"]
            for each in added:
                if each.weight:
                    put(placement["weights"], **{each.cluster: each.weight})
                else:
                    listed = placement["clusters"]
                    put(
                        placement,
                        clusters=[
                            *map(str, [listed] if isinstance(listed, str) else listed),
                            each.cluster,
                        ],
                    )
                if each.override:
                    put(child(entry, "overrides"), **{each.cluster: each.override})

        return change

    def files(self) -> dict[Path, str | bytes]:
        if self.is_new:
            host = next(iter(self._config.get("moorage:clusters") or ["NAME"]))
            text = as_yaml({"config": self._config})
            self.draft.files[self.path] = (
                scaffold.STACK_HEADER + text + scaffold.NEXT_STEP.format(host=host)
            )
        return {**scaffold.project_files(self.project.root), **self.draft.files}

    def _edit_config(self, change: Callable[[Any], None]) -> None:
        if self.draft.text(self.path).strip() in ("", "{}"):
            self.draft.files[self.path] = "config:\n"
        elif not any(
            line.strip() and line.lstrip()[0] != "#"
            for line in self.draft.text(self.path).splitlines()
        ):
            self.draft.files[self.path] = f"{self.draft.text(self.path)}\nconfig:\n"
        self.draft.edit(self.path, lambda documents: change(child(_first(documents), "config")))

    def _inside(self, path: str) -> Path:
        return Path(os.path.normpath(self.project.stack_folder / path))

    def _add_file(self, stem: str, text: str) -> str:
        path = self._free_name(stem)
        self.draft.files[self.project.stack_folder / path] = text
        return path

    def _free_name(self, stem: str, suffix: str = ".yaml") -> str:
        names = (f"{self.folder}/{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in range(1, 1000))
        return next(filter(self._is_free, names))

    def _is_free(self, path: str) -> bool:
        return not self.draft.exists(self.project.stack_folder / path)


def _first(documents: list[Any]) -> Any:
    return next(each for each in documents if each is not None)


def _set_replicas(documents: list[Any], ref: Ref, count: int) -> None:
    for document in documents:
        items = document if isinstance(document, list) else dig(document, "items")
        named = (dig(document, "kind"), dig(document, "metadata", "name")) == (ref.kind, ref.name)
        if isinstance(items, list):
            _set_replicas(items, ref, count)
        elif named and dig(document, "metadata", "namespace") in (None, ref.namespace):
            document["spec"]["replicas"] = count
