"""From a manifest, a placement and overrides to the copy that each cluster runs."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

from moorage.base.problems import Json, Problem
from moorage.kube.images import with_images
from moorage.kube.objects import Ref, built_in_kind, replicas, with_replicas
from moorage.kube.patching import merge
from moorage.model.division import Shares, divide
from moorage.model.scheduling import Scheduling, scheduled
from moorage.model.stack import Declared
from moorage.model.workload_config import Edits, WorkloadConfig


def is_keyed(patch: Mapping[str, object]) -> bool:
    """Whether a patch names its objects. No field of an object has a slash in its name."""
    return any("/" in key for key in patch)


def rule_for(config: WorkloadConfig, keys: Sequence[str] = ()) -> Scheduling | None:
    rules = [each.scheduling for each in layers(config, keys) if each.scheduling]
    return reduce(Scheduling.overridden_by, rules) if rules else None


def layers(config: WorkloadConfig, keys: Sequence[str]) -> list[Edits]:
    """The workload's own edits, then those of these keys of `overrides`."""
    return [config, *(config.overrides[key] for key in keys)]


def variant(manifest: Json, config: WorkloadConfig, keys: Sequence[str], is_main: bool) -> Json:
    """The manifest under these overrides, before any division. No override gives the template."""
    body, rule = edited(manifest, layers(config, keys), is_main), rule_for(config, keys)
    return scheduled(body, rule) if rule else body


def edited(manifest: Json, edits: Iterable[Edits], is_main: bool) -> Json:
    """Apply each layer's patch, images and count. Scheduling comes after all of them."""
    body = manifest
    for layer in edits:
        if patch := patch_for(layer, Ref.of(manifest), is_main):
            body = merge(body, patch)
        body = with_images(body, layer.images)
        if layer.replicas is not None and replicas(body) is not None:
            body = with_replicas(body, layer.replicas)
    return body


def answers(declared: Declared, uid: str | None = None) -> tuple[Shares, ...]:
    """The divisions that Karmada may choose; none for an object that is not divided."""
    schedule, total = declared.schedule, replicas(declared.template)
    if schedule.weights is None or schedule.open_reason or not total:
        return ()
    return divide(total, schedule.weights, uid)


def copies(declared: Declared, shares: Shares | None) -> dict[str, Json]:
    """A cluster without a share gets no copy."""
    if shares is None:
        return dict(declared.variants)
    return {name: with_replicas(declared.variants[name], count) for name, count in shares.items()}


def patch_for(layer: Edits, ref: Ref, is_main: bool) -> Json | None:
    if layer.patch and is_keyed(layer.patch):
        return layer.patch.get(ref.short)
    return layer.patch if is_main else None


def autoscaler_conflict(declared: Declared) -> Problem | None:
    """Why the replicas of this object cannot be left to its autoscaler."""
    entry = declared.workload.entry
    if declared.standby:
        message = f"An autoscaler owns the replicas of {declared.ref}, and would not start from 0."
        place, fix = entry.at("placement", "standby"), "Place it there under `clusters`."
        return Problem("autoscaler-conflict", str(declared.ref), place, message, fix)
    if declared.schedule.weights is not None:
        message = f"An autoscaler owns the replicas of {declared.ref}, so they cannot be divided."
        return Problem(
            "autoscaler-conflict",
            str(declared.ref),
            entry.at("placement", "weights"),
            message,
            "Use `clusters`.",
        )
    if declared.mode == "federated" and built_in_kind(declared.template) != "Deployment":
        message = f"Karmada would undo what the autoscaler of {declared.ref} does."
        fix = "Keep it `managed`: Karmada leaves only a Deployment's replicas alone."
        return Problem("autoscaler-conflict", str(declared.ref), entry.at("mode"), message, fix)
    return None
