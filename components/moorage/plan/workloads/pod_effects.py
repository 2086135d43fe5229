"""What a step does to pods. "Unchanged" is said only where that is known."""

from collections.abc import Sequence
from dataclasses import replace

from moorage.base.problems import Json
from moorage.kube import node_filters as filters
from moorage.kube.comparing import Difference
from moorage.kube.custom_health import runs_custom_pods
from moorage.kube.defaults import with_defaults
from moorage.kube.harmless import PASSIVE_KINDS, is_harmless
from moorage.kube.health import held_back, ready_pods, wanted_pods
from moorage.kube.mutability import needing_replacement
from moorage.kube.objects import built_in_kind, dig, pod_spec, replicas
from moorage.kube.rolling import ordinals
from moorage.kube.storage import adopts_its_pods
from moorage.plan.workloads.causes import is_about_nodes, place_of
from moorage.plan.workloads.config_restarts import config_mark
from moorage.plan.workloads.restarts import restart, restart_by_others
from moorage.plan.workloads.steps import Effect, Phase, RemovalStep, Step, Verdict
from moorage.plan.workloads.surroundings import Surroundings

_WORDS = {
    "adopt": "adopted as it runs",
    "take over": "taken over by Karmada as it runs",
    "release": "let go; it stays as it is",
    "keep": "",
    "observe": "",
}


def with_verdict(step: Step, around: Surroundings | None) -> Step:
    """Add what the step does to pods, and the line that causes it."""
    verdict, declared = _verdict(step, around), step.declared
    if declared and not step.quiet:
        place = place_of(declared, step.cluster, verdict.cause)
        if step.action in ("adopt", "take over") or verdict.cause in step.admitted:
            place = declared.workload.entry.at("mode")
        elif step.phase == Phase.LEAVING or step.action == "hold":
            place = declared.workload.entry.at("placement")
        if step.live and step.target and config_mark(step.target) != config_mark(step.live):
            source = str(config_mark(step.target)).rpartition(":")[0]
            why = "; ".join(filter(None, [verdict.reason, f"{source} changes (restartOnChange)"]))
            verdict = replace(verdict, reason=why)
            if len(step.changes) == 1:
                place = declared.workload.entry.at("restartOnChange")
        verdict = replace(verdict, place=place)
    grows = (verdict.after or 0) > (verdict.before or 0)
    restarts = verdict.effect in ("rolling restart", "outage") or _rolls_custom_pods(step)
    ready = (
        step.must_be_ready
        or (grows and not step.is_stuck)
        or restarts
        or step.action in ("create", "replace")
    )
    return replace(step, verdict=verdict, must_be_ready=ready)


def _rolls_custom_pods(step: Step) -> bool:
    """Tell whether a step gives a new pod template to a custom resource."""
    if not (step.action == "update" and step.target and runs_custom_pods(step.target)):
        return False
    return any(change.path[:2] == ("spec", "template") for change in step.changes)


def _verdict(step: Step, around: Surroundings | None) -> Verdict:
    live, target = step.live, step.stored or step.target
    before = wanted_pods(live) if live else None
    if step.action in _WORDS and not step.admitted:
        if step.unfinished:
            reason = f"an earlier rollout is not finished, and is awaited: {step.unfinished}"
            return Verdict("not known", before, before, reason=reason)
        return Verdict("unchanged", before, before, reason=_WORDS[step.action])
    if step.action == "hold":
        reason = f"held; {len(step.changes)} changes wait" if step.changes else ""
        return Verdict(
            "unchanged", before, before, reason=reason, cause=next(iter(step.changes), None)
        )
    if step.target is None or target is None:
        at_once = isinstance(step, RemovalStep) and step.by_karmada
        late = ", once the other clusters are ready" if step.declared and not at_once else ""
        return Verdict("deletion", before, None if before is None else 0, reason=f"deleted{late}")
    if step.action == "drain":
        reason = "drained, once the other clusters are ready"
        return Verdict("scales" if before else "unchanged", before, 0, reason=reason)
    step = replace(step, changes=[*step.changes, *step.admitted])
    after = _pods_after(step, target, around)
    if live is None:
        return _created(step, target, after)
    if step.action == "replace" and adopts_its_pods(live, target):
        return _replaced_around_its_pods(step, live, target, around)
    if step.action == "replace":
        kind = built_in_kind(live)
        effect: Effect = "unchanged" if kind in PASSIVE_KINDS or after == 0 else "not known"
        if before or kind in ("Service", "PersistentVolumeClaim"):
            effect = "deletion" if kind == "PersistentVolumeClaim" else "outage"
        elif after:
            effect = "scales"
        reason = "deleted and created again"
        return Verdict(effect, before, after, 0 if before else None, reason, step.changes[0])
    return _updated(step, live, with_defaults(target), before, after, around)


