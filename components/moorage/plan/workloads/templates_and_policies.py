"""Plan one template or policy that the control plane is to hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from moorage.base.codes import Code
from moorage.base.findings import Finding, Findings
from moorage.base.problems import Json, Place, Problem
from moorage.base.secrecy import holds_secret
from moorage.base.stack_state import Entry
from moorage.kube import marks
from moorage.kube.carrying import pulumi_can_carry
from moorage.kube.cleaning import content
from moorage.kube.comparing import Difference, differences, listed
from moorage.kube.mutability import hidden_from_provider, touches
from moorage.kube.objects import Ref, annotations, labels
from moorage.kube.taking import with_found
from moorage.model.policies.selection import OVERRIDE_KINDS, PROPAGATION_KINDS
from moorage.model.stack import Declared
from moorage.plan import resource_names
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.causes import for_fingerprint
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.leaving_drift import as_warnings
from moorage.plan.workloads.ownership import guard_plane_owner, signed_for_plane
from moorage.plan.workloads.record import RecordedCopy, intending
from moorage.plan.workloads.steps import How, ObjectPlan, Phase, Tracking, Verb, Write

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# What Karmada fills in, and what moorage sets on a policy that places its workloads.
_POLICY_DEFAULTS = ("preemption", "priority", "schedulerName", "conflictResolution")
_OURS_TO_SET = ("activationPreference", "conflictResolution", "preserveResourcesOnDeletion")


@dataclass(frozen=True)
class PlaneObject:
    inputs: Inputs
    body: Json
    place: Place
    user: Declared | None
    """A workload that it serves, whose `allow` counts."""
    written: Json | None = None
    """A document as the user wrote it, before moorage's defaults."""

    @cached_property
    def ref(self) -> Ref:
        return Ref.of(self.body)

    @property
    def live(self) -> Json | None:
        return self.inputs.facts.live(CONTROL_PLANE, self.ref)

    @property
    def entry(self) -> Entry | None:
        return self.inputs.last_run.entry(CONTROL_PLANE, self.ref)

    @cached_property
    def recorded(self) -> RecordedCopy | None:
        stored = self.inputs.last_run.record.copies.get((CONTROL_PLANE, self.ref))
        return stored.as_found(self.live) if stored else None

    @property
    def is_policy(self) -> bool:
        return self.ref.kind in PROPAGATION_KINDS + OVERRIDE_KINDS


def plan_plane_object(own: PlaneObject, leaves_drift: bool = False) -> ObjectPlan:
    ref, live = own.ref, own.live
    how, verb = _way_to_write(own)
    left = drift_to_leave(own) if leaves_drift and how == "write" else []
    sent = own.body
    if left and own.recorded and live:
        is_edited = own.recorded.body != own.body
        # Only an evacuation edits a workload whose drift is left, and only for its counts.
        how, verb = "keep", "apply" if is_edited else None
        sent = _with_changes_by_hand(own.body, own.recorded.body, live)
    if how == "write" and (holds_secret(own.body) or not pulumi_can_carry(own.body)):
        how, verb = "keep" if own.entry else "import", "apply"
    writes = how != "keep" or verb is not None
    phase = Phase.POLICIES if own.is_policy else Phase.of(own.body)
    hidden = ("*",) if how != "write" else hidden_from_provider(own.body) if live else ()
    # A failed removal can have taken the record, and left the object.
    before = own.recorded or (RecordedCopy(content(live), "federated") if live else None)
    intent = intending(before, own.body, live) if writes else None
    body, sealed = signed_for_plane(own.inputs, sent), holds_secret(own.body)
    return ObjectPlan(
        resources=[
            Tracking(CONTROL_PLANE, ref, how, body, phase, hidden, absent=not live, sealed=sealed)
        ],
        writes=[Write(CONTROL_PLANE, ref, verb, phase, body, live)] if verb else (),
        record={(CONTROL_PLANE, ref): RecordedCopy(own.body, "federated", intent=intent)},
        findings=Findings.of(
            guard_plane_owner(own.inputs, live, own.place, own.user),
            _guard(own, writes and not left),
            left,
        ),
    )


def drift_to_leave(own: PlaneObject) -> list[Problem]:
    """Warn of what was changed by hand in a template or policy that the files leave as it is."""
    if not (own.recorded and own.user):
        return []
    is_edited = own.recorded.body != own.body
    if is_edited and own.is_policy:
        return []
    return list(as_warnings(_guard(own, True), own.user.workload.key))


