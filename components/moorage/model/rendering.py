"""From a manifest, a placement and overrides to the copy that each cluster runs."""

from collections.abc import Mapping

from moorage.base.problems import Json, Problem
from moorage.kube.objects import Ref, built_in_kind, replicas, with_replicas
from moorage.kube.patching import merge
from moorage.model.division import Shares, divide
from moorage.model.scheduling import Scheduling, scheduled
from moorage.model.stack import Declared
from moorage.model.workload_config import Override, WorkloadConfig


def is_keyed(patch: Mapping[str, object]) -> bool:
    """Whether a patch names its objects. No field of an object has a slash in its name."""
    return any("/" in key for key in patch)


def rule_for(config: WorkloadConfig, cluster: str | None = None) -> Scheduling | None:
    override = config.overrides.get(cluster or "")
    own = override.scheduling if override else None
    if config.scheduling and own:
        return config.scheduling.overridden_by(own)
    return own or config.scheduling


def variant(manifest: Json, config: WorkloadConfig, cluster: str | None, is_main: bool) -> Json:
    """The manifest as one cluster gets it, before any division. No cluster gives the template."""
    body = manifest
    if override := config.overrides.get(cluster or ""):
        if patch := _patch(override, Ref.of(manifest), is_main):
            body = merge(body, patch)
        if override.replicas is not None and replicas(body) is not None:
            body = with_replicas(body, override.replicas)
    rule = rule_for(config, cluster)
    return scheduled(body, rule) if rule else body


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


def _patch(override: Override, ref: Ref, is_main: bool) -> Json | None:
    if override.patch and is_keyed(override.patch):
        return override.patch.get(ref.short)
    return override.patch if is_main else None


def autoscaler_conflict(declared: Declared) -> Problem | None:
    """Why the replicas of this object cannot be left to its autoscaler."""
    entry = declared.workload.entry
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
