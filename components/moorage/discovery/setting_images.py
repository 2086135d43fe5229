"""`set image`: put images into a workload's entry, and see which clusters do not get them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from moorage.base.document import Document
from moorage.base.problems import Problem, Refused, refuse_if_any, suggest, warning
from moorage.base.section import validate
from moorage.discovery.stack_files import StackFiles
from moorage.kube.images import images_of
from moorage.kube.patching import merge
from moorage.load.check_settings import container_names
from moorage.model.rendering import variant
from moorage.model.stack import Declared, Stack, Workload
from moorage.model.workload_config import WorkloadConfig


def objects_of(stack: Stack, key: str, stack_name: str) -> list[Declared]:
    if key not in stack.workloads:
        message = f'The stack {stack_name} has no workload "{key}".'
        fix = suggest(key, stack.workloads)
        raise Refused(Problem("not-found", key, stack.at("workloads"), message, fix))
    return [each for each in stack.objects.values() if each.workload.key == key]


def promoted_images(source: list[Declared], target: list[Declared], name: str) -> dict[str, str]:
    """What the stack `name` runs in the containers that both have. Its clusters have to agree."""
    workload, wanted = source[0].workload, container_names(target)
    found: dict[str, dict[str, str]] = {}
    for cluster, body in (pair for each in source for pair in each.variants.items()):
        for container, image in images_of(body).items():
            if container in wanted:
                found.setdefault(container, {}).setdefault(image, cluster)
    for container, images in found.items():
        if len(images) > 1:
            listed = " and ".join(f"{image} in {cluster}" for image, cluster in images.items())
            message, fix = (
                f"In {name}, {container} has {listed}.",
                "Name the image: CONTAINER=IMAGE.",
            )
            raise Refused(
                Problem("conflicting-settings", workload.key, workload.entry.at(), message, fix)
            )
    if not found:
        message = f"{workload.key} in {name} has none of this stack's containers."
        raise Refused(Problem("unknown-container", workload.key, workload.entry.at(), message))
    return {container: next(iter(images)) for container, images in found.items()}


def set_images(
    files: StackFiles, declared: list[Declared], images: Mapping[str, str], only: str | None
) -> tuple[dict[str, str], list[Problem]]:
    """`only` is a cluster or `label=value`. Returns the images that change, and the warnings."""
    workload, known = declared[0].workload, container_names(declared)
    refuse_if_any(
        Problem(
            "unknown-container",
            name,
            workload.entry.at(),
            f'{workload.key} has no container "{name}".',
            suggest(name, known),
        )
        for name in images
        if name not in known
    )
    clusters = _clusters(workload, declared, only)
    running = [(c, body) for each in declared for c, body in each.variants.items() if c in clusters]
    bodies = [body for _, body in running] if only else [each.template for each in declared]
    having = [images_of(each) for each in bodies]
    changed = {
        name: image
        for name, image in images.items()
        if {each[name] for each in having if name in each} != {image}
    }
    edit = {"overrides": {only: {"images": changed}}} if only else {"images": changed}
    entry = merge(workload.entry.data, edit) if changed else workload.entry.data
    config = validate(
        WorkloadConfig, Document(entry, workload.entry.file, workload.entry.line), workload.key
    )
    if changed:
        files.replace_entry(workload, entry)
    return changed, list(_hidden(replace(workload, config=config), declared, images, clusters))


def _clusters(workload: Workload, declared: list[Declared], only: str | None) -> list[str]:
    placed = list(dict.fromkeys(name for each in declared for name in each.variants))
    if chosen := [name for name in placed if only is None or workload.selects(only, name)]:
        return chosen
    labelled = (f"{k}={v}" for name in placed for k, v in workload.labels[name].items())
    message = f'{workload.key} runs in no cluster that "{only}" names.'
    fix = suggest(str(only), {*placed, *labelled})
    raise Refused(
        Problem("unknown-cluster", str(only), workload.entry.at("placement"), message, fix)
    )


def _hidden(
    workload: Workload, declared: list[Declared], images: Mapping[str, str], clusters: list[str]
) -> Iterator[Problem]:
    for each in declared:
        for cluster in (name for name in clusters if name in each.variants):
            keys, manifest = (
                workload.override_keys(cluster),
                each.differences.applied(each.source.data, cluster),
            )
            gets = images_of(variant(manifest, workload.config, keys, each.is_main))
            for name in (name for name in images if gets.get(name, images[name]) != images[name]):
                message = f"{cluster} keeps {gets[name]} for {name}, since an override sets that."
                fix = f"Remove it there, or run this again with -C {cluster}."
                yield warning(
                    "override-wins", cluster, workload.entry.at("overrides", keys[-1]), message, fix
                )
