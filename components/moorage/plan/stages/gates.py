"""How far the gates let a change go in this run."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from moorage.base.problems import Place, Problem, warning
from moorage.kube.objects import Ref
from moorage.model.stack import Declared, Stack
from moorage.model.stage_config import RETRY
from moorage.model.stages import Stage
from moorage.plan.stages.memory import Change, Progress
from moorage.plan.stages.steps import Gate, Wait, Wave

APPROVE = "MOORAGE_APPROVE"
Words = Mapping[str, Place | None]
"""The approvals of a run. One without a place came from the environment."""


def word_for(name: str, change: Change) -> str:
    return f"{name}:{change.id}"


@dataclass(frozen=True)
class Course:
    stack: Stack
    objects: Mapping[Ref, Declared]
    """The stack's objects, which know the evacuated clusters that they cover for."""
    change: Change
    progress: Progress
    due: Collection[str]
    """The clusters that lack the change."""
    words: Words
    now: float
    untried: Collection[str] = ()
    """The clusters in which no pod will run the change."""

    def waves(self, ends_run: Collection[str]) -> tuple[list[Wave], Wait | None]:
        """`ends_run` are the clusters in which Pulumi deletes, which it does last of all."""
        waves: list[Wave] = []
        gates: list[Gate] = []
        wait, left = None, set(self.due)
        for stage, batch in ((s, batch) for s in self.stack.stages for batch in s.batches):
            if clusters := tuple(name for name in batch if name in left):
                if self.needs_approval(stage):
                    wait = Wait("approval", stage, word_for(stage.name, self.change))
                    break
                waves.append(Wave(gates, clusters))
                gates, left = [], left - {*clusters}
            if not left:
                break
            if any(name in ends_run for name in clusters):
                wait = Wait("the next run", stage)
                break
            if any(self._cannot_prove(stage, name) for name in batch):
                wait = Wait("a held cluster", stage)
                break
            if any(name in self.untried for name in batch):
                wait = Wait("pods with the change", stage)
                break
            gates += self._gate(stage, batch)
            if gates and gates[-1].soak == "start":
                wait = Wait("soak", stage)
                break
        # A gate that was passed is looked at again only before something new goes out.
        last = [gate for gate in gates if gate.verifies or gate.soak != "none"]
        return [*waves, *([Wave(last)] if last or not waves else [])], wait

    def needs_approval(self, stage: Stage) -> bool:
        given = word_for(stage.name, self.change) in self.words
        return stage.config.approval and not (given or stage.name in self.progress.approved)

    def _cannot_prove(self, stage: Stage, cluster: str) -> bool:
        """Whether a hold, a skip or an evacuation would open a gate that the change has not passed.

        A cluster that was lost before the change got there is passed over.
        """
        change, progress = self.change, self.progress
        has_soaked = stage.name in progress.soaked or not stage.config.soak_seconds
        if cluster in progress.verified and has_soaked:
            return False
        was_sent, is_skipped = cluster in change.sent, self.stack.clusters[cluster].skip
        changed = {key for keys in change.reaches.values() for key in keys}
        tried = {key for name in stage.clusters for key in change.reaches.get(name, ())}
        return (was_sent and is_skipped) or any(
            (was_sent and each.workload.key in change.reaches.get(cluster, ()))
            or (cluster in each.held and not is_skipped and each.workload.key in changed - tried)
            for each in self.objects.values()
            if cluster in (*each.held, *each.covers)
        )

    def _gate(self, stage: Stage, batch: tuple[str, ...]) -> Iterator[Gate]:
        skipped = {name for name, each in self.stack.clusters.items() if each.skip}
        reached = {*self.change.reaches, *self.change.unready} - skipped
        clusters = tuple(name for name in batch if name in reached)
        verifies = any(n in self.due or n not in self.progress.verified for n in clusters)
        is_fresh = any(name in self.due for name in stage.clusters)
        ends_stage = batch == stage.batches[-1] and not reached.isdisjoint(stage.clusters)
        soaks = stage.config.soak_seconds and (is_fresh or stage.name not in self.progress.soaked)
        if ends_stage and soaks:
            begun = None if is_fresh else self.progress.soaking.get(stage.name)
            left = stage.config.soak_seconds - (self.now - begun["since"] if begun else 0)
            fits = left <= self.stack.wait_seconds
            yield Gate(stage, clusters, verifies, "sit out" if fits else "start")
        elif clusters:
            yield Gate(stage, clusters, verifies, "none")


def guard_words(course: Course, retried: Change) -> Iterator[Problem]:
    """Refuse an approval of another change where this one needs one. `retried` is the last one."""
    change = course.change
    asking = {
        stage.name
        for stage in course.stack.stages
        if course.needs_approval(stage) and any(name in course.due for name in stage.clusters)
    }
    valid = {word_for(stage.name, change) for stage in course.stack.stages}
    for word, place in course.words.items():
        name, where = word.partition(":")[0], "" if place else f" in {APPROVE}"
        if word in valid or word == word_for(RETRY, retried):
            continue
        if name in asking or (course.due and place is None):
            message = f"The approval {word}{where} is not for this change."
            offer = f" Review it, and approve {word_for(name, change)}." if name in asking else ""
            yield Problem("stale-approval", name, place, message, f"Remove it.{offer}")
        elif place:
            message = f"The approval {word} matches no change in this run."
            yield warning("unused-allow", name, place, message, "Remove it.")
