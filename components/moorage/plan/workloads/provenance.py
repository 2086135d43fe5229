"""Which values of a step were in the files, and which are a cluster's and may be secrets."""

from collections.abc import Sequence
from dataclasses import replace

from moorage.base.secrecy import holds_secret
from moorage.kube.comparing import Difference, between_live, differences
from moorage.plan.workloads.controlled import controlled
from moorage.plan.workloads.drift import overlapping
from moorage.plan.workloads.steps import CopyStep


def with_provenance(step: CopyStep) -> CopyStep:
    """Let reports show the old value of an edit, which an earlier run took from the files."""
    before = step.recorded
    if before and before.sealed:
        # Its old secret may have left the config, and is then not known by its text.
        return replace(step, drift=between_live(step.drift), extras=between_live(step.extras))
    if not (before and step.live and step.changes):
        return step
    by_others = overlapping(step.changes, differences(before.body, step.live))
    changes = [e if e in by_others else replace(e, in_files="both") for e in step.changes]
    return replace(step, changes=changes)


def needs_sealing(step: CopyStep) -> bool:
    """Whether Pulumi would store a secret with this copy, or a live value that may be one."""
    foreign: Sequence[Difference] = (*step.drift, *step.extras, *step.overwrites)
    return (
        holds_secret(step.target)
        or bool(step.recorded and step.recorded.sealed)
        or any(each.is_private for each in foreign)
        or any(each.path[0] != "metadata" for each in controlled(step))
    )
