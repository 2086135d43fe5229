"""Count before and after a run, and fail it for a restart or a harm that was not announced."""

from collections.abc import Callable, Collection
from contextlib import suppress

from moorage.base.problems import CannotRun, Json, Problem, refuse_if_any
from moorage.kube.comparing import Difference, between_live, differences, listed
from moorage.kube.health import held_back, wanted_pods
from moorage.kube.objects import built_in_kind
from moorage.live.workloads.harm_census import HarmCensus
from moorage.live.workloads.pod_census import Census, compare, take_census
from moorage.live.workloads.read import read_objects
from moorage.live.workloads.rollout import Rollout
from moorage.plan.workloads.drift import overlapping
from moorage.plan.workloads.steps import Plan, Step

_RESTARTS = ("rolling restart", "outage", "deletion", "not known")


class RunWatch:
    def __init__(
        self,
        plan: Plan,
        rollout: Rollout,
        say: Callable[[str], None],
        drained: Collection[str] = (),
    ) -> None:
        """In the clusters that are `drained`, AKS restarts pods after the first count."""
        self.plan, self.rollout, self.say, self.drained = plan, rollout, say, drained
        self.before: Census | None = None
        self.harms = HarmCensus(plan, rollout.clients, rollout.seconds)

    def start(self) -> None:
        if any(step.awaited or not step.quiet for step in self.plan.steps):
            self.before = self._census()
            if self.before is None:
                self.say("Not checked: whether pods restart, since listing them is forbidden.")
            elif forbidden := self.harms.start():
                self.say(f"Not checked: {', '.join(forbidden)} objects, which may not be listed.")

    def finish(self) -> None:
        """Print the receipt, then raise for what happened unannounced."""
        promised = self._promised_to_stay()
        now = read_objects(self.rollout.clients, ((step.cluster, step.ref) for step in promised))
        found = {
            (s.cluster, s.ref): _unplanned(s, now[s.cluster].objects.get(s.ref)) for s in promised
        }
        causes = {
            key: listed(between_live(each), "now", "before") for key, each in found.items() if each
        }
        # The counts are true only once such a rollout is over.
        with suppress(CannotRun):
            self.rollout.wait_until_settled([s for s in promised if (s.cluster, s.ref) in causes])
        self.harms.settle()
        before = self.before or {}
        after = self.report()
        for step in (each for each in promised if not (each.autoscaled or each.uncertain)):
            old, new = (
                each.get((step.cluster, step.ref), {}).keys() for each in (before, after or {})
            )
            if old - new and new - old:
                causes.setdefault((step.cluster, step.ref), "its pod template is the same")
        fix = (
            "Look for a webhook that treats dry runs differently, a controller, or a drained node."
        )
        restarts = [
            Problem(
                "unannounced-restart",
                str(ref),
                None,
                f"Pods of {ref} in {cluster} restarted, which the verdict did not say: {cause}.",
                fix,
            )
            for (cluster, ref), cause in causes.items()
        ]
        harms = self.harms.unannounced() if after is not None else ()
        refuse_if_any([*restarts, *harms])

    def report(self) -> Census | None:
        """Print the receipt, once. A run that fails calls this too."""
        before, self.before = self.before, None
        if before is None:
            return None
        after = None
        others = ""
        with suppress(CannotRun):
            others = self.harms.summary()
            after = self._census()
        counts = "the pods cannot be counted" if after is None else compare(before, after)
        self.say(f"Receipt: {counts}. {others}".rstrip())
        return after

    def _census(self) -> Census | None:
        owners = (
            (s.cluster, ref) for s in self.plan.steps for ref in (s.ref, *s.verdict.also_restarts)
        )
        return take_census(owners, self.rollout.clients)

    def _promised_to_stay(self) -> list[Step]:
        """The steps that write an object with pods, and whose verdict has no restart."""
        steps = self.plan.steps
        by_others = {(s.cluster, ref) for s in steps for ref in s.verdict.also_restarts}
        return [
            step
            for step in steps
            if step.awaited
            and step.verdict.before
            and step.target
            and step.verdict.pod_effect not in _RESTARTS
            if built_in_kind(step.target) in ("Deployment", "StatefulSet", "DaemonSet")
            if (step.cluster, step.ref) not in by_others and step.cluster not in self.drained
        ]


def _unplanned(step: Step, now: Json | None) -> list[Difference]:
    """What has changed in the pod template, and is not in the plan."""
    if not (now and step.live) or (wanted_pods(now) or 0) <= held_back(now):
        return []
    changed = [
        each for each in differences(now, step.live) if each.path[:2] == ("spec", "template")
    ]
    planned = overlapping(changed, [*step.changes, *step.admitted])
    return [each for each in changed if each not in planned]
