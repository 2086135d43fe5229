"""How a restart goes, and the restarts that other controllers make of a change."""

from collections.abc import Sequence

from moorage.base.problems import Json
from moorage.kube import node_filters as filters
from moorage.kube.comparing import Difference
from moorage.kube.defaults import with_defaults
from moorage.kube.health import held_back, ready_pods, updated_pods, wanted_pods
from moorage.kube.mutability import touches
from moorage.kube.objects import Ref, built_in_kind, dig, pod_spec
from moorage.kube.references import needs
from moorage.kube.restarters import RELOADED_KINDS, reloads, takes_template_from
from moorage.kube.rolling import daemons_down, deployment_bounds, stateful_pods_down
from moorage.plan.workloads.causes import is_about_nodes
from moorage.plan.workloads.steps import WORST_FIRST, Step, Verdict
from moorage.plan.workloads.surroundings import Surroundings


def restart(
    live: Json,
    target: Json,
    after: int | None,
    changes: Sequence[Difference],
    around: Surroundings | None,
) -> Verdict:
    """Judge a rollout from `live` to `target`, which has its defaults filled in."""
    before, ready = wanted_pods(live), ready_pods(live) or 0
    total, moved = after if after is not None else before or 0, any(map(is_about_nodes, changes))
    fewest, why = _fewest_ready(live, target, total, around if moved else None)
    rolls = live["kind"] == "Deployment" and fewest > 0
    if rolls and ready and around and (claim := _one_writer_claim(target, moved, around)):
        stalls = deployment_bounds(target["spec"], total)[1] == 0
        why = f"the disk of {claim} has one writer, so the old pod has to stop first"
        return Verdict("outage", before, after, 0, why, stalls=stalls)
    if fewest <= 0 and ready:
        return Verdict("outage", before, after, 0, why)
    return Verdict("rolling restart", before, after, max(fewest, 0))


def restart_by_others(step: Step, live: Json, around: Surroundings | None) -> Verdict | None:
    """Judge a change on which Reloader or Argo Rollouts would act. None if neither would."""
    kind = built_in_kind(live)
    watched = {
        "ConfigMap": ("data", "binaryData"),
        "Secret": ("data",),
        "Deployment": ("spec.template",),
    }
    cause = next(
        (each for each in step.changes if touches(watched.get(kind or "", ()), each)), None
    )
    if not (cause and around):
        return None
    if kind == "Deployment":
        named = (
            each for each in around.facts.of_kind("Rollout") if takes_template_from(each, step.ref)
        )
        if rollout := next(named, None):
            reason = f"{Ref.of(rollout)} takes its pod template from here"
            return Verdict("not known", wanted_pods(live), reason=reason, cause=cause)
        blind = "Rollout" in around.facts.forbidden and not wanted_pods(live)
        reason = "the Rollouts that may take their pod template from here cannot be listed"
        return Verdict("not known", 0, reason=reason, cause=cause) if blind else None
    users = [
        each
        for each in around.facts.of_kind(*RELOADED_KINDS)
        if built_in_kind(each)
        and (wanted_pods(each) or 0) > held_back(each)
        and reloads(each, step.target or live)
    ]
    if not users:
        blind = any(each in around.facts.forbidden for each in RELOADED_KINDS)
        reason = "the workloads that Reloader may restart cannot be listed"
        return Verdict("not known", reason=reason, cause=cause) if blind else None
    verdicts = [restart(each, with_defaults(each), wanted_pods(each), (), around) for each in users]
    worst = min(verdicts, key=lambda each: WORST_FIRST.index(each.effect))
    refs, pods = tuple(map(Ref.of, users)), sum(each.before or 0 for each in verdicts)
    reason = "; ".join(
        filter(None, [f"Reloader restarts {', '.join(map(str, refs))}", worst.reason])
    )
    fewest = min(each.fewest_ready or 0 for each in verdicts)
    return Verdict(worst.effect, pods, pods, fewest, reason, cause, also_restarts=refs)


def _fewest_ready(
    live: Json, target: Json, after: int, moved_in: Surroundings | None
) -> tuple[int, str]:
    """The fewest pods that stay ready, with the reason that applies if that is 0."""
    ready, spec = ready_pods(live) or 0, target["spec"]
    if live["kind"] == "StatefulSet":
        down = stateful_pods_down(spec, after)
        why = "a StatefulSet stops a pod before it starts the new one, and this has no other"
        wanted = wanted_pods(live) or 0
        # One that grows starts its new pods first.
        grows = after > wanted
        # One that is stuck in a rollout replaces the stuck pods first, since they are its highest.
        is_stuck_in_a_rollout = 0 < updated_pods(live) == wanted - ready
        most = after if grows or is_stuck_in_a_rollout else min(ready, after)
        return min(
            ready, most - down
        ), why if down == 1 else "maxUnavailable lets every pod stop at once"
    if live["kind"] == "DaemonSet":
        staying = after
        if moved_in and moved_in.known:
            old = filters.usable(pod_spec(live) or {}, moved_in.running, daemon=True)
            staying = len(filters.usable(pod_spec(target) or {}, old, daemon=True))
        why = "a DaemonSet stops its pods before it starts the new ones, and none would be left"
        # New nodes' pods count as unavailable, so the old ones wait for them.
        return min(ready, staying, after - daemons_down(spec, after)), why
    if spec["strategy"]["type"] == "Recreate":
        return 0, "its strategy is Recreate, which stops every pod first"
    surge, down = deployment_bounds(spec, after)
    why = (
        "maxUnavailable lets every pod stop at once"
        if surge
        else "maxSurge is 0, so the old pod stops first"
    )
    return min(ready, after - down), why


def _one_writer_claim(target: Json, moved: bool, around: Surroundings) -> Ref | None:
    """A claim that the old and the new pod cannot both mount."""
    exclusive = {"ReadWriteOncePod", "ReadWriteOnce"} if moved else {"ReadWriteOncePod"}
    for need in needs(target):
        modes = dig(around.facts.objects.get(need.ref), "spec", "accessModes")
        if need.ref.kind == "PersistentVolumeClaim" and modes and exclusive.issuperset(modes):
            return need.ref
    return None