def _replaced_around_its_pods(
    step: Step, live: Json, target: Json, around: Surroundings | None
) -> Verdict:
    """Judge a StatefulSet that is created again. Its pods see only the fields that can change."""
    count = wanted_pods(live)
    fixed = needing_replacement(live, step.changes)
    others = [change for change in step.changes if change not in fixed]
    reason = "deleted and created again, around its pods"
    if not others:
        return Verdict("unchanged", count, count, reason=reason, cause=fixed[0])
    as_update = replace(step, changes=others)
    verdict = _updated(as_update, live, with_defaults(target), count, replicas(target), around)
    return replace(verdict, reason="; ".join(filter(None, [reason, verdict.reason])))


def _created(step: Step, target: Json, after: int | None) -> Verdict:
    kind = built_in_kind(target)
    # A new CronJob misses no earlier run, so nothing starts before its time.
    if after is None and kind not in (*PASSIVE_KINDS, "CronJob"):
        return Verdict("not known", reason="created")
    reason = "created, if Karmada chooses this cluster" if step.uncertain else "created"
    before = None if after is None else 0
    return Verdict(
        "scales" if after else "unchanged", before, None if step.uncertain else after, reason=reason
    )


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
        running = wanted_pods(step.live) if step.live else 0
        resized = any(each.path[-1] in ("parallelism", "completions") for each in step.changes)
        return int(most) if resumes or (running and resized) else running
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
    if special := restart_by_others(step, live, around) or _pod_or_ordinals(step, live, target):
        return special
    cause = (
        _rollout_cause(live, target, changes)
        if kind in ("Deployment", "StatefulSet", "DaemonSet")
        else None
    )
    replaced = min(before or 0, after if after is not None else before or 0)
    if cause and replaced > held_back({**target, "status": live.get("status")}):
        return replace(restart(live, target, after, changes, around), cause=cause)
    if gap := _gap_in_an_earlier_rollout(step, live, target, after, around):
        return gap
    # A template that is held back restarts nothing, but a DaemonSet's still chooses the nodes.
    moves = kind == "DaemonSet" and (before == after or after is None)
    explained = [
        each
        for each in changes
        if (
            each.path[:2] == ("spec", "template") and cause and not (moves and is_about_nodes(each))
        )
        or (before != after and each.path[1:] in (("replicas",), ("parallelism",), ("suspend",)))
    ]
    if unknown := next(
        (e for e in changes if e not in explained and not is_harmless(live, e)), None
    ):
        reason = "what its controller does with this field is not known"
        return Verdict("not known", before, None, reason=reason, cause=unknown)
    if before != after:
        late = ", once the other clusters are ready" if step.phase == Phase.SHRINKING else ""
        reason = f"scales {'up' if (after or 0) > (before or 0) else 'down'}{late}"
        count = next((each for each in explained if each.path[1] != "template"), cause)
        return Verdict("scales", before, after, reason=reason, cause=count or changes[0])
    reason = (
        "only future Jobs change"
        if kind == "CronJob"
        else PASSIVE_KINDS.get(kind) or "updated in place"
    )
    if cause and replaced:
        reason = "its pods keep their old template for now"
    return Verdict("unchanged", before, after, reason=reason, cause=cause or changes[0])


def _gap_in_an_earlier_rollout(
    step: Step, live: Json, target: Json, after: int | None, around: Surroundings | None
) -> Verdict | None:
    """Judge a rollout that is stuck. A lower count or another strategy lets it go on."""
    status = live.get("status") or {}
    has_old_pods = status.get("updatedReplicas", 0) < status.get("replicas", 0)
    if replicas(live) is None or not (after and has_old_pods) or held_back(target):
        return None
    shrinks = after < (replicas(live) or 0)
    causes = [
        change
        for change in step.changes
        if change.path[1:2] == ("strategy",) or (shrinks and change.path[1:] == ("replicas",))
    ]
    verdict = restart(live, target, after, causes, around)
    if not causes or verdict.effect != "outage":
        return None
    reason = f"an earlier rollout goes on, and {verdict.reason}"
    return replace(verdict, reason=reason, cause=causes[0])


def _pod_or_ordinals(step: Step, live: Json, target: Json) -> Verdict | None:
    """Judge the restarts that no change of a pod template causes."""
    kind = built_in_kind(live)
    image = next((each for each in step.changes if each.path[-1] == "image"), None)
    if kind == "Pod" and image and ready_pods(live):
        return Verdict("outage", 1, 1, 0, "its container restarts, and it has no second pod", image)
    shift = next((each for each in step.changes if each.path[:2] == ("spec", "ordinals")), None)
    if kind != "StatefulSet" or not shift:
        return None
    old, new = ordinals(live), ordinals(target)
    if not (gone := len(set(old) - set(new))) or old.start == new.start:
        return None
    staying, disks = len(old) - gone, dig(live, "spec", "volumeClaimTemplates")
    reason = f"{gone} of its pods get other names{', and with them empty disks' if disks else ''}"
    effect: Effect = "outage" if disks or not staying else "rolling restart"
    return Verdict(effect, len(old), len(new), 0 if effect == "outage" else None, reason, shift)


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
