"""A staged rollout in words: its stages, where this run ends, and the pods at risk."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from moorage.base.problems import Json, Problem, counted
from moorage.model.stages import Stage, Stages
from moorage.plan.stages.gates import APPROVE, word_for
from moorage.plan.stages.steps import StagedRun

_OLD_AFTER_DAYS = 7


def waiting_as_json(run: StagedRun) -> Json:
    """The stack's output `rollout`. `waitingFor` is null once the change is through."""
    wait = run.wait
    return {
        "waitingFor": wait and wait.what,
        "stage": wait and wait.stage.name,
        "until": _until(run),
        "word": wait and wait.word,
        "change": run.change.id or None
        if wait and not (run.paused and run.progress.done)
        else None,
    }


def waiting_in_words(run: StagedRun) -> str:
    wait = run.wait
    if wait is None:
        return "This run goes through every stage."
    if run.paused:
        return "This run only changes counts, and leaves the rollout where it is."
    name = wait.stage.name
    if wait.what == "approval":
        return (
            f"The stage {name} waits for an approval: {wait.word} in moorage:approve or {APPROVE}."
        )
    if wait.what == "a held cluster":
        return (
            f"The stage {name} cannot pass its gate: a cluster is held, skipped or evacuated. "
            "End that, revert the change, or take the cluster out of the stage."
        )
    if wait.what == "pods with the change":
        return (
            f"No pod of a changed workload runs the change in the stage {name}, since its rollout "
            "is paused or held back. Let it roll there, or revert the change."
        )
    if wait.what == "soak":
        length = f"until {until}" if (until := _until(run)) else f"for {wait.stage.config.soak}"
        return f"The stage {name} soaks {length}. A run after that goes on."
    return f"A pool is deleted in the stage {name}. The next run goes on."


def stage_notes(stages: Stages, run: StagedRun) -> list[str]:
    """The lines for a review. There are none unless something waits to go out."""
    if not run.is_due:
        return []
    lines = [f"{e['name']} ({', '.join(e['clusters'])}): {_story(e)}" for e in _stages(stages, run)]
    last = next((s for s in reversed(stages.order) if run.released & {*s.clusters}), None)
    ends = f"This run ends after {last.name}. " if last else "This run delivers none of it. "
    at_risk, total = _pods_at_risk(stages, run)
    risk = f"At worst {at_risk} of {counted(total, 'pod')} are affected before anyone approves."
    shows_risk = total > 0 and not run.paused
    lines += _later_canaries(stages, run)
    lines += _reverts_in_words(run)
    lines.append((ends if run.wait else "") + waiting_in_words(run))
    return [*lines, risk] if shows_risk else lines


def stages_as_json(stages: Stages, run: StagedRun) -> Json:
    at_risk, total = _pods_at_risk(stages, run)
    own: Json = {"stages": list(_stages(stages, run)), "podsAtRisk": at_risk, "pods": total}
    own["canaries"] = {key: stage.name for key, stage in run.canaries.items()}
    own["reverts"] = [
        {"object": str(step.ref), "cluster": step.cluster, "effect": step.verdict.effect}
        for step in (run.undo.reverts if run.undo else ())
    ]
    return waiting_as_json(run) | own


def stale_rollout(stages: Stages, run: StagedRun) -> Iterator[Problem]:
    """Waiting is no finding, unless it has failed or was forgotten."""
    days, place = int(time.time() - run.progress.began) // 86400, stages.order[0].place
    if run.is_due and run.progress.failure:
        yield Problem("rollout-failed", "rollout", place, run.progress.failure)
    elif run.wait and run.progress.began and days >= _OLD_AFTER_DAYS:
        message = f"The rollout began {days} days ago. {waiting_in_words(run)}"
        yield Problem("unfinished", "rollout", place, message)


def _later_canaries(stages: Stages, run: StagedRun) -> Iterator[str]:
    first = stages.order[0]
    for key, stage in sorted(run.canaries.items()):
        if stage is not first:
            yield f"{key} has no pod in {first.name}, so its canary is {stage.name}."


def _reverts_in_words(run: StagedRun) -> Iterator[str]:
    clusters = defaultdict(list)
    for step in run.undo.reverts if run.undo else ():
        clusters[step.ref, step.verdict.effect].append(step.cluster)
    for (ref, effect), names in clusters.items():
        how = "" if effect == "unchanged" else f" ({effect})"
        yield f"If it fails, {ref} goes back in {', '.join(names)}{how}."


def _stages(stages: Stages, run: StagedRun) -> Iterator[Json]:
    due = {cluster for cluster, _ in run.pending} | {each.cluster for each in run.in_azure}
    reached = {*run.change.reaches, *run.change.unready}
    for stage in stages:
        own = due.intersection(stage.clusters)
        idle = "has it" if reached.intersection(stage.clusters) else "unchanged"
        yield {
            "name": stage.name,
            "clusters": list(stage.clusters),
            "state": idle if not own else "this run" if own <= run.released else "later",
            "atOnce": stage.config.at_once,
            "soak": stage.config.soak,
            "soakSeconds": stage.config.soak_seconds,
            "word": word_for(stage.name, run.change) if own and _asks(stage, run) else None,
        }


def _story(stage: Json) -> str:
    parts = {
        stage["state"]: True,
        f"needs {stage['word']}": stage["word"],
        f"{stage['atOnce']} at once": stage["atOnce"],
        f"then soaks {stage['soak']}": stage["soakSeconds"],
    }
    return ", ".join(text for text, applies in parts.items() if applies)


def _asks(stage: Stage, run: StagedRun) -> bool:
    begun = stage.name in run.progress.approved or run.released.intersection(stage.clusters)
    return stage.config.approval and not (begun or run.paused)


def _pods_at_risk(stages: Stages, run: StagedRun) -> tuple[int, int]:
    """Of the changed workloads' pods, those in the stages before the next approval, and all."""
    keys = {key for own in run.change.reaches.values() for key in own}
    pods, touched = Counter[str](), Counter[str]()
    for step in run.whole.steps if run.is_due else ():
        count = max(step.verdict.before or 0, step.verdict.after or 0)
        in_azure = step.cluster in run.change.unready
        pods[step.cluster] += count if in_azure or step.workload in keys else 0
        changed = in_azure or step.workload in run.change.reaches.get(step.cluster, ())
        touched[step.cluster] += count if changed else 0
    at_risk = 0
    for stage, shown in zip(stages, _stages(stages, run), strict=True):
        if shown["word"]:
            break
        at_risk += sum(touched[name] for name in stage.clusters)
    return at_risk, pods.total()


def _until(run: StagedRun) -> str | None:
    wait = run.wait
    begun = wait and wait.what == "soak" and run.progress.soaking.get(wait.stage.name)
    if not (wait and begun):
        return None
    end = datetime.fromtimestamp(begun["since"] + wait.stage.config.soak_seconds + 1, UTC)
    return f"{end:%Y-%m-%dT%H:%M:%SZ}"
