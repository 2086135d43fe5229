"""What a step does to pods."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from moorage.base.findings import Finding
from moorage.base.problems import Json
from moorage.kube import node_filters as filters
from moorage.kube.comparing import Difference
from moorage.kube.defaults import with_defaults
from moorage.kube.health import held_back, ready_pods, wanted_pods
from moorage.kube.objects import Ref, built_in_kind, dig, pod_spec, replicas
from moorage.kube.references import needs
from moorage.plan.workloads.causes import for_fingerprint, is_about_nodes, place_of
from moorage.plan.workloads.steps import CopyStep, Effect, Phase, Step, Verdict
from moorage.plan.workloads.surroundings import Surroundings

_WORDS = {
    "adopt": "adopted as it runs",
    "take over": "taken over by Karmada as it runs",
    "release": "let go; it stays as it is",
    "keep": "",
    "observe": "",
}
_ONE_WRITER = ("ReadWriteOnce", "ReadWriteOncePod")
_NEVER_PODS: dict[str | None, str] = {
    "ConfigMap": "running pods see it late or, in their environment, not until they restart",
    "Secret": "running pods see it late or, in their environment, not until they restart",
    "CronJob": "only future Jobs change",
    "HorizontalPodAutoscaler": "the autoscaler may then scale",
}


def with_verdict(step: Step, around: Surroundings | None) -> Step:
    """Add what the step does to pods, and the line that causes it."""
    verdict, declared = _verdict(step, around), step.declared
    if declared and not step.quiet:
        place = place_of(declared, step.cluster, verdict.cause)
        if step.action in ("adopt", "take over"):
            place = declared.workload.entry.at("mode")
        elif step.phase == Phase.LEAVING or step.action == "hold":
            place = declared.workload.entry.at("placement")
        verdict = replace(verdict, place=place)
    grows = (verdict.after or 0) > (verdict.before or 0)
    restarts = verdict.effect in ("rolling restart", "outage")
    ready = step.must_be_ready or grows or restarts or step.action in ("create", "replace")
    return replace(step, verdict=verdict, must_be_ready=ready)


def guard_outage(step: CopyStep) -> Iterator[Finding]:
    """Refuse an update during which no pod would be ready. A replacement has its own word."""
    verdict = step.verdict
    if verdict.effect == "outage" and step.action != "replace" and verdict.cause:
        message = (
            f"{step.ref} goes down in {step.cluster}: {verdict.reason}. {verdict.cause.describe()}."
        )
        fix = "Revert it, or first let it roll without a gap."
        problem = step.refusal("outage", verdict.place, message, fix)
        change = [step.cluster, str(step.ref), for_fingerprint(step.changes)]
        yield step.declared.workload.allow.judge("outage", change, problem)


def _verdict(step: Step, around: Surroundings | None) -> Verdict:
    live, target = step.live, step.target
    before = wanted_pods(live) if live else None
    if step.action in _WORDS:
        return Verdict("unchanged", before, before, reason=_WORDS[step.action])
    if step.action == "hold":
        reason = f"held; {len(step.changes)} changes wait" if step.changes else ""
        return Verdict(
            "unchanged", before, before, reason=reason, cause=next(iter(step.changes), None)
        )
    if target is None:
        late = ", once the other clusters are ready" if step.declared else ""
        return Verdict("deletion", before, None if before is None else 0, reason=f"deleted{late}")
    if step.action == "drain":
        reason = "drained, once the other clusters are ready"
        return Verdict("scales" if before else "unchanged", before, 0, reason=reason)
    after = _pods_after(step, target, around)
    if live is None:
        if step.uncertain:
            return Verdict(
                "scales" if after else "unchanged",
                0 if after else None,
                None,
                reason="created, if Karmada chooses this cluster",
            )
        return Verdict(
            "scales" if after else "unchanged",
            None if after is None else 0,
            after,
            reason="created",
        )
    if step.action == "replace":
        down = bool(before) or step.ref.kind in ("Service", "PersistentVolumeClaim")
        effect: Effect = (
            "deletion"
            if step.ref.kind == "PersistentVolumeClaim"
            else "outage"
            if down
            else "unchanged"
        )
        return Verdict(
            effect,
            before,
            after,
            0 if before else None,
            "deleted and created again",
            step.changes[0],
        )
    return _updated(step, live, with_defaults(target), before, after, around)


def _pods_after(step: Step, target: Json, around: Surroundings | None) -> int | None:
    kind = built_in_kind(target)
    if kind == "DaemonSet":
        if step.live and not any(map(is_about_nodes, step.changes)):
            return wanted_pods(step.live)
        spec = pod_spec(target) or {}
        return (
            len(filters.usable(spec, around.running, daemon=True))
            if around and around.known
            else None
        )
    if kind == "Job":
        spec = with_defaults(target)["spec"]
        if spec["suspend"]:
            return 0
        resumes = step.live is None or step.action == "replace" or dig(step.live, "spec", "suspend")
        most = min(spec["parallelism"], spec.get("completions") or spec["parallelism"])
        return int(most) if resumes or (step.live and wanted_pods(step.live)) else 0
    return 1 if kind == "Pod" else replicas(target)


def _updated(
    step: Step,
    live: Json,
    target: Json,
    before: int | None,
    after: int | None,
    around: Surroundings | None,
) -> Verdict:
    kind, changes = built_in_kind(live), step.changes
    count = next((each for each in changes if each.path == ("spec", "replicas")), None)
    if kind == "Pod":
        image = next((each for each in changes if each.path[-1] == "image"), None)
        if image and ready_pods(live):
            return Verdict(
                "outage", 1, 1, 0, "its container restarts, and it has no second pod", image
            )
    cause = (
        _rollout_cause(live, target, changes)
        if kind in ("Deployment", "StatefulSet", "DaemonSet")
        else None
    )
    replaced = min(before or 0, after if after is not None else before or 0)
    waiting = held_back({**target, "status": live.get("status")})
    if cause and replaced > waiting:
        fewest, why = _fewest_ready(
            step, live, target, after if after is not None else before or 0, around
        )
        if fewest <= 0 and ready_pods(live):
            return Verdict("outage", before, after, 0, why, cause)
        return Verdict("rolling restart", before, after, max(fewest, 0), "", cause)
    if before != after:
        late = ", once the other clusters are ready" if step.phase == Phase.SHRINKING else ""
        reason = f"scales {'up' if (after or 0) > (before or 0) else 'down'}{late}"
        return Verdict("scales", before, after, reason=reason, cause=count or cause or changes[0])
    reason = (
        "its pods keep their old template for now"
        if cause and replaced
        else _NEVER_PODS.get(kind, "")
    )
    if not kind:
        reason = "what its operator does next is not known"
    return Verdict(
        "unchanged", before, after, reason=reason or "updated in place", cause=cause or changes[0]
    )


def _rollout_cause(live: Json, target: Json, changes: Sequence[Difference]) -> Difference | None:
    """A new pod template, or the release of one that was held back."""
    if edit := next((each for each in changes if each.path[:2] == ("spec", "template")), None):
        return edit
    updated = dig(
        live,
        "status",
        "updatedNumberScheduled" if live["kind"] == "DaemonSet" else "updatedReplicas",
    )
    due = (wanted_pods(live) or 0) - held_back({**target, "status": live.get("status")})
    releases = (each for each in changes if each.path[1:2] in (("paused",), ("updateStrategy",)))
    return next(releases, None) if (updated or 0) < due and held_back(live) else None


def _fewest_ready(
    step: Step, live: Json, target: Json, after: int, around: Surroundings | None
) -> tuple[int, str]:
    """With the reason that applies if it is 0."""
    ready, spec = ready_pods(live) or 0, target["spec"]
    moved = any(map(is_about_nodes, step.changes))
    if live["kind"] == "StatefulSet":
        return min(
            ready, after
        ) - 1, "a StatefulSet stops a pod before it starts the new one, and this has no other"
    if live["kind"] == "DaemonSet":
        rolling = spec["updateStrategy"].get("rollingUpdate") or {}
        staying = after
        if moved and around and around.known:
            old = filters.usable(pod_spec(live) or {}, around.running, daemon=True)
            staying = len(filters.usable(pod_spec(target) or {}, old, daemon=True))
        surge = _share(rolling.get("maxSurge", 0), after, math.ceil)
        down = 0 if surge else max(1, _share(rolling.get("maxUnavailable", 1), after, math.ceil))
        # New nodes' pods count as unavailable, so the old ones wait for them.
        fewest = min(ready, staying, after - down)
        return (
            fewest,
            "a DaemonSet stops its pods before it starts the new ones, and none would be left",
        )
    if spec["strategy"]["type"] == "Recreate":
        return 0, "its strategy is Recreate, which stops every pod first"
    if moved and around and (claim := _single_writer_claim(target, around)):
        return 0, f"the disk of {claim} attaches to one node, so the old pod has to stop first"
    rolling = spec["strategy"]["rollingUpdate"]
    surge, down = (
        _share(rolling["maxSurge"], after, math.ceil),
        _share(rolling["maxUnavailable"], after, math.floor),
    )
    down = down if surge else max(down, 1)
    why = (
        "maxUnavailable lets every pod stop at once"
        if surge
        else "maxSurge is 0, so the old pod stops first"
    )
    return min(ready, after - down), why


def _single_writer_claim(target: Json, around: Surroundings) -> Ref | None:
    for need in needs(target):
        modes = dig(around.facts.objects.get(need.ref), "spec", "accessModes") or ()
        if (
            need.ref.kind == "PersistentVolumeClaim"
            and modes
            and all(m in _ONE_WRITER for m in modes)
        ):
            return need.ref
    return None


def _share(value: int | str, total: int, rounded: Callable[[float], int]) -> int:
    if isinstance(value, str):
        digits = value.removesuffix("%")
        return rounded(int(digits) * total / 100) if digits.isdigit() else 0
    return value
