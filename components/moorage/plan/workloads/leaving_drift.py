"""`onDrift: leave`: what was changed by hand stays, and the other workloads go on.

That holds in every stack during an evacuation, which no hot fix may block.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from moorage.base.findings import Finding
from moorage.base.problems import Json, Problem
from moorage.kube.cleaning import content
from moorage.kube.comparing import differences
from moorage.kube.objects import replicas, with_replicas, with_replicas_of
from moorage.kube.patching import same
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.moves import growth
from moorage.plan.workloads.record import RecordedCopy
from moorage.plan.workloads.steps import CopyStep
from moorage.plan.workloads.wanted import Wanted

_LEFT = "It is left as it is, and an edit of its workload is refused."


def workloads_at_rest(inputs: Inputs, wanted: Iterable[Wanted]) -> frozenset[str]:
    """Those whose drift is left: their files say just what the last run finished."""
    evacuating = inputs.evacuating
    if not (inputs.stack.on_drift == "leave" or inputs.stack.evacuated or evacuating):
        return frozenset()
    copies = inputs.last_run.record.copies
    before = {key for key, each in copies.items() if key[0] != CONTROL_PLANE and not each.departure}
    edited = set()
    for each in wanted:
        declared = each.declared
        by_live = inputs.stack.objects[declared.ref].values_from_live
        for cluster, body in each.by_files.items():
            before.discard(key := (cluster, declared.ref))
            last = copies.get(key)
            joins = last is None and (declared.mode == "observed" or declared.covers)
            if cluster in declared.held or joins:
                continue
            if last and evacuating:
                last = _at_count(inputs.recorded(declared.ref)[cluster], body)
            at_rest = last and not (last.departure or last.held or last.intent)
            same_content = last and (by_live or same(last.body, body))
            if not (last and at_rest and last.mode == declared.mode and same_content):
                edited.add(declared.workload.key)
    for cluster, ref in before:
        still = inputs.stack.objects.get(ref)
        edited.add(still.workload.key if still else copies[cluster, ref].workload)
    return frozenset(inputs.stack.workloads.keys() - edited)


def as_warnings(findings: Iterable[Finding], workload: str) -> Iterator[Problem]:
    """The refusals among these that only drift causes, as warnings. They keep their word."""
    for each in findings:
        if isinstance(each, Problem) and each.blocks and each.code in ("drift", "deleted-outside"):
            message = each.message.replace("this run would", "the files would")
            word = "".join(each.fix.partition(" To accept this,")[1:]).replace(
                "accept this", "undo it"
            )
            way = (
                f"Run `moorage accept {workload}`."
                if each.code == "drift"
                else "Take it out of the files."
            )
            yield replace(each, message=f"{message} {_LEFT}", fix=way + word, blocks=False)


def left_alone(step: CopyStep, evacuating: bool) -> CopyStep:
    """The step that writes nothing, or only the count that an evacuation needs."""
    quiet = replace(step, action="keep", changes=(), overwrites=(), admitted=(), awaited=False)
    if step.live is None:
        return replace(quiet, route="gone", left=True)
    quiet = replace(quiet, target=content(step.live), stored=None, left=True)
    moves = evacuating and (step.declared.covers or (step.recorded and step.recorded.covers))
    # A count that was raised by hand stays, unless its cluster is being emptied or relieved.
    is_emptied = step.cluster in step.declared.covers and replicas(step.target) == 0
    may_shrink = is_emptied or not step.declared.covers
    if not (moves and (growth(step) > 0 or (growth(step) < 0 and may_shrink))):
        return quiet
    target = with_replicas(quiet.target, replicas(step.target) or 0)
    changes = differences(target, step.live)
    return replace(quiet, action="update", target=target, changes=changes, awaited=True)


def _at_count(last: RecordedCopy, like: Json) -> RecordedCopy:
    """The entry as if only an edit of its content could be under way."""
    return replace(last, body=with_replicas_of(last.body, like), intent=None, held=False)
