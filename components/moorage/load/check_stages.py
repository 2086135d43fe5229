"""What stages cannot protect, as far as the files alone can tell."""

from collections import defaultdict
from collections.abc import Iterator

from moorage.base.problems import Problem, warning
from moorage.kube.objects import pod_path, replicas
from moorage.model.policies.templates import federate
from moorage.model.rendering import answers, copies
from moorage.model.stack import Declared, Stack


def judge_stages(stack: Stack) -> Iterator[Problem]:
    by_workload = defaultdict(list)
    for each in stack.objects.values() if stack.stages else ():
        if each.is_staged:
            by_workload[each.workload.key].append(each)
    if not by_workload:
        return
    first = stack.stages.order[0]
    is_out = [stack.clusters[n].skip or stack.clusters[n].evacuate for n in first.clusters]
    if passed_over := bool(is_out) and all(is_out):
        message = f"All of {first.name} is skipped or evacuated, so it tries no new change."
        yield warning("no-canary", first.name, stack.at("stages", 0), message)
    for objects in by_workload.values():
        yield from _beyond_reach(stack, objects)
        yield from _without_prometheus(stack, objects)
        yield from () if passed_over else _without_canary(stack, objects)


def _beyond_reach(stack: Stack, objects: list[Declared]) -> Iterator[Problem]:
    """Refuse a workload that a policy document can change or move in every cluster at once."""
    for each in (each for each in objects if each.mode == "federated"):
        if each.policy or (stack.override_policies and federate(stack, each).documents):
            key = each.workload.key
            message = f"A document of moorage:policies selects {each.ref}, so it cannot be staged."
            fix = f"Use `placement` and `overrides`, or give {key} `rollout: {{staged: false}}`."
            yield Problem("cannot-stage", key, each.workload.entry.at(), message, fix)
            return


def _without_prometheus(stack: Stack, objects: list[Declared]) -> Iterator[Problem]:
    """Refuse `checks` that a gate could ask no server for. The last cluster has no gate."""
    workload = objects[0].workload
    gated = [name for stage in stack.stages for name in stage.clusters]
    last_batch = stack.stages.order[-1].batches[-1]
    placed = {name for declared in objects for name in declared.variants}
    lacking = [
        name
        for name in gated
        if name in placed and name not in last_batch and name not in stack.stages.prometheus
    ]
    if workload.config.rollout.checks and lacking:
        message = f"{workload.key} has `checks`, and {', '.join(lacking)} has no Prometheus."
        fix = "Set moorage:prometheus, or `prometheus` on that cluster."
        place = workload.entry.at("rollout", "checks")
        yield Problem("missing-key", workload.key, place, message, fix)


def _without_canary(stack: Stack, objects: list[Declared]) -> Iterator[Problem]:
    first, workload = stack.stages.order[0], objects[0].workload
    running = {
        name
        for each in objects
        if pod_path(each.template) is not None
        for name, body in copies(each, next(iter(answers(each)), None)).items()
        if replicas(body) != 0 and name not in each.held
    }
    place = workload.entry.at("placement")
    if running and running.isdisjoint(first.clusters):
        message = f"{workload.key} has no pod in {first.name}, so that stage tries nothing for it."
        yield warning("no-canary", workload.key, place, message, "Place some there.")
    elif running and running.issubset(first.clusters):
        message = f"All pods of {workload.key} are in {first.name}, so a change risks them all."
        yield warning("no-canary", workload.key, place, message, "Place some in a later stage.")
