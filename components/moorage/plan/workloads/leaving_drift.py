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
from moorage.plan.workloads.steps import WRITING, CopyStep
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
            stands_in = declared.covers and (last is None or last.departure)
            joins = stands_in or (last is None and declared.mode == "observed")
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


def can_be_left(step: CopyStep) -> bool:
    """Tell whether a run can do without the write that would undo a copy's drift."""
    # Karmada writes the whole of a copy that it gets, or gets back after a hold.
    if step.action not in WRITING or step.route == "takeover":
        return False
    covers = step.declared.covers
    # Pods must not stop in favour of a copy that somebody has deleted.
    is_successor = bool(covers) and step.cluster not in covers
    return step.live is not None or not is_successor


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
