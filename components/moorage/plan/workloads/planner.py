"""The plan for a stack's workloads: a pure function of the files, live state and the last run.

It comes in two halves. `draft` needs only the declared objects. `finish` also needs the nodes,
pods and neighbours of the clusters in which the draft changes something.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from moorage.base.findings import Findings, NotChecked
from moorage.base.problems import fingerprint
from moorage.kube import marks
from moorage.kube.objects import dig, labels
from moorage.model.policies.templates import Federated, for_provider
from moorage.model.stack import Declared, Stack
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.admission import as_stored, guard_answer
from moorage.plan.workloads.arming import announce_arming, newly_armed
from moorage.plan.workloads.autoscaled_moves import guard_carried_pods, with_pods_carried_over
from moorage.plan.workloads.config_restarts import CONFIG_KINDS, owed_restarts, with_config_marks
from moorage.plan.workloads.copies import plan_copy
from moorage.plan.workloads.definitions import guard_definitions
from moorage.plan.workloads.departures import leaving_clusters, plan_departure, plan_removals
from moorage.plan.workloads.facts import Facts
from moorage.plan.workloads.guard_azure_bindings import guard_azure_bindings
from moorage.plan.workloads.guard_copies import guard_copy
from moorage.plan.workloads.guard_departures import guard_deletable, guard_departure, guard_removals
from moorage.plan.workloads.guard_evacuation import guard_evacuation
from moorage.plan.workloads.guard_foreign_policies import guard_one_change, guard_template
from moorage.plan.workloads.guard_modes import guard_modes
from moorage.plan.workloads.guard_needs import guard_needs, missing_namespaces
from moorage.plan.workloads.guard_nodes import guard_nodes
from moorage.plan.workloads.guard_releases import guard_observed_releases, guard_release
from moorage.plan.workloads.guard_values import guard_values
from moorage.plan.workloads.hidden_edits import guard_hidden_edits
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.leaving_drift import (
    as_warnings,
    can_be_left,
    left_alone,
    workloads_at_rest,
)
from moorage.plan.workloads.moves import in_order, move_writes, transition_of
from moorage.plan.workloads.ordering import prerequisites_of
from moorage.plan.workloads.ownership import guard_copy_owner, guard_forgotten_templates
from moorage.plan.workloads.pod_effects import with_verdict
from moorage.plan.workloads.progress import record_copies, resumed, with_intents
from moorage.plan.workloads.record import Record
from moorage.plan.workloads.releases import plan_releases
from moorage.plan.workloads.shared_policies import (
    Shared,
    changing_documents,
    plan_barrier,
    plan_shared,
)
from moorage.plan.workloads.steps import (
    WRITING,
    CopyStep,
    ObjectPlan,
    Phase,
    Plan,
    RemovalStep,
    Step,
    Write,
    combined,
)
from moorage.plan.workloads.surroundings import Surroundings
from moorage.plan.workloads.templates_and_policies import PlaneObject, is_written, plan_plane_object
from moorage.plan.workloads.tracking import stored_reads, track
from moorage.plan.workloads.wanted import Wanted, guard_wanted, resolve

_LISTED_WRITES = 50


def resolve_all(inputs: Inputs) -> list[Wanted]:
    """What each cluster is to hold of each object."""
    objects = inputs.objects
    configs = {r: resolve(inputs, each) for r, each in objects.items() if r.typed in CONFIG_KINDS}

    def with_restarts(declared: Declared) -> Wanted:
        wanted = resolve(inputs, with_config_marks(inputs, declared, configs))
        return replace(wanted, owed_restarts=owed_restarts(inputs, declared, configs))

    return [configs.get(ref) or with_restarts(declared) for ref, declared in objects.items()]


def draft(inputs: Inputs) -> Plan:
    """Plan every object, and what objects share. The steps have no verdicts yet."""
    wanted = resolve_all(inputs)
    at_rest = workloads_at_rest(inputs, wanted)
    shared, removals = plan_shared(inputs, wanted), combined(*plan_removals(inputs))
    planned = (plan_object(inputs, e, shared, e.declared.workload.key in at_rest) for e in wanted)
    whole = combined(shared.plan, *planned, removals)
    transitions = {w.ref for w in whole.writes if marks.TRANSITION in labels(w.body)}
    lifted = [
        Write(CONTROL_PLANE, ref, "delete", Phase.SHRINKING)
        for ref in sorted(transitions.union(shared.transitions))
    ]
    federated = [each for each in wanted if each.federated]
    placements = {e.declared.ref: e.federated.policy["spec"] for e in wanted if e.federated}
    held = {ref: inputs.objects[ref].held for ref in placements}
    return Plan(
        whole.steps,
        whole.resources,
        (*whole.writes, *lifted),
        Record(whole.record),
        Findings.of(
            whole.findings,
            guard_deletable(inputs, wanted),
            guard_removals(inputs, removals.steps),
            guard_definitions(inputs),
            guard_modes(inputs, whole),
            guard_forgotten_templates(inputs),
        ),
        plan_barrier(inputs, shared, federated) if federated else None,
        {r: held[r] for r in held if held[r] or not placements[r]["preserveResourcesOnDeletion"]},
        placements,
        armed=newly_armed(inputs, whole.steps),
    )


def plan_object(inputs: Inputs, wanted: Wanted, shared: Shared, leaves_drift: bool) -> ObjectPlan:
    """Plan one object: its template and policies, its copies, and the clusters that it leaves."""
    declared, federated, ref = wanted.declared, wanted.federated, wanted.declared.ref
    in_plane, resent = ObjectPlan(), False
    if federated:
        in_plane, resent = _plan_in_plane(inputs, wanted, federated, shared, leaves_drift)
    leaving = combined(
        *(plan_departure(inputs, wanted, name) for name in leaving_clusters(inputs, wanted))
    )
    wanted = with_pods_carried_over(inputs, wanted, leaving.steps)
    unordered = [plan_copy(inputs, wanted, name, resent) for name in wanted.copies]
    left = {
        step.cluster: list(as_warnings(guard_copy(inputs, step), step.workload))
        for step in unordered
        if leaves_drift and can_be_left(step)
    }
    # Karmada has sent a fix in the template to every member, where it stays too.
    has_hot_fix = resent and any(item.code == "drift" for item in in_plane.findings.warnings)
    unordered = [
        left_alone(step, inputs.evacuating)
        if left.get(step.cluster) or (has_hot_fix and step.action == "update")
        else step
        for step in unordered
    ]
    resumes = (
        federated
        and shared.transitions
        and transition_of(ref, federated.revision) in shared.transitions
    )
    copies = in_order(unordered, leaving.steps, bool(resumes))
    steps = (*copies, *leaving.steps)
    record = dict(record_copies(inputs, wanted, unordered))
    own = ObjectPlan(
        copies,
        writes=[*move_writes(inputs, declared, federated, steps)] if federated else (),
        record=record,
        findings=Findings.of(
            guard_wanted(inputs, wanted),
            *(left.get(step.cluster) or guard_copy(inputs, step) for step in copies),
            *(guard_hidden_edits(inputs, declared, key[0], each) for key, each in record.items()),
            *map(guard_values, copies),
            *(guard_departure(inputs, declared, step) for step in leaving.steps),
            guard_carried_pods(wanted, copies, leaving.steps),
        ),
    )
    return combined(in_plane, own, leaving, *(track(inputs, step) for step in copies))


def busy_clusters(facts: Facts, plan: Plan) -> set[str]:
    """The clusters whose surroundings `finish` and the audit look at."""
    changing = (*WRITING, "drain", "delete")
    written = {step.cluster for step in plan.steps if step.action in changing or step.admitted}
    written |= {cluster for cluster, _ in plan.armed}
    shrunk = {name for name, pools in facts.deleted_pools.items() if pools}
    return (written | shrunk) & facts.clusters.keys()


def finish(inputs: Inputs, plan: Plan) -> Plan:
    """Add the verdicts, and the guards that need a cluster's surroundings or its answers."""
    around = {name: Surroundings(inputs.facts, name) for name in busy_clusters(inputs.facts, plan)}
    answers = inputs.facts.answers
    answered = (
        as_stored(step, answers[key]) if isinstance(step, RemovalStep) and key in answers else step
        for step in plan.steps
        for key in [(step.cluster, step.ref)]
    )
    # A rollout that is stuck must not hold up an evacuation.
    taken_up = (step if inputs.evacuating else resumed(step) for step in answered)
    steps = tuple(with_verdict(step, around.get(step.cluster)) for step in taken_up)
    copies = [step for step in steps if isinstance(step, CopyStep) and step.cluster in around]
    releases = tuple(plan_releases(inputs, steps, plan.record.copies))
    findings = Findings.of(
        plan.findings,
        *(guard_release(inputs, each) for each in releases),
        guard_observed_releases(inputs),
        guard_needs(inputs, steps),
        *(guard_copy_owner(inputs, step) for step in steps),
        *(guard_nodes(step, around[step.cluster]) for step in copies),
        announce_arming(inputs, steps),
        *map(guard_azure_bindings, copies),
        guard_evacuation(inputs, steps, around),
        *(guard_answer(step, answers.get((step.cluster, step.ref))) for step in steps),
        _not_checked(inputs.stack, [step for step in steps if not step.quiet]),
    )
    writes = (*plan.writes, *missing_namespaces(inputs, steps))
    before = inputs.last_run.record
    intents = with_intents(plan.record.copies, steps, inputs.evacuating)
    record = before.followed_by(intents, _in_words(writes), inputs.stack_name)
    # A read costs two saves of the state in every run. They go with the first change.
    reads = stored_reads(inputs, steps) if record.copies == before.copies else ()
    return replace(
        plan,
        steps=steps,
        resources=(*plan.resources, *reads),
        writes=writes,
        releases=releases,
        prerequisites=prerequisites_of(inputs.stack, steps),
        record=record,
        findings=findings,
    )


