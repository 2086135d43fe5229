"""A value is carried exactly, or refused."""

from collections.abc import Iterator

from moorage.base.problems import Problem
from moorage.kube.carrying import never_carried, repeated_variables
from moorage.plan.workloads.steps import CopyStep


def guard_values(step: CopyStep) -> Iterator[Problem]:
    """Refuse to write a value that would arrive as another."""
    source = step.declared.source
    if not step.awaited:
        return
    for path in never_carried(step.target):
        message = (
            f"{'.'.join(map(str, path))} of {step.ref} has more digits than an API server keeps."
        )
        yield step.refusal("value-not-carried", source.at(*path), message, "Write it as text.")
    if step.mode == "federated" and (names := list(repeated_variables(step.declared.template))):
        message = f"{step.ref} sets {', '.join(names)} twice in one `env`, which cannot be applied."
        fix = (
            "Under `mode: managed`, keep the last of each, which restarts its pods. Then federate."
        )
        yield step.refusal("value-not-carried", source.at(), message, fix)
