"""Refuse a setting of a workload that would do nothing, which is most likely a slip."""

from collections.abc import Iterator

from moorage.base.document import Document
from moorage.base.problems import Problem, suggest
from moorage.kube.images import images_of
from moorage.kube.objects import dig, pod_path, replicas
from moorage.kube.restarters import RELOADED_KINDS
from moorage.model.rendering import is_keyed
from moorage.model.stack import Declared, Workload
from moorage.model.workload_config import Edits


def idle_settings(workload: Workload, declared: list[Declared]) -> Iterator[Problem]:
    config, entry, key = workload.config, workload.entry, workload.key
    names = [each.ref.short for each in declared]
    if config.is_weighted and not _scalable(declared):
        message = f"{key} has no Deployment or StatefulSet whose replicas to divide."
        yield _idle(workload, entry.child("placement", "weights"), message, "Use `clusters`.")
    if config.placement and config.placement.standby and not _scalable(declared):
        yield _idle(workload, entry.child("placement", "standby"), f"{key} does not scale.")
    if config.scheduling and all(pod_path(each.template) is None for each in declared):
        yield _idle(workload, entry.child("scheduling"), f"{key} runs no pods.")
    if config.restart_on_change and not any(each.ref.typed in RELOADED_KINDS for each in declared):
        yield _idle(workload, entry.child("restartOnChange"), f"{key} has no pods that roll.")
    for index, name in enumerate(config.stays_managed):
        if name not in names:
            message = f'{key} has no object "{name}".'
            yield _idle(workload, entry.child("staysManaged", index), message, suggest(name, names))
    yield from _idle_edits(workload, config, entry, declared)
    for name, override in config.overrides.items():
        yield from _idle_edits(workload, override, entry.child("overrides", name), declared)
    yield from _counts_under_weights(workload, declared)


def container_names(declared: list[Declared]) -> set[str]:
    bodies = (body for each in declared for body in (each.template, *each.variants.values()))
    return {name for body in bodies for name in images_of(body)}


def _idle_edits(
    workload: Workload, edits: Edits, block: Document, declared: list[Declared]
) -> Iterator[Problem]:
    key, names = workload.key, [each.ref.short for each in declared]
    for name in edits.patch if edits.patch and is_keyed(edits.patch) else ():
        if name not in names or not isinstance(dig(edits.patch, name), dict):
            message = f'{key} has no object "{name}" that this could patch.'
            yield _idle(workload, block.child("patch", name), message, suggest(name, names))
    known = container_names(declared) if edits.images else set()
    for name in (each for each in edits.images if each not in known):
        message, fix = f'{key} has no container "{name}".', suggest(name, known) or "Remove this."
        yield Problem("unknown-container", key, block.at("images", name), message, fix)
    if edits.replicas is not None and not _scalable(declared):
        yield _idle(workload, block.child("replicas"), f"{key} does not scale.")


def _counts_under_weights(workload: Workload, declared: list[Declared]) -> Iterator[Problem]:
    for each in (each for each in _scalable(declared) if each.schedule.weights is not None):
        for cluster in workload.labels:
            own = replicas(each.variants.get(cluster, each.template)) != replicas(each.template)
            keys = workload.override_keys(cluster)
            named = [k for k in keys if workload.config.overrides[k].replicas is not None]
            if named or (own and keys):
                place = workload.entry.at("overrides", (named or keys)[-1], "replicas")
                message = f"The weights set the replicas of {each.ref} in {cluster}."
                fix = "Remove this, or use `clusters`."
                yield Problem("conflicting-settings", workload.key, place, message, fix)


def _scalable(declared: list[Declared]) -> list[Declared]:
    return [each for each in declared if replicas(each.template) is not None]


def _idle(workload: Workload, at: Document, message: str, fix: str = "Remove this.") -> Problem:
    return Problem("idle-setting", workload.key, at.at(), message, fix)