def _with_changes_by_hand(body: Json, applied: Json, live: Json) -> Json:
    by_hand = _missing_from(live, applied)
    return with_found(body, (change for change in by_hand if change.path != ("spec", "replicas")))


def is_written(plan: ObjectPlan) -> bool:
    return bool(plan.writes) or any(each.how != "keep" for each in plan.resources)


def _way_to_write(own: PlaneObject) -> tuple[How, Verb | None]:
    """What Pulumi does with it, and the request that moorage sends first, if any."""
    live, entry, recorded = own.live, own.entry, own.recorded
    if live is None:
        return ("keep", "apply") if entry else ("write", None)
    if entry is None:
        return "import", "adopt"
    changes = _missing_from(live, own.body)
    edited = recorded is None or recorded.body != own.body
    if not (changes or edited or _revision(live) != _revision(own.body)):
        return "keep", None
    hidden = hidden_from_provider(own.body)
    stale = _revision(entry.outputs) != _revision(live) or _missing_from(
        live, content(entry.outputs)
    )
    # After a failed run, Pulumi's inputs can be ahead of the live object, or behind it.
    unsure = recorded is not None and recorded.intent is not None
    direct = stale or unsure or not edited or any(touches(hidden, each) for each in changes)
    return "write", "apply" if direct else None


def is_behind(live: Json, body: Json) -> bool:
    """Tell whether a template or policy in the control plane lacks something of this body."""
    return bool(_missing_from(live, body)) or _revision(live) != _revision(body)


def _missing_from(live: Json, body: Json) -> list[Difference]:
    """The differences, less the fields that others, such as Karmada's webhook, have added."""
    return [e for e in differences(body, live) if not e.extra and (e.wanted or e.found)]


def _revision(body: Json) -> str | None:
    return labels(body).get(marks.REVISION)


def _guard(own: PlaneObject, writes: bool) -> Iterator[Finding]:
    ref, live, recorded = own.ref, own.live, own.recorded
    if own.entry and own.entry.type != resource_names.type_of(ref):
        message = f"{ref} cannot change its apiVersion while it is federated."
        fix = "Make this change under `mode: managed`."
        yield Problem("api-version-fixed", str(ref), own.place, message, fix)
    if live and not own.entry:
        yield from _guard_adoption(own, live)
    elif live and writes and recorded and _revision(live) == _revision(recorded.body):
        moved = {each.field for each in _missing_from(live, recorded.body)}
        undone = [each for each in _missing_from(live, own.body) if each.field in moved]
        if undone:
            what = f"{ref} was changed in the control plane, and this run would undo that"
            yield _overwrite(own, "drift", what, undone)


def _guard_adoption(own: PlaneObject, live: Json) -> Iterator[Finding]:
    if own.ref.kind == "Secret" and _LAST_APPLIED in annotations(live):
        message = f"The last-applied annotation of {own.ref} would put its values into state."
        fix = "Remove that annotation in the control plane."
        yield Problem("secret-in-clear", str(own.ref), own.place, message, fix)
    if own.recorded or marks.GENERATED in labels(live):
        return
    if found := [e for e in differences(own.written or own.body, live) if not _is_implied(own, e)]:
        what = f"The control plane has another {own.ref}, and adopting changes nothing"
        yield _overwrite(own, "adoption-differs", what, found)


def _is_implied(own: PlaneObject, each: Difference) -> bool:
    """Whether a difference is only a default, or a label that someone added."""
    if not (each.wanted or each.found) or (each.extra and each.in_metadata):
        return True
    if not (own.is_policy and each.extra):
        return False
    set_by_us = {d.field for d in differences(own.body, own.written or own.body)}
    return each.field in set_by_us or each.path[-1] in _POLICY_DEFAULTS + _OURS_TO_SET


def _overwrite(own: PlaneObject, code: Code, what: str, found: list[Difference]) -> Finding:
    fix = "Write the live value into the files."
    problem = Problem(code, str(own.ref), own.place, f"{what}: {listed(found)}.", fix)
    change = [str(own.ref), for_fingerprint(found, own.live)]
    return own.user.workload.allow.judge("overwrite", change, problem) if own.user else problem
