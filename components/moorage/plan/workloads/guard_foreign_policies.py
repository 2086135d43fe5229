"""Policies other than a template's own that would act on it."""

from collections import defaultdict
from collections.abc import Mapping

from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.comparing import differences
from moorage.kube.objects import Ref, annotations, labels, maps_at
from moorage.model.policies.overriding import OverrideFails, matching, overridden
from moorage.model.policies.selection import (
    OVERRIDE_KINDS,
    PROPAGATION_KINDS,
    claimant,
    claimed_by,
    schedule_of,
)
from moorage.plan.resource_names import CONTROL_PLANE, MEMBER_PREFIX
from moorage.plan.workloads.inputs import Context, listed
from moorage.plan.workloads.steps import Phase, Write
from moorage.plan.workloads.wanted import Wanted

_CONFLICT_RESOLUTION = "work.karmada.io/conflict-resolution"
_THROUGH_MANAGED = "Set `mode: managed` for one run, then federate it again. No pod restarts."


def judge_claims(cx: Context, federated: Mapping[Ref, Wanted], written: set[Ref]) -> set[Ref]:
    """Returns the objects for which the control plane is to send something new."""
    others = [
        body
        for body in cx.facts.plane.of_kind(*PROPAGATION_KINDS, *OVERRIDE_KINDS)
        if marks.GENERATED not in labels(body)
        and (CONTROL_PLANE, Ref.of(body)) not in cx.plan.record.copies
    ]
    dropped = [
        b for b in others if b["kind"] in OVERRIDE_KINDS and cx.state.has_template(Ref.of(b))
    ]
    foreign = [body for body in others if body not in dropped]
    rewritten = set()
    for ref, wanted in federated.items():
        live = cx.facts.live(CONTROL_PLANE, ref)
        assert wanted.federated
        earlier = matching(dropped, live) if live else []
        edited = [d for d in _documents_on(cx, wanted, live) if _changes(cx, d, written)]
        sources = [str(Ref.of(body)) for body in (*earlier, *edited)]
        if ref in written:
            _judge_claim(cx, wanted, live, foreign)
            _judge_overrides(cx, wanted, foreign)
            _judge_reach(cx, wanted)
        template_changes = live and labels(live).get(marks.REVISION) not in (
            None,
            wanted.federated.revision,
        )
        if live and len(sources) + bool(template_changes) > 1:
            causes = " and ".join([*sources, *["its own files"] * bool(template_changes)])
            message = f"{ref} changes through {causes} at once, and would roll out each in turn."
            cx.refuse(wanted.declared.place, message, "Make one of these changes in each run.")
        if ref in written or sources:
            rewritten.add(ref)
    _remove_early(cx, dropped, federated)
    return rewritten


def _documents_on(cx: Context, wanted: Wanted, live: Json | None) -> list[Json]:
    """The override documents that select the template now, or did before an edit."""
    assert wanted.federated
    found = list(wanted.federated.documents)
    for document in cx.stack.override_policies if live else ():
        before = cx.facts.live(CONTROL_PLANE, Ref.of(document))
        if document not in found and before and live and matching([before], live):
            found.append(document)
    return found


def _changes(cx: Context, document: Json, written: set[Ref]) -> bool:
    ref = Ref.of(document)
    adopted = cx.facts.live(CONTROL_PLANE, ref) and not cx.state.has_template(ref)
    return ref in written and not adopted


