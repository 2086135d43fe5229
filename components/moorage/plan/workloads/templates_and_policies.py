"""Plan the templates and policies that the control plane holds."""

from collections.abc import Mapping

from moorage.base.problems import Json, Place, Problem
from moorage.kube import marks
from moorage.kube.cleaning import content
from moorage.kube.comparing import Difference, differences
from moorage.kube.mutability import hidden_from_provider, touches
from moorage.kube.objects import Ref, annotations, labels
from moorage.model.policies.selection import OVERRIDE_KINDS, PROPAGATION_KINDS
from moorage.model.policies.templates import control_plane_namespace, policies_of
from moorage.model.stack import Declared
from moorage.plan import resource_names
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.inputs import Context, essence, listed
from moorage.plan.workloads.last_run import Barrier
from moorage.plan.workloads.record import RecordedCopy, version_of
from moorage.plan.workloads.steps import How, Phase, Tracking, Verb, Write
from moorage.plan.workloads.wanted import Wanted

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# What Karmada fills in, and what moorage sets on a policy that places its workloads.
_POLICY_DEFAULTS = ("preemption", "priority", "schedulerName", "conflictResolution")
_OURS_TO_SET = ("activationPreference", "conflictResolution", "preserveResourcesOnDeletion")


def plan_plane(cx: Context, federated: Mapping[Ref, Wanted]) -> set[Ref]:
    """Returns the templates and policies that this run writes."""
    parts = {ref: each.federated for ref, each in federated.items() if each.federated}
    policies = policies_of(cx.stack, parts)
    documents = {Ref.of(each.data): each for each in cx.stack.policies}
    users: dict[Ref, Declared] = {}
    for ref, part in parts.items():
        for body in filter(None, (part.policy, part.override, *part.documents)):
            users.setdefault(Ref.of(body), federated[ref].declared)
    written = set()
    for ref, body in policies.items():
        document = documents.get(ref)
        place = document.at() if document else users[ref].workload.entry.at("placement")
        said = document.data if document else body
        if _Object(cx, ref, body, Phase.POLICIES, place, users.get(ref), said).plan():
            written.add(ref)
    for ref, part in parts.items():
        declared, body = federated[ref].declared, part.template
        if _Object(cx, ref, body, Phase.of(body), declared.place, declared, body).plan():
            written.add(ref)
        cx.plan.placements[ref] = part.policy["spec"]
        if declared.held or not part.policy["spec"]["preserveResourcesOnDeletion"]:
            cx.plan.guarded[ref] = list(declared.held)
    _plan_namespaces(cx, {ref.namespace for ref in (*parts, *policies) if ref.namespace})
    cx.plan.gate = _gate(cx, federated, list(policies))
    return written