def _plan_in_plane(
    inputs: Inputs, wanted: Wanted, federated: Federated, shared: Shared, leaves_drift: bool
) -> tuple[ObjectPlan, bool]:
    """Plan an object's template and generated policies, and say if Karmada will send it again."""
    declared, place = wanted.declared, wanted.declared.workload.entry.at("placement")
    generated = filter(None, [federated.override, None if declared.policy else federated.policy])
    policies = (
        PlaneObject(inputs, for_provider(body), place, declared, body) for body in generated
    )
    own = PlaneObject(inputs, federated.template, declared.place, declared)
    template = plan_plane_object(own, leaves_drift)
    documents = changing_documents(inputs, shared, federated)
    findings = Findings.of(
        guard_template(inputs, wanted, federated, shared.foreign) if is_written(template) else (),
        guard_one_change(inputs, declared, federated, documents),
    )
    plan = combined(
        *(plan_plane_object(e, leaves_drift) for e in policies),
        template,
        ObjectPlan(findings=findings),
    )
    return plan, is_written(template) or bool(documents)


def _in_words(writes: Sequence[Write]) -> list[str]:
    lines = [f"{each.verb} {each.ref} in {each.cluster}" for each in writes]
    if not lines:
        return []
    # The same write can be due again later, and has to show as a step then too.
    editions = [dig(each.live, "metadata", "generation") for each in writes]
    return [*lines[:_LISTED_WRITES], f"{len(lines)} in all ({fingerprint([lines, editions])})"]


def _not_checked(stack: Stack, steps: Sequence[Step]) -> Iterator[NotChecked]:
    routes = ("Service", "Ingress", "NetworkPolicy")
    if any(step.verdict.effect != "unchanged" for step in steps):
        yield from map(
            NotChecked, ("whether new pods become ready", "quotas", "how traffic is routed")
        )
    elif any(step.changes and step.ref.kind in routes for step in steps):
        yield NotChecked("how traffic is routed")
    for step in steps:
        if step.declared and (reason := step.declared.schedule.open_reason):
            yield NotChecked(f"where Karmada puts {step.ref}: {reason}")
    yield from (NotChecked(f"{n}, which is skipped") for n, c in stack.clusters.items() if c.skip)
