"""Refuse a template on which Karmada would not act as the files say."""

from collections.abc import Iterator

from moorage.base.codes import Code
from moorage.base.problems import Json, Problem
from moorage.kube import marks
from moorage.kube.comparing import differences, listed
from moorage.kube.objects import Ref, annotations, labels
from moorage.model.policies.overriding import OverrideFails, matching, overridden
from moorage.model.policies.selection import placed_by, schedule_of, winning_policy
from moorage.model.policies.templates import Federated
from moorage.model.stack import Declared
from moorage.plan.resource_names import CONTROL_PLANE, MEMBER_PREFIX
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.wanted import Wanted

_CONFLICT_RESOLUTION = "work.karmada.io/conflict-resolution"
_NARROW = "Narrow that policy, or list it in moorage:policies."


def guard_template(
    inputs: Inputs, wanted: Wanted, federated: Federated, foreign: list[Json]
) -> Iterator[Problem]:
    """Judge a template that this run writes. `foreign` are the policies outside the stack."""
    ref, place = wanted.declared.ref, wanted.declared.workload.entry.at("mode")
    for code, message, fix in (
        *_obstacles(inputs, wanted, federated),
        *_other_placement(inputs, federated, foreign),
        *_other_overrides(inputs, wanted, federated, foreign),
    ):
        yield Problem(code, str(ref), place, message, fix)
    yield from _members_outside_the_stack(inputs, wanted.declared)


def guard_one_change(
    inputs: Inputs, declared: Declared, federated: Federated, documents: list[Ref]
) -> Iterator[Problem]:
    """Refuse changes through several writes at once. Karmada acts on every state in between."""
    ref, live = declared.ref, inputs.facts.live(CONTROL_PLANE, declared.ref)
    causes = [*map(str, documents)]
    if labels(live).get(marks.REVISION) not in (None, federated.revision):
        causes.append("its own files")
    if live and len(causes) > 1:
        both = " and ".join(causes)
        message = f"{ref} changes through {both} at once, and would roll out each in turn."
        fix = "Make one of these changes in each run."
        yield Problem("two-runs", str(ref), declared.place, message, fix)


def _obstacles(
    inputs: Inputs, wanted: Wanted, federated: Federated
) -> Iterator[tuple[Code, str, str]]:
    ref = wanted.declared.ref
    if not inputs.facts.plane.serves(ref) and not inputs.stack.defines(ref, "federated"):
        message = f"The control plane does not know the kind of {ref}."
        yield "kind-not-served", message, "Federate its CustomResourceDefinition too."
    asked = annotations(inputs.facts.live(CONTROL_PLANE, ref)).get(_CONFLICT_RESOLUTION)
    aborts = asked == "abort" or federated.policy["spec"]["conflictResolution"] == "Abort"
    lives = (inputs.facts.live(name, ref) for name in wanted.copies)
    if aborts and any(each and marks.KARMADA_MANAGED not in labels(each) for each in lives):
        message = f"Karmada is told to abort on conflicts, so it would never take {ref} over."
        yield "aborts-on-conflict", message, "Remove that conflictResolution."


def _other_placement(
    inputs: Inputs, federated: Federated, foreign: list[Json]
) -> Iterator[tuple[Code, str, str]]:
    ref, ours = Ref.of(federated.template), federated.policy
    live = inputs.facts.live(CONTROL_PLANE, ref)
    holder = placed_by(live) if live else None
    if holder and holder != (ours["kind"], ours["metadata"]["name"]):
        message = (
            f"{ref} is already placed by {' '.join(holder)}. Karmada will not move it to another "
            "policy by itself."
        )
        fix = "List that policy in moorage:policies, in place of `placement`."
        if inputs.last_run.has_template(ref):
            fix = "Set `mode: managed` for one run, then federate it again. No pod restarts."
        yield "other-policy", message, fix
    first = None if holder else winning_policy([ours, *foreign], federated.template)
    if first and first is not ours:
        yield (
            "other-policy",
            f"{Ref.of(first)} in the control plane would place {ref} first.",
            _NARROW,
        )


def _other_overrides(
    inputs: Inputs, wanted: Wanted, federated: Federated, foreign: list[Json]
) -> Iterator[tuple[Code, str, str]]:
    template, ref = federated.template, wanted.declared.ref
    for policy in matching(foreign, template):
        for cluster, copy in wanted.copies.items():
            labelled = {**copy, "metadata": template["metadata"]}
            try:
                result = overridden(labelled, [policy], inputs.stack.members[cluster])
                effect = listed(differences(labelled, result), found="with it")
            except OverrideFails:
                effect = "it names a path that the object lacks"
            if effect:
                message = f"{Ref.of(policy)} in the control plane would change {ref} in {cluster}"
                yield "other-policy", f"{message}: {effect}.", _NARROW
                break


def _members_outside_the_stack(inputs: Inputs, declared: Declared) -> Iterator[Problem]:
    """Refuse a policy that reaches a member which can be neither compared nor waited for."""
    stack, ref = inputs.stack, declared.ref
    strangers = {
        name: cluster
        for cluster in inputs.facts.plane.of_kind("Cluster")
        if (name := cluster["metadata"]["name"]) not in stack.members
        and MEMBER_PREFIX + name not in inputs.last_run.state.entries
    }
    if declared.policy and strangers:
        reach = schedule_of(declared.policy.data, declared.template, stack.members | strangers)
        if found := [name for name in reach.clusters if name in strangers]:
            message = f"This policy would also send {ref} to {', '.join(found)}."
            fix = "Add them to moorage:clusters, or exclude them."
            yield Problem("member-outside-stack", str(ref), declared.placed_at, message, fix)
