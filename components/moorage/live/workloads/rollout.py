"""Wait until what was written has reached the members, and their pods are ready."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence

from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.comparing import Difference, differences
from moorage.kube.health import unfinished_work, unsettled, vanishes_when_done
from moorage.kube.objects import Ref, dig, labels, maps_at, replicas
from moorage.live.client import Client
from moorage.live.waiting import wait_until
from moorage.live.workloads.read import read_objects
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.facts import binding_of, shares_in
from moorage.plan.workloads.record import Key
from moorage.plan.workloads.steps import Step

_NUDGE_AFTER_SECONDS = 10
_FIX = "`moorage status` shows where it stands. Fix the cause or revert, then run again."


class Rollout:
    def __init__(
        self,
        placements: Mapping[Ref, Json],
        clients: Mapping[str, Client],
        seconds: float,
        report: Callable[[str], None],
    ) -> None:
        self.placements = placements
        self.clients = clients
        self.seconds = seconds
        self.report = report
        self.nudged: dict[Ref, float] = {}

    def wait_for(self, steps: Sequence[Step], what: str) -> None:
        self._wait(steps, what, self._lacking)

    def wait_for_revision(self, steps: Sequence[Step]) -> None:
        """For the copies that are held at their old size for now."""
        self._wait(steps, "Karmada to deliver", lambda step, live, _: _undelivered(step, live))

    def wait_until_settled(self, steps: Sequence[Step]) -> None:
        self._wait(steps, "a rollout", lambda _, live, __: unsettled(live) if live else None)

    def wait_until_observed(self, steps: Sequence[Step]) -> None:
        """Wait until each copy's controller has seen its new content."""

        def unobserved(step: Step, live: Json | None, _: Json | None) -> str | None:
            seen = dig(live, "status", "observedGeneration") or 0
            is_seen = seen >= (dig(live, "metadata", "generation") or 0)
            return _undelivered(step, live) or (None if is_seen else "not seen by its controller")

        self._wait(steps, "the workloads", unobserved)

    def wait_for_earlier(self, copies: Sequence[Key]) -> None:
        """Wait until the objects that `after` names are ready, and their Jobs complete."""

        def pending() -> list[str]:
            found = read_objects(self.clients, copies)
            lives = {(name, ref): found[name].objects.get(ref) for name, ref in copies}
            return [
                f"{ref} in {name}: {why}"
                for (name, ref), live in lives.items()
                if live and (why := unfinished_work(live))
            ]

        wait_until(pending, "the workloads that come first", self.seconds, _FIX, self.report)

    def wait_for_schedule(self, refs: Collection[Ref]) -> None:
        """Until then a leaving cluster is still a target, and only the transition protects it."""

        def pending() -> list[str]:
            found = read_objects(self.clients, ((CONTROL_PLANE, binding_of(ref)) for ref in refs))
            bindings = found[CONTROL_PLANE].objects
            reasons = {ref: self._unscheduled(ref, bindings.get(binding_of(ref))) for ref in refs}
            return [f"{ref}: {reason}" for ref, reason in reasons.items() if reason]

        if refs:
            wait_until(pending, "Karmada's scheduler", self.seconds, _FIX, self.report)

    def wait_for_release(self, steps: Sequence[Step]) -> None:
        """Karmada would undo a drain, and its last write would bring a deleted object back."""

        def still_managed(_: Step, live: Json | None, __: Json | None) -> str | None:
            return "Karmada still manages it" if marks.KARMADA_MANAGED in labels(live) else None

        self._wait(steps, "Karmada to let go", still_managed)

    def _wait(
        self,
        steps: Sequence[Step],
        what: str,
        check: Callable[[Step, Json | None, Json | None], str | None],
    ) -> None:
        waiting = list(steps)

        def pending() -> list[str]:
            bound = {step.ref for step in waiting if step.revision}
            wanted = [(step.cluster, step.ref) for step in waiting]
            # Bindings first: a member that is read after its binding cannot be behind it unnoticed.
            plane = read_objects(self.clients, ((CONTROL_PLANE, binding_of(ref)) for ref in bound))
            found = read_objects(self.clients, wanted)
            reasons = []
            for step in waiting:
                binding = (
                    plane[CONTROL_PLANE].objects.get(binding_of(step.ref))
                    if step.revision
                    else None
                )
                reason = self._unscheduled(step.ref, binding) if step.revision else None
                reasons.append(
                    reason or check(step, found[step.cluster].objects.get(step.ref), binding)
                )
            lines = [
                f"{s.ref} in {s.cluster}: {why}"
                for s, why in zip(waiting, reasons, strict=True)
                if why
            ]
            waiting[:] = [step for step, why in zip(waiting, reasons, strict=True) if why]
            return lines

        if waiting:
            wait_until(pending, what, self.seconds, _FIX, self.report)

    def _unscheduled(self, ref: Ref, binding: Json | None) -> str | None:
        if binding is None or not _follows(binding["spec"], self.placements[ref]):
            self._nudge(ref)
            return "Karmada has not applied its policy yet"
        if is_scheduled(binding):
            return None
        conditions = maps_at(binding, "status", "conditions")
        failed = (c for c in conditions if (c["type"], c["status"]) == ("Scheduled", "False"))
        return f"not scheduled ({next((c.get('message') for c in failed), 'yet')})"

    def _nudge(self, ref: Ref) -> None:
        """A Lazy policy that Karmada saw after its template waits for another write of that."""
        now = time.monotonic()
        if now - self.nudged.setdefault(ref, now) >= _NUDGE_AFTER_SECONDS:
            self.nudged[ref] = now
            touch = {"metadata": {"annotations": {marks.NUDGE: str(int(time.time()))}}}
            self.clients[CONTROL_PLANE].amend(ref, touch)

    def _lacking(self, step: Step, live: Json | None, binding: Json | None) -> str | None:
        if step.target is None:
            return "it is still there" if live else None
        if live is None and vanishes_when_done(step.target) and not step.revision:
            # moorage or Pulumi has created it, so it has run.
            return None
        shares = shares_in(binding)
        if step.uncertain and step.cluster not in shares:
            return None
        if reason := _undelivered(step, live):
            entries = maps_at(binding, "status", "aggregatedStatus")
            failure = next(
                (e.get("appliedMessage") for e in entries if e["clusterName"] == step.cluster), ""
            )
            return f"{reason} ({failure})" if failure else reason
        assert live
        count = (
            shares[step.cluster]
            if step.uncertain and _divided(step)
            else replicas(step.stored or step.target)
        )
        if count is not None and replicas(live) != count and not step.autoscaled:
            return f"it has {replicas(live)} replicas, not {count}"
        changed = {each.field for each in step.changes} - {"spec.replicas"}
        if changed and (
            behind := [
                d for d in differences(step.stored or step.target, live) if d.field in changed
            ]
        ):
            return behind[0].describe()
        return unsettled(live) if step.must_be_ready or step.action == "drain" else None


