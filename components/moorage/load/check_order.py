"""Refuse an `after` that names no workload, or that could never be met."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from moorage.base.problems import Problem, suggest
from moorage.model.stack import Stack


def judge_order(stack: Stack) -> Iterator[Problem]:
    """Check each workload's `after`."""
    for key, workload in stack.workloads.items():
        for index, name in enumerate(workload.config.after):
            if name not in stack.workloads:
                place = workload.entry.at("after", index)
                fix = suggest(name, stack.workloads.keys() - {key}) or "Remove this."
                yield Problem("not-found", key, place, f'There is no workload "{name}".', fix)
    graph = {key: workload.config.after for key, workload in stack.workloads.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = list(reversed(error.args[1]))
        message = f"These workloads wait for each other: {' after '.join(cycle)}."
        place = stack.workloads[cycle[0]].entry.at("after")
        yield Problem("order-cycle", cycle[0], place, message, "Take one out of `after`.")
