"""`after`: which workloads have to be ready in a cluster before another is written there."""

from collections import defaultdict
from collections.abc import Sequence

from moorage.model.stack import Stack
from moorage.plan.workloads.record import Key
from moorage.plan.workloads.steps import CopyStep, Prerequisites, Step


def prerequisites_of(stack: Stack, steps: Sequence[Step]) -> dict[str, Prerequisites]:
    """Give each workload with `after` the copies that it waits for, and its place in the order."""
    copies: dict[str, list[Key]] = defaultdict(list)
    for step in steps:
        exists = step.live is not None or step.action == "create"
        if isinstance(step, CopyStep) and exists:
            copies[step.workload].append((step.cluster, step.ref))
    prerequisites = {}
    for key, workload in stack.workloads.items():
        if workload.config.after:
            earlier = _all_before(stack, key)
            # A workload has more before it than each of those has, so this number orders them.
            prerequisites[key] = Prerequisites(
                rank=len(earlier),
                copies=[copy for name in sorted(earlier) for copy in copies[name]],
            )
    return prerequisites


def _all_before(stack: Stack, key: str) -> set[str]:
    earlier: set[str] = set()
    unvisited = list(stack.workloads[key].config.after)
    while unvisited:
        name = unvisited.pop()
        if name not in earlier:
            earlier.add(name)
            unvisited += stack.workloads[name].config.after
    return earlier
