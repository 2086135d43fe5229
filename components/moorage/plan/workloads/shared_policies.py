"""Plan what federated objects share: policy documents, namespaces and the barrier."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from moorage.base.findings import Findings
from moorage.base.problems import Json, Problem, warning
from moorage.kube import marks
from moorage.kube.objects import Ref, labels
from moorage.model.policies.generated import override_policy
from moorage.model.policies.overriding import matching
from moorage.model.policies.selection import OVERRIDE_KINDS, PROPAGATION_KINDS
from moorage.model.policies.templates import Federated, control_plane_namespace, policies_of
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.last_run import Barrier
from moorage.plan.workloads.moves import unfinished_transitions
from moorage.plan.workloads.steps import ObjectPlan, Phase, Write, combined
from moorage.plan.workloads.templates_and_policies import PlaneObject, is_written, plan_plane_object
from moorage.plan.workloads.wanted import Wanted


@dataclass(frozen=True)
class Shared:
    plan: ObjectPlan
    policies: Sequence[Ref]
    """Every policy that the control plane is to hold, generated ones included."""
    edited: Collection[Ref]
    """The documents whose content this run changes."""
    dropped: list[Json]
    """The override documents that left the files."""
    foreign: list[Json]
    """The live policies that are not this stack's."""
    transitions: Collection[Ref]
    """Those that an earlier run left behind."""


def plan_shared(inputs: Inputs, wanted: Sequence[Wanted]) -> Shared:
    stack, last_run = inputs.stack, inputs.last_run
    federated = {each.declared.ref: each.federated for each in wanted if each.federated}
    policies = policies_of(stack, federated)
    users = {
        Ref.of(body): stack.objects[ref]
        for ref, each in reversed(federated.items())
        for body in (each.policy, *each.documents)
    }
    documents = {
        ref: plan_plane_object(
            PlaneObject(inputs, policies[ref], each.at(), users.get(ref), each.data)
        )
        for each in stack.policies
        for ref in [Ref.of(each.data)]
    }
    edited = {ref for ref, each in documents.items() if is_written(each) and not _is_adopted(each)}
    others = [
        body
        for body in inputs.facts.plane.of_kind(*PROPAGATION_KINDS, *OVERRIDE_KINDS)
        if marks.GENERATED not in labels(body) and Ref.of(body) not in policies
    ]
    dropped = [
        b for b in others if b["kind"] in OVERRIDE_KINDS and last_run.has_template(Ref.of(b))
    ]
    namespaces = {ref.namespace for ref in (*federated, *policies)} - {"", "default"}
    plan = combined(
        *documents.values(),
        *(_plan_namespace(inputs, name) for name in sorted(namespaces)),
        *(_remove_early(inputs, body, federated) for body in dropped),
        _remove_leftovers(inputs, federated, policies),
    )
    foreign = [body for body in others if body not in dropped]
    return Shared(plan, list(policies), edited, dropped, foreign, unfinished_transitions(inputs))


def changing_documents(inputs: Inputs, shared: Shared, federated: Federated) -> list[Ref]:
    """The override documents through which this run changes an object."""
    live = inputs.facts.live(CONTROL_PLANE, Ref.of(federated.template))
    found = list(federated.documents)
    for document in inputs.stack.override_policies if live else ():
        before = inputs.facts.live(CONTROL_PLANE, Ref.of(document))
        if document not in found and before and live and matching([before], live):
            found.append(document)
    edited = (ref for ref in map(Ref.of, found) if ref in shared.edited)
    return [*map(Ref.of, matching(shared.dropped, live) if live else ()), *edited]


def plan_barrier(inputs: Inputs, shared: Shared, federated: Sequence[Wanted]) -> Barrier:
    """Number a new barrier whenever something leaves, so that the old one's deletion waits."""
    templates, number = [each.declared.ref for each in federated], 1
    if barriers := inputs.last_run.barriers:
        last = barriers[-1]
        leaves = {*last.templates, *last.policies} - {*templates, *shared.policies}
        number = last.number + 1 if leaves else last.number
    deletable = (each for each in federated if each.declared.deletable)
    deletions = [(name, each.declared.ref) for each in deletable for name in each.by_files]
    with_data = [wanted.declared.ref for wanted in federated if wanted.declared.deletes_data]
    return Barrier(number, templates, list(shared.policies), deletions, with_data)


def _plan_namespace(inputs: Inputs, name: str) -> ObjectPlan:
    body = control_plane_namespace(name)
    if (live := inputs.facts.live(CONTROL_PLANE, Ref.of(body))) is None:
        return ObjectPlan(
            writes=[Write(CONTROL_PLANE, Ref.of(body), "create", Phase.POLICIES, body)]
        )
    if marks.SKIP_NAMESPACE_COPY in labels(live):
        return ObjectPlan()
    message = (
        f"Karmada copies the namespace {name} to every member. Where it created that copy, "
        "deleting the namespace in the control plane deletes all that is in it."
    )
    found = warning("namespace-copied", name, inputs.stack.at("controlPlane"), message)
    return ObjectPlan(findings=Findings((found,)))


def _remove_early(inputs: Inputs, policy: Json, federated: Collection[Ref]) -> ObjectPlan:
    """Delete a dropped override at the start. Pulumi deletes last, after the waits."""
    ref, templates = Ref.of(policy), (r for b in inputs.last_run.barriers for r in b.templates)
    lives = {each: inputs.facts.live(CONTROL_PLANE, each) for each in templates}
    selected = [each for each, live in lives.items() if live and matching([policy], live)]
    leaving = [each for each in selected if each not in federated]
    if len(leaving) == len(selected):
        return ObjectPlan()
    if not leaving:
        return ObjectPlan(writes=[Write(CONTROL_PLANE, ref, "delete", Phase.POLICIES, live=policy)])
    message = f"Removing {ref} would change {leaving[0]}, which this run lets go."
    fix = "Make the two changes in two runs."
    problem = Problem("two-runs", str(ref), inputs.stack.at("policies"), message, fix)
    return ObjectPlan(findings=Findings((problem,)))


def _remove_leftovers(
    inputs: Inputs, federated: Collection[Ref], wanted: Collection[Ref]
) -> ObjectPlan:
    """Delete the overrides of a wave that failed, once their templates have moved on."""
    untracked = [
        body
        for body in inputs.facts.plane.of_kind(*OVERRIDE_KINDS)
        if marks.GENERATED in labels(body) and marks.TRANSITION not in labels(body)
        if Ref.of(body) not in wanted and not inputs.last_run.has_template(Ref.of(body))
    ]
    ours = {_without_digest(override_policy(ref, {})[0]) for ref in federated if untracked}
    return ObjectPlan(
        writes=[
            Write(CONTROL_PLANE, Ref.of(body), "delete", Phase.LEAVING, live=body)
            for body in untracked
            if _without_digest(body) in ours
        ]
    )


def _without_digest(override: Json) -> tuple[str, str]:
    ref = Ref.of(override)
    return ref.namespace, ref.name.rpartition("-")[0]


def _is_adopted(document: ObjectPlan) -> bool:
    return any(each.verb == "adopt" for each in document.writes)
