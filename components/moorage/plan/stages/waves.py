"""The writes of each wave, from what the clusters are to hold before it and after it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from moorage.base.findings import Findings
from moorage.base.problems import Json
from moorage.kube.health import vanishes_when_done
from moorage.kube.objects import Ref, replicas, with_replicas
from moorage.kube.patching import same
from moorage.model.policies.selection import OVERRIDE_KINDS
from moorage.model.policies.templates import for_provider
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.ownership import signed_for_plane
from moorage.plan.workloads.planner import resolve_all
from moorage.plan.workloads.record import Intent, Key, Record
from moorage.plan.workloads.steps import WRITING, CopyStep, Phase, Plan, Step, Tracking, Write
from moorage.plan.workloads.tracking import own_write
from moorage.plan.workloads.wanted import Wanted

Contents = Mapping[Ref, Wanted]


def contents_of(inputs: Inputs) -> Contents:
    return {each.declared.ref: each for each in resolve_all(inputs)}


def first_wave(inputs: Inputs, first: Plan, last: Plan) -> tuple[Plan, list[Tracking]]:
    """The plan for Pulumi's resources, and those that have to come after the last wave.

    State has to end with the last wave's overrides. They do nothing until a template selects them,
    so they are written at once, and the first wave's are not tracked.
    """

    def is_override(each: Tracking | Write) -> bool:
        return each.cluster == CONTROL_PLANE and each.ref.kind in OVERRIDE_KINDS

    final = {each.ref: each for each in last.resources if is_override(each)}
    passing = {e.ref: e for e in first.resources if is_override(e) and e.ref not in final}
    resources = [*(e for e in first.resources if not is_override(e)), *final.values()]
    writes = [
        *(e for e in first.writes if not (is_override(e) and e.ref in {*final, *passing})),
        *(each for each in last.writes if is_override(each) and each.ref in final),
        *(_applied(inputs, each.body) for each in passing.values()),
    ]
    known = {(each.cluster, each.ref) for each in resources}
    late = [
        replace(each, how="import", ignored=("*",))
        for each in last.resources
        # A Job with a TTL may be gone before its import. The record keeps it from running again.
        if (each.cluster, each.ref) not in known and not vanishes_when_done(each.body)
    ]
    return replace(first, resources=resources, writes=writes, barrier=last.barrier), late


def later_wave(
    inputs: Inputs, last: Plan, clusters: Collection[str], before: Contents, after: Contents
) -> Plan:
    """Give these clusters their content. `last` is the plan of all this run's waves as one."""
    resent = _resent(before, after)
    steps: list[Step] = []
    writes = [*(write for ref in resent for write in plane_writes(inputs, after[ref]))]
    writes += [e for e in last.writes if e.ref.kind == "Namespace" and e.cluster in clusters]
    for step in (e for e in last.steps if isinstance(e, CopyStep) and e.action != "hold"):
        old, new = before[step.ref], after[step.ref]
        was_held = step.cluster in old.declared.held
        changes = was_held or not same(old.copies.get(step.cluster), new.copies.get(step.cluster))
        revision = revision_of(new)
        if step.cluster in clusters and step.action in WRITING and changes:
            count = None if was_held or step.autoscaled else replicas(step.target)
            # The first wave has changed its count already.
            live = step.live if count is None or not step.live else with_replicas(step.live, count)
            steps.append(own := replace(step, live=live, revision=revision))
            writes += [] if revision else own_write(inputs, own)
        elif step.ref in resent and step.cluster not in new.declared.held:
            steps.append(delivery(step, revision))
    return replace(wave_plan(steps, writes, after), prerequisites=last.prerequisites)


def with_passing_states(
    inputs: Inputs, record: Record, plans: Iterable[Plan], before: Mapping[Key, Json]
) -> Record:
    """The record with all that a wave or an undo may leave behind, so that none of it is drift."""
    passing: dict[Key, list[Json]] = defaultdict(list, {key: [e] for key, e in before.items()})
    for plan in plans:
        for key, copy in plan.record.copies.items():
            passing[key] += [copy.body] if key[0] == CONTROL_PLANE else []
        for write in (e for e in plan.writes if e.cluster == CONTROL_PLANE and e.verb == "apply"):
            passing[CONTROL_PLANE, write.ref].append(write.body)
    copies = dict(record.copies)
    for key in passing.keys() & copies.keys():
        intent = copies[key].intent or Intent()
        if more := [e for e in passing[key] if e != copies[key].body and e not in intent.earlier]:
            copies[key] = replace(
                copies[key], intent=replace(intent, earlier=intent.earlier + more)
            )
    return inputs.last_run.record.followed_by(copies, record.writes, record.stack)


def with_clearing(inputs: Inputs, plan: Plan, earlier: Iterable[Plan], last: Plan) -> Plan:
    """Let the last wave delete the overrides that only the ones before it needed."""
    passing = {
        write.ref
        for each in earlier
        for write in each.writes
        if write.verb == "apply" and write.ref.kind in OVERRIDE_KINDS
        if (CONTROL_PLANE, write.ref) not in last.record.copies
        if not inputs.last_run.has_template(write.ref)
    }
    gone = (Write(CONTROL_PLANE, ref, "delete", Phase.LEAVING) for ref in sorted(passing))
    return replace(plan, writes=[*plan.writes, *gone])


def _resent(before: Contents, after: Contents) -> list[Ref]:
    return [ref for ref, each in after.items() if revision_of(each) != revision_of(before[ref])]


def revision_of(wanted: Wanted) -> str | None:
    """Return the revision of an object's template. None unless it is federated."""
    return wanted.federated.revision if wanted.federated else None


def plane_writes(inputs: Inputs, wanted: Wanted) -> Iterator[Write]:
    """Yield the writes of a federated object's policies and template."""
    if federated := wanted.federated:
        for policy in filter(None, [federated.override, federated.policy]):
            yield _applied(inputs, for_provider(policy))
        yield _applied(inputs, federated.template, Phase.of(federated.template))


def _applied(inputs: Inputs, body: Json, phase: Phase = Phase.POLICIES) -> Write:
    return Write(CONTROL_PLANE, Ref.of(body), "apply", phase, signed_for_plane(inputs, body))


def delivery(step: CopyStep, revision: str | None) -> CopyStep:
    """A step that only waits for Karmada's write."""
    own = replace(step, action="keep", changes=(), stored=None, revision=revision)
    return replace(
        own, phase=Phase.of(step.target), awaited=True, awaited_last=False, must_be_ready=False
    )


def wave_plan(steps: Sequence[Step], writes: Sequence[Write], contents: Contents) -> Plan:
    """Make a plan that has no resources, since moorage sends all of its writes."""
    placements = {ref: e.federated.policy["spec"] for ref, e in contents.items() if e.federated}
    return Plan(steps, (), writes, Record(), Findings(), None, {}, placements)