def _judge_claim(cx: Context, wanted: Wanted, live: Json | None, foreign: list[Json]) -> None:
    assert wanted.federated
    declared, ours = wanted.declared, wanted.federated.policy
    ref, place = declared.ref, declared.workload.entry.at("mode")
    if not cx.facts.plane.serves(ref) and not defines(cx, ref, "federated"):
        message = f"The control plane does not know the kind of {ref}."
        cx.refuse(place, message, "Federate its CustomResourceDefinition too.")
    if (
        annotations(live).get(_CONFLICT_RESOLUTION) == "abort"
        or ours["spec"]["conflictResolution"] == "Abort"
    ):
        lives = (cx.facts.live(name, ref) for name in wanted.copies)
        if any(each and marks.KARMADA_MANAGED not in labels(each) for each in lives):
            message = f"Karmada is told to abort on conflicts, so it would never take {ref} over."
            cx.refuse(place, message, "Remove that conflictResolution.")
    claim = claimed_by(live) if live else None
    if claim and claim != (ours["kind"], ours["metadata"]["name"]):
        message = f"{claim[0]} {claim[1]} has claimed {ref}, and a claim sticks."
        known = cx.state.has_template(ref)
        fix = (
            _THROUGH_MANAGED
            if known
            else "List that policy in moorage:policies, in place of `placement`."
        )
        cx.refuse(place, message, fix)
    elif not claim and (first := claimant([ours, *foreign], wanted.federated.template)) is not ours:
        assert first
        message = f"{Ref.of(first)} in the control plane would claim {ref} first."
        cx.refuse(place, message, "Narrow that policy, or list it in moorage:policies.")


def _judge_overrides(cx: Context, wanted: Wanted, foreign: list[Json]) -> None:
    assert wanted.federated
    template, ref = wanted.federated.template, wanted.declared.ref
    for policy in matching(foreign, template):
        for cluster, copy in wanted.copies.items():
            labelled = {**copy, "metadata": template["metadata"]}
            try:
                result = overridden(labelled, [policy], cx.stack.members[cluster])
                effect = listed(differences(labelled, result)).replace(" live", " with it")
            except OverrideFails:
                effect = "it names a path that the object lacks"
            if effect:
                message = (
                    f"{Ref.of(policy)} in the control plane would change {ref} in {cluster}: "
                    f"{effect}."
                )
                fix = "Narrow that policy, or list it in moorage:policies."
                cx.refuse(wanted.declared.workload.entry.at("mode"), message, fix)
                break


def _judge_reach(cx: Context, wanted: Wanted) -> None:
    """A member that the stack does not name can be neither compared nor waited for."""
    declared = wanted.declared
    strangers = {
        name: cluster
        for cluster in cx.facts.plane.of_kind("Cluster")
        if (name := cluster["metadata"]["name"]) not in cx.stack.members
        and MEMBER_PREFIX + name not in cx.state.applied.entries
    }
    if declared.policy and strangers:
        reach = schedule_of(
            declared.policy.data, declared.template, dict(cx.stack.members) | strangers
        )
        if found := [name for name in reach.clusters if name in strangers]:
            message = f"This policy would also send {declared.ref} to {', '.join(found)}."
            fix = "Add them to moorage:clusters, or exclude them."
            cx.refuse(declared.policy.at("spec", "placement"), message, fix)


def _remove_early(cx: Context, dropped: list[Json], federated: Mapping[Ref, Wanted]) -> None:
    """Pulumi deletes last, which is after the wait for what a deletion of an override causes."""
    templates = defaultdict(list)
    for gate in cx.state.gates if dropped else ():
        for ref in gate.templates:
            if live := cx.facts.live(CONTROL_PLANE, ref):
                for policy in matching(dropped, live):
                    templates[Ref.of(policy)].append(ref)
    for policy_ref, refs in templates.items():
        leaving = [ref for ref in refs if ref not in federated]
        if leaving and len(leaving) < len(refs):
            message = f"Removing {policy_ref} would change {leaving[0]}, which this run lets go."
            cx.refuse(cx.stack.at("policies"), message, "Make the two changes in two runs.")
        elif not leaving:
            cx.plan.writes.append(Write(CONTROL_PLANE, policy_ref, "delete", Phase.POLICIES))


def defines(cx: Context, ref: Ref, *modes: str, cluster: str | None = None) -> bool:
    """Whether the stack brings the definition of a custom resource."""
    return any(
        (spec.get("group"), spec.get("names", {}).get("kind")) == (ref.group, ref.kind)
        and any(
            f"{ref.group}/{v.get('name')}" == ref.api_version for v in maps_at(spec, "versions")
        )
        for each in cx.stack.objects.values()
        if each.ref.kind == "CustomResourceDefinition" and each.mode in modes
        if cluster is None or cluster in each.variants
        for spec in [each.template.get("spec") or {}]
    )
