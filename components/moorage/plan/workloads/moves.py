"""Order a move so that a pod stops only after the new ones are ready."""

from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.cleaning import content, portable
from moorage.kube.comparing import differences
from moorage.kube.defaults import with_defaults
from moorage.kube.objects import Ref, labels, maps_at, replicas
from moorage.kube.patching import escape
from moorage.model.policies.generated import Edits, transition_policy
from moorage.model.policies.selection import OVERRIDE_KINDS
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.drift import is_drained
from moorage.plan.workloads.facts import binding_of, shares_in
from moorage.plan.workloads.inputs import Context
from moorage.plan.workloads.steps import Phase, Step, Write
from moorage.plan.workloads.wanted import Wanted

_REPLICAS = "/spec/replicas"


def growth(step: Step) -> int:
    """Replicas that a step adds, or takes away."""
    if step.action in ("hold", "observe", "release") or step.uncertain:
        return 0
    return ((step.target and replicas(step.target)) or 0) - (
        (step.live and replicas(step.live)) or 0
    )


def order_move(cx: Context, wanted: Wanted, steps: list[Step], unfinished: set[Ref]) -> None:
    """`unfinished` holds the transitions that an earlier run left in the control plane."""
    staying = [s for s in steps if s.phase != Phase.LEAVING and s.action not in ("hold", "observe")]
    if wanted.federated:
        pinned = Ref.of(transition_policy(wanted.declared.ref, wanted.federated.revision, {}))
        for step in staying if pinned in unfinished else ():
            _resume(step)
    shrinking = [step for step in staying if growth(step) < 0]
    others = [step for step in staying if growth(step) >= 0]
    resumed = any(
        step.cluster in cx.recorded[step.ref] and _was_due(cx, step) for step in shrinking
    )
    leaves = any(step.action in ("drain", "delete") for step in steps)
    grows = any(growth(step) > 0 or step.action == "create" for step in others)
    if leaves or shrinking:
        _judge_holds(cx, steps)
    if leaves or (shrinking and (grows or resumed)):
        for step in others:
            if step.live or step.awaited:
                step.awaited = step.must_be_ready = True
        for step in shrinking if others else ():
            step.phase = Phase.SHRINKING
    if wanted.federated:
        _pin(cx, wanted, steps, unfinished)
        for step in staying:
            if step.live and step.target and step.autoscaled and is_drained(step.live):
                # Karmada keeps an autoscaled count, and an autoscaler leaves 0 alone.
                cx.plan.writes.append(
                    Write(step.cluster, step.ref, "scale", Phase.PODS, step.target)
                )


def _judge_holds(cx: Context, steps: list[Step]) -> None:
    for step in (each for each in steps if each.action == "hold" and not each.uncertain):
        applied = cx.recorded[step.ref].get(step.cluster)
        known = step.live or (applied and not applied.left and applied.body)
        runs = (replicas(known) or 0) if known else 0
        if (
            step.declared
            and step.target
            and not step.autoscaled
            and (replicas(step.target) or 0) > runs
        ):
            message = (
                f"Pods of {step.ref} would stop in favour of {step.cluster}, which is held or "
                "skipped."
            )
            place = step.declared.workload.entry.at("placement")
            cx.refuse(place, message, "Lift that first, or move them to another cluster.")


def transitions_in(cx: Context) -> set[Ref]:
    """Only this stack's: another one may share the control plane, and be in mid-move."""
    found = set()
    for body in cx.facts.plane.of_kind(*OVERRIDE_KINDS):
        if revision := labels(body).get(marks.TRANSITION):
            selector = next(maps_at(body, "spec", "resourceSelectors"))
            kind, prefix = selector["kind"], selector.get("namespace", "")
            ours = (r for r in cx.stack.objects if (r.kind, r.namespace) == (kind, prefix))
            if any(Ref.of(transition_policy(ref, revision, {})) == Ref.of(body) for ref in ours):
                found.add(Ref.of(body))
    return found


def _was_due(cx: Context, step: Step) -> bool:
    """An earlier run planned this very shrinking, and stopped before it."""
    applied = cx.recorded[step.ref][step.cluster]
    return (
        step.target is not None
        and replicas(applied.body) == replicas(step.target)
        and not applied.held
    )


def _resume(step: Step) -> None:
    if step.live and step.target and growth(step) < 0:
        step.action, step.awaited = "update", True
        step.changes = differences(step.target, step.live)


def _pin(cx: Context, wanted: Wanted, steps: list[Step], unfinished: set[Ref]) -> None:
    """Karmada sends a new template to the old clusters, at the old shares, and then reschedules."""
    assert wanted.federated
    ref, revision = wanted.declared.ref, wanted.federated.revision
    template = cx.facts.live(CONTROL_PLANE, ref)
    if template is None or labels(template).get(marks.REVISION) == revision:
        return
    shares = shares_in(cx.facts.live(CONTROL_PLANE, binding_of(ref)))
    edits: Edits = {}
    for step in steps:
        if step.phase == Phase.LEAVING and step.cluster in shares and ref.kind != "Secret":
            known = step.live or cx.recorded[ref][step.cluster].body
            edits[step.cluster] = _as_it_is(known, wanted.federated.template)
        elif count := _safe_count(step, shares, wanted):
            edits[step.cluster] = [{"operator": "add", "path": _REPLICAS, "value": count}]
    if edits := {name: steps for name, steps in edits.items() if steps}:
        policy = transition_policy(ref, revision, edits)
        cx.plan.writes.append(Write(CONTROL_PLANE, Ref.of(policy), "apply", Phase.POLICIES, policy))
        unfinished.add(Ref.of(policy))


def _safe_count(step: Step, shares: dict[str, int], wanted: Wanted) -> int | None:
    """The count at which to hold a cluster, if the way to its new one could take pods from it."""
    assert wanted.federated
    if (
        not (step.live and step.target)
        or step.autoscaled
        or step.uncertain
        or step.action == "hold"
    ):
        return None
    now, final = replicas(step.live), replicas(step.target)
    if now is None or final is None or step.phase == Phase.LEAVING:
        return None
    if step.phase == Phase.SHRINKING:
        return now
    divided = wanted.declared.schedule.weights is not None
    overridden = not divided and final != replicas(wanted.federated.template)
    interim = final if overridden else shares.get(step.cluster, final)
    return None if min(now, final) <= interim <= max(now, final) else final


def _as_it_is(known: Json, template: Json) -> list[Json]:
    """Edits that give a leaving cluster what it runs now, whatever the new template says."""
    body = with_defaults(portable(known) if known["kind"] == "Service" else content(known))
    fixed = ("apiVersion", "kind", "metadata")
    # A Job's template cannot have changed, and Karmada needs the selector that it generated.
    parts = {} if body["kind"] == "Job" else {k: v for k, v in body.items() if k not in fixed}
    edits = [{"operator": "add", "path": f"/{key}", "value": value} for key, value in parts.items()]
    gone = (key for key in template if key not in body and template[key])
    edits += [{"operator": "remove", "path": f"/{key}"} for key in gone]
    for part in ("labels", "annotations"):
        old, new = (each["metadata"].get(part) or {} for each in (body, content(template)))
        for key in sorted((old.keys() | new.keys()) - {marks.RETAIN_REPLICAS}):
            path = f"/metadata/{part}/{escape(key)}"
            if key not in old:
                edits.append({"operator": "remove", "path": path})
            elif old[key] != new.get(key):
                edits.append({"operator": "add", "path": path, "value": old[key]})
    return edits