def is_scheduled(binding: Json) -> bool:
    """Whether the scheduler has decided on what the binding asks for now."""
    seen = dig(binding, "status", "schedulerObservedGeneration")
    generation = binding["metadata"]["generation"]
    # A binding starts without clusters, so its one edit is then the scheduler's own. The scheduler
    # notes that only after all other new bindings, at a rate that the chart cannot raise.
    own_edit = (seen, generation) == (1, 2) and bool(binding["spec"].get("clusters"))
    return seen == generation or own_edit


def _divided(step: Step) -> bool:
    return bool(step.declared and step.declared.schedule.weights is not None)


def _undelivered(step: Step, live: Json | None) -> str | None:
    if live is None:
        return "it is not there yet"
    own = labels(live)
    if step.revision and (
        own.get(marks.REVISION) != step.revision or marks.KARMADA_MANAGED not in own
    ):
        return "Karmada has not written it yet"
    return None


def _follows(binding: Json, policy: Json) -> bool:
    def stated(spec: Json) -> Json:
        kept = {key: spec.get(key) or {} for key in ("placement", "suspension")}
        return {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "-"}, "spec": kept}

    found = differences(stated(policy), stated(binding))
    return all(map(_added_by_karmada, found))


def _added_by_karmada(difference: Difference) -> bool:
    a_default = difference.extra and not isinstance(difference.found, dict | list | bool)
    return (
        a_default
        or "clusterTolerations" in difference.path
        or not (difference.wanted or difference.found)
    )