class _Object:
    """One template or policy."""

    def __init__(
        self,
        cx: Context,
        ref: Ref,
        body: Json,
        phase: Phase,
        place: Place,
        user: Declared | None,
        said: Json,
    ) -> None:
        """`user` is a workload whose `allow` counts; `said` is the object before our defaults."""
        self.cx, self.ref, self.body, self.phase = cx, ref, body, phase
        self.place, self.user, self.said = place, user, said
        self.live = cx.facts.live(CONTROL_PLANE, ref)
        self.applied = cx.state.record.copies.get((CONTROL_PLANE, ref))
        self.is_policy = ref.kind in PROPAGATION_KINDS + OVERRIDE_KINDS

    def plan(self) -> bool:
        cx, live = self.cx, self.live
        entry = cx.state.entry(CONTROL_PLANE, self.ref)
        if entry and entry.type != resource_names.type_of(self.ref):
            message = f"{self.ref} cannot change its apiVersion while it is federated."
            cx.refuse(self.place, message, "Make this change under `mode: managed`.")
        if live is None:
            self.track("keep" if entry else "write", direct="apply" if entry else None)
            return True
        if entry is None:
            self.gate_adoption(live)
            self.track("import", direct="adopt")
            return True
        changes = self.missing_from(live, self.body)
        edited = self.applied is None or self.applied.body != self.body
        if not (changes or edited or _revision(live) != _revision(self.body) or self.is_due(live)):
            self.track("keep")
            return False
        self.gate_drift(live, changes)
        hidden = hidden_from_provider(self.body)
        stale = _revision(entry.outputs) != _revision(live) or self.missing_from(
            live, content(entry.outputs)
        )
        direct = stale or not edited or any(touches(hidden, each) for each in changes)
        self.track("write", "apply" if direct else None, hidden)
        return True

    def track(self, how: How, direct: Verb | None = None, ignored: tuple[str, ...] = ()) -> None:
        plan, live = self.cx.plan, self.live
        hidden = ignored if how == "write" else ("*",)
        plan.resources.append(Tracking(CONTROL_PLANE, self.ref, how, self.body, self.phase, hidden))
        if direct:
            plan.writes.append(Write(CONTROL_PLANE, self.ref, direct, self.phase, self.body, live))
        unwritten = self.applied.unwritten if self.applied else ""
        if live and how != "keep" and self.is_policy and self.is_edit(live):
            unwritten = version_of(live)
        plan.record.copies[CONTROL_PLANE, self.ref] = RecordedCopy(
            self.body, "federated", unwritten=unwritten
        )

    def is_edit(self, live: Json) -> bool:
        """Whether the write changes the policy's spec, and so its version."""
        before = self.applied.body if self.applied else None
        dropped = differences(self.body, before) if before else []
        return any(not each.in_metadata for each in (*self.missing_from(live, self.body), *dropped))

    def is_due(self, live: Json) -> bool:
        """Whether the last run meant to write it, and did not get that far."""
        return bool(self.applied and self.applied.unwritten == version_of(live))

    @staticmethod
    def missing_from(live: Json, body: Json) -> list[Difference]:
        """Other managers, Karmada's webhook among them, may add fields."""
        return [
            each
            for each in differences(body, live)
            if not each.extra and (each.wanted or each.found)
        ]

    def gate_drift(self, live: Json, changes: list[Difference]) -> None:
        applied = self.applied
        if applied is None or self.is_due(live) or _revision(live) != _revision(applied.body):
            return
        moved = {each.field for each in self.missing_from(live, applied.body)}
        if conflicts := [each for each in changes if each.field in moved]:
            self.ask(
                f"{self.ref} was changed in the control plane, and this run would undo that",
                conflicts,
            )

    def gate_adoption(self, live: Json) -> None:
        if self.ref.kind == "Secret" and _LAST_APPLIED in annotations(live):
            message = f"The last-applied annotation of {self.ref} would put its values into state."
            self.cx.refuse(self.place, message, "Remove that annotation in the control plane.")
        if self.applied or marks.GENERATED in labels(live):
            return
        found = [each for each in differences(self.said, live) if not self.is_implied(each)]
        if found:
            self.ask(
                f"The control plane has another {self.ref}, and adopting changes nothing", found
            )

    def is_implied(self, each: Difference) -> bool:
        if not (each.wanted or each.found) or (each.extra and each.in_metadata):
            return True
        if not (self.is_policy and each.extra):
            return False
        set_by_us = {d.field for d in differences(self.body, self.said)}
        return each.field in set_by_us or each.path[-1] in _POLICY_DEFAULTS + _OURS_TO_SET

    def ask(self, what: str, found: list[Difference]) -> None:
        problem = Problem(
            self.place, f"{what}: {listed(found)}.", "Write the live value into the files."
        )
        if self.user:
            self.cx.allows(self.user, "overwrite", [str(self.ref), essence(found)], problem, True)
        else:
            self.cx.plan.problems.append(problem)


def _revision(body: Json) -> str | None:
    return labels(body).get(marks.REVISION)


def _plan_namespaces(cx: Context, namespaces: set[str]) -> None:
    for name in sorted(namespaces - {"default"}):
        body = control_plane_namespace(name)
        if (live := cx.facts.live(CONTROL_PLANE, Ref.of(body))) is None:
            cx.plan.writes.append(
                Write(CONTROL_PLANE, Ref.of(body), "create", Phase.POLICIES, body)
            )
        elif marks.SKIP_NAMESPACE_COPY not in labels(live):
            message = (
                f"Karmada copies the namespace {name} to every member. Where it created that "
                "copy, deleting the namespace in the control plane deletes all that is in it."
            )
            cx.warn(cx.stack.at("controlPlane"), message)


def _gate(cx: Context, federated: Mapping[Ref, Wanted], policies: list[Ref]) -> Barrier | None:
    """A new gate whenever something leaves, so that the old one's deletion falls in between."""
    if not federated:
        return None
    number = 1
    if cx.state.gates:
        last = cx.state.gates[-1]
        leaves = set(last.templates) - federated.keys() or set(last.policies) - set(policies)
        number = last.number + bool(leaves)
    deletions = [
        (cluster, ref)
        for ref, each in federated.items()
        if each.declared.deletable
        for cluster in each.recorded
    ]
    return Barrier(number, list(federated), policies, deletions)
