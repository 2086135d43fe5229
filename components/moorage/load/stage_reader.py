"""Read `moorage:stages`, `moorage:approve`, and the Jobs that verify a rollout."""

import re
from collections.abc import Iterator, Mapping

from moorage.base.document import Document
from moorage.base.problems import Json, Place, suggest
from moorage.base.section import validate
from moorage.kube.cleaning import content
from moorage.kube.objects import Ref, built_in_kind, dig
from moorage.load.loader import Loader
from moorage.model.stack import Declared, Workload
from moorage.model.stage_config import LAST_STAGE, StageConfig
from moorage.model.stages import Stage, Stages
from moorage.model.workload_config import ClusterConfig

_WORD = re.compile(r"[A-Za-z0-9_.-]+:[0-9a-f]{6}")


def read_stages(
    loader: Loader,
    blocks: tuple[Document, Document],
    clusters: Mapping[str, ClusterConfig],
    objects: Mapping[Ref, Declared],
) -> Stages:
    """`blocks` are those of `moorage:stages` and of `moorage:approve`."""
    order = list(_named_stages(loader, blocks[0], clusters))
    taken = {name for stage in order for name in stage.clusters}
    if order and (rest := tuple(name for name in clusters if name not in taken)):
        name = LAST_STAGE if all(each.name != LAST_STAGE for each in order) else "(the others)"
        order.append(Stage(StageConfig.model_construct(name=name), rest, blocks[0].at()))
    jobs = {
        each.workload.key: job
        for each in objects.values()
        if each.is_main and (job := _verify_job(loader, each.workload, each.ref.namespace))
    }
    return Stages(tuple(order), dict(_words(loader, blocks[1])), jobs)


def _named_stages(
    loader: Loader, block: Document, clusters: Mapping[str, ClusterConfig]
) -> Iterator[Stage]:
    # Read as absent, a key that lost its lines would send a change to every cluster at once.
    if not isinstance(block.data, list):
        if block.data is not None:
            message = "moorage:stages is not a list."
            fix = "Write each stage as `- {name: canary, clusters: [...]}`, or [] for none."
            loader.refuse("invalid-value", "moorage:stages", block.at(), message, fix)
        return
    names: set[str] = set()
    stage_of: dict[str, str] = {}
    for index in range(len(block.data)):
        entry = block.child(index)
        with loader.collecting():
            config = validate(StageConfig, entry, f"moorage:stages.{index}")
            if config.name in names:
                message = f'Two stages are named "{config.name}".'
                loader.refuse(
                    "duplicate-key", config.name, entry.at("name"), message, "Rename one."
                )
            names.add(config.name)
            own = dict(_clusters_of(loader, config, entry, clusters))
            for name, place in own.items():
                if (first := stage_of.setdefault(name, config.name)) != config.name:
                    message = f"{name} is in the stages {first} and {config.name}."
                    loader.refuse("conflicting-settings", name, place, message, "Keep it in one.")
            if own:
                yield Stage(config, tuple(own), entry.at())


def _clusters_of(
    loader: Loader, config: StageConfig, entry: Document, clusters: Mapping[str, ClusterConfig]
) -> Iterator[tuple[str, Place]]:
    if (wanted := config.cluster_labels) is not None:
        place = entry.at("clusterLabels")
        named = [
            (n, place) for n, each in clusters.items() if wanted.items() <= each.labels.items()
        ]
    else:
        named = [(n, entry.at("clusters", at)) for at, n in enumerate(config.clusters or ())]
    if not named:
        message, fix = f"The stage {config.name} has no cluster.", "Correct it, or remove it."
        loader.refuse("unknown-cluster", config.name, entry.at(), message, fix)
    for name, place in named:
        if name in clusters:
            yield name, place
        else:
            message = f'There is no cluster "{name}" in moorage:clusters.'
            fix = suggest(name, clusters) or "Add it."
            loader.refuse("unknown-cluster", name, place, message, fix)


def _words(loader: Loader, block: Document) -> Iterator[tuple[str, Place]]:
    listed = isinstance(block.data, list)
    for item in [block.child(at) for at in range(len(block.data))] if listed else [block]:
        if isinstance(item.data, str) and _WORD.fullmatch(item.data):
            yield item.data, item.at()
        elif item.data is not None:
            message, fix = "This approves no change.", "Copy the review's word, such as eu:3f9a1c."
            loader.refuse("invalid-value", "moorage:approve", item.at(), message, fix)


def _verify_job(loader: Loader, workload: Workload, namespace: str) -> Json | None:
    block = workload.entry.child("rollout", "verify")
    if not (workload.config.rollout.verify is not None and (found := loader.objects(block))):
        return None
    if [built_in_kind(each.data) for each in found] != ["Job"]:
        message, fix = "`verify` does not hold one Job.", "Give it a file with just that."
        loader.refuse("wrong-kind", workload.key, block.at(), message, fix)
        return None
    job, config = content(found[0].data), workload.config
    written = dig(job, "metadata", "namespace")
    job["metadata"]["namespace"] = (
        config.target_namespace or written or namespace or config.namespace
    )
    return job
