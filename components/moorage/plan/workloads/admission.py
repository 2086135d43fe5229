"""What a cluster's answer to a dry run means for a step."""

from moorage.plan.workloads.facts import Answer
from moorage.plan.workloads.steps import CopyStep


def as_stored(step: CopyStep, answer: Answer) -> CopyStep:
    return step
