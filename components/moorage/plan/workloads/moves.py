"""Order a move so that a pod stops only after the new ones are ready."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import jsonpointer

from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.cleaning import content, portable
from moorage.kube.comparing import differences
from moorage.kube.defaults import with_defaults
from moorage.kube.objects import Ref, labels, maps_at, replicas
from moorage.model.division import Shares
from moorage.model.policies.generated import transition_policy
from moorage.model.policies.selection import OVERRIDE_KINDS
from moorage.model.policies.templates import Federated
from moorage.model.stack import Declared
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.facts import binding_of, shares_in
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.steps import CopyStep, Phase, Step, Write

_REPLICAS = "/spec/replicas"


def growth(step: Step) -> int:
    """The replicas that a step adds, or takes away."""
    if step.action in ("hold", "observe", "release") or step.uncertain:
        return 0
    after, before = (replicas(body) if body else 0 for body in (step.target, step.live))
    return (after or 0) - (before or 0)


def in_order(copies: Sequence[CopyStep], leaving: Sequence[Step], resumes: bool) -> list[CopyStep]:
    """Make the copies that shrink wait until the others are ready.

    `resumes` says that an earlier run left its transition in the control plane.
    """
    steps = [_resumed(step) if resumes else step for step in copies]
    shrinking = [step for step in steps if growth(step) < 0]
    others = [s for s in steps if growth(s) >= 0 and s.action not in ("hold", "observe")]
    grows = any(growth(step) > 0 or step.action == "create" for step in others)
    if not (_stop_pods(leaving) or (shrinking and (grows or any(map(_was_due, shrinking))))):
        return steps
    first = {
        s.cluster: replace(s, awaited=True, must_be_ready=True)
        for s in others
        if (s.live or s.awaited) and not s.is_stuck
    }
    last = {s.cluster: replace(s, phase=Phase.SHRINKING) for s in shrinking if others}
    return [(first | last).get(step.cluster, step) for step in steps]


def unfinished_transitions(inputs: Inputs) -> frozenset[Ref]:
    """The transitions that this stack left behind. Another stack may be in mid-move."""
    found = set()
    for body in inputs.facts.plane.of_kind(*OVERRIDE_KINDS):
        if revision := labels(body).get(marks.TRANSITION):
            selector = next(maps_at(body, "spec", "resourceSelectors"))
            kind, prefix = selector["kind"], selector.get("namespace", "")
            ours = (r for r in inputs.stack.objects if (r.kind, r.namespace) == (kind, prefix))
            if any(transition_of(ref, revision) == Ref.of(body) for ref in ours):
                found.add(Ref.of(body))
    return frozenset(found)


def transition_of(ref: Ref, revision: str) -> Ref:
    return Ref.of(transition_policy(ref, revision, {}))


def move_writes(
    inputs: Inputs, declared: Declared, federated: Federated, steps: Sequence[Step]
) -> Iterator[Write]:
    """The writes that keep Karmada from taking pods away too early, or from leaving them at 0."""
    ref, template = declared.ref, inputs.facts.live(CONTROL_PLANE, declared.ref)
    if template and labels(template).get(marks.REVISION) != federated.revision:
        # Karmada sends a new template to the old clusters at the old shares, then reschedules.
        shares = shares_in(inputs.facts.live(CONTROL_PLANE, binding_of(ref)))
        pins = {step.cluster: _pin(step, declared, federated, shares) for step in steps}
        if edits := {name: pin for name, pin in pins.items() if pin}:
            body = transition_policy(ref, federated.revision, edits)
            yield Write(CONTROL_PLANE, Ref.of(body), "apply", Phase.POLICIES, body)
    # Karmada keeps an autoscaled count in every cluster, and an autoscaler leaves 0 alone.
    for step in steps if marks.RETAIN_REPLICAS in labels(federated.template) else ():
        if isinstance(step, CopyStep) and step.live and growth(step):
            yield Write(step.cluster, ref, "scale", step.phase, step.target)


def _stop_pods(leaving: Sequence[Step]) -> bool:
    return any(step.action in ("drain", "delete") for step in leaving)


def _was_due(step: CopyStep) -> bool:
    """Whether it shrinks in favour of pods that exist already, and may not be ready.

    An evacuated cluster is back, or an earlier run planned this very shrinking and stopped.
    """
    before = step.recorded
    if before is None or before.held:
        return False
    if before.covers or step.declared.covers:
        return True
    return before.progress == "intended" or replicas(before.body) == replicas(step.target)


def _resumed(step: CopyStep) -> CopyStep:
    """Turn a copy that a transition still holds at its old size into an update."""
    if not step.live or growth(step) >= 0 or step.action == "replace":
        return step
    changes = differences(step.target, step.live)
    return replace(step, action="update", awaited=True, changes=changes)


def _pin(step: Step, declared: Declared, federated: Federated, shares: Shares) -> list[Json]:
    """The edits that hold one cluster, if the way to its new state could take pods from it."""
    if step.phase == Phase.LEAVING:
        known = step.live or (step.recorded and step.recorded.body)
        reached = step.cluster in shares and step.ref.kind != "Secret"
        return _as_it_is(known, federated.template) if known and reached else []
    now, final = (replicas(body) if body else None for body in (step.live, step.target))
    is_new = step.action == "create" and step.autoscaled
    if is_new and final != replicas(declared.variants[step.cluster]):
        # It starts with the pods of a cluster that leaves. From then on Karmada keeps its count.
        return [{"operator": "add", "path": _REPLICAS, "value": final}]
    if now is None or final is None or step.autoscaled or step.uncertain or step.action == "hold":
        return []
    overridden = declared.schedule.weights is None and final != replicas(federated.template)
    interim = final if overridden else shares.get(step.cluster, final)
    # The verdict judges a restart at the final count. With fewer pods it could leave a gap.
    restarts = any(change.path[:2] == ("spec", "template") for change in step.changes)
    if restarts and final == 0 and step.live and step.phase == Phase.SHRINKING:
        # Pods that are about to stop keep their content, or they would go down before their time.
        held = {"operator": "add", "path": _REPLICAS, "value": now}
        return [*_as_it_is(step.live, federated.template), held]
    least = final if restarts else min(now, final)
    on_the_way = least <= interim <= max(now, final)
    count = now if step.phase == Phase.SHRINKING else 0 if on_the_way else final
    return [{"operator": "add", "path": _REPLICAS, "value": count}] if count else []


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
            path = f"/metadata/{part}/{jsonpointer.escape(key)}"
            if key not in old:
                edits.append({"operator": "remove", "path": path})
            elif old[key] != new.get(key):
                edits.append({"operator": "add", "path": path, "value": old[key]})
    return edits
