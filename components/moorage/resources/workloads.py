"""Register the workloads of a plan, phase by phase."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pulumi

from moorage.base.problems import Json, refuse_if_any
from moorage.kube import marks
from moorage.kube.cleaning import without_nulls
from moorage.kube.objects import Ref, labels
from moorage.live.workloads import write
from moorage.live.workloads.dry_run import dropped_fields
from moorage.live.workloads.pod_census import Census, compare, take_census
from moorage.live.workloads.rollout import Rollout
from moorage.plan import resource_names
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.record import FORMAT, ref_as_json
from moorage.plan.workloads.steps import Phase, Step, Tracking
from moorage.prepare.fleet import Survey
from moorage.resources.actions import Dependency, after, reporter
from moorage.resources.dynamic import BarrierResource, Preserve

_WRITTEN = ("create", "update", "replace", "take over")


class Workloads:
    """Each phase compares once more, writes, and waits. Its resources follow the phase before."""

    def __init__(
        self,
        parent: pulumi.Resource,
        survey: Survey,
        providers: Mapping[str, pulumi.ProviderResource],
        seconds: float,
    ) -> None:
        self.parent, self.survey, self.providers, self.seconds = parent, survey, providers, seconds
        self.plan, self.clients = survey.plan, survey.clients
        self.rollout = Rollout(self.plan, self.clients, seconds, reporter())
        self.say = reporter(parent)
        self.templates: dict[Ref, pulumi.Resource] = {}
        self.gate: list[pulumi.Resource] = []
        self.census: Census | None = None
        self.selected = True

    def register(
        self,
        prerequisites: Sequence[Dependency],
        members: Sequence[pulumi.Resource],
    ) -> pulumi.Output[Any]:
        """Returns what resolves when the last wait is over."""
        self.members = list(members)
        done = self._after([*prerequisites, self._record()], self._count_pods)
        for phase in Phase:
            ready = self._after([done], partial(self._prepare, phase))
            tracked = (each for each in self.plan.resources if each.phase == phase)
            registered = [(each, self._register(each, ready)) for each in tracked]
            written = [resource for each, resource in registered if each.how == "write"]
            if phase == Phase.POLICIES:
                self._register_gate(
                    [resource for each, resource in registered if not each.cluster], ready
                )
            done = self._after([ready, *written], partial(self._settle, phase))
        for ref, held in self.plan.guarded.items():
            Preserve(
                ref, self._access(held), self.seconds, self._child(depends_on=[self.templates[ref]])
            )
        return self._after([done], self._print_receipt)

    def _record(self) -> pulumi.Output[Any]:
        record = self.plan.record
        if not (record.copies or record.writes):
            return pulumi.Output.from_input(None)
        packed = record.pack(self.survey.state.record)
        wanted = {"format": FORMAT, "copies": pulumi.Output.secret(packed), "writes": record.writes}
        stash = pulumi.Stash(resource_names.RECORD, input=wanted, opts=self._child())

        def note(stored: Any) -> None:
            # With `--target` or `destroy --run-program`, the engine skips this update.
            found = stored or {}
            self.selected = (found.get("copies"), found.get("writes") or []) == (
                packed,
                record.writes,
            )

        return pulumi.Output.unsecret(stash.input.apply(note))

    def _register(self, each: Tracking, ready: pulumi.Output[Any]) -> pulumi.CustomResource:
        ref, in_plane = each.ref, each.cluster == CONTROL_PLANE
        name, options = (
            resource_names.tracked(each.cluster, ref),
            self._child(provider=self.providers[each.cluster]),
        )
        if each.how == "read":
            options.id = resource_names.id_of(ref)
            return pulumi.CustomResource(
                resource_names.type_of(ref), resource_names.read(each.cluster, ref), {}, options
            )
        earlier = (self.gate or self.members) if in_plane else []
        if each.deletable:
            # A program cannot read retain_on_delete back. This mark comes before it is lifted.
            mark = {"cluster": each.cluster, "object": ref_as_json(ref)}
            earlier = [
                pulumi.Stash(resource_names.DELETION_PREFIX + name, input=mark, opts=self._child())
            ]
        options.depends_on = ready.apply(lambda _: earlier)
        options.retain_on_delete = not (in_plane or each.deletable)
        options.ignore_changes = list(each.ignored)
        options.import_ = resource_names.id_of(ref) if each.how == "import" else None
        # The provider drops nulls before 4.30, and sends them since.
        body = without_nulls(each.body)
        if ref.kind == "Secret" and "data" in body:
            body["data"] = pulumi.Output.secret(body["data"])
            options.additional_secret_outputs = ["data", "__inputs"]
        resource = pulumi.CustomResource(resource_names.type_of(ref), name, body, options)
        if in_plane:
            self.templates[ref] = resource
        return resource

    def _register_gate(
        self, policies: list[pulumi.CustomResource], ready: pulumi.Output[Any]
    ) -> None:
        if gate := self.plan.gate:
            options = self._child(depends_on=ready.apply(lambda _: [*policies, *self.members]))
            self.gate = [
                BarrierResource(
                    gate,
                    self._access(sorted(self.survey.control_plane.members)),
                    self.seconds,
                    options,
                )
            ]

    def _access(self, clusters: Sequence[str]) -> dict[str, Json]:
        final, known = self.survey.control_plane.final_kubeconfig, self.survey.kubeconfigs
        assert final
        return {CONTROL_PLANE: final} | {name: known[name] for name in clusters if name in known}

    def _prepare(self, phase: Phase) -> None:
        plan = self.plan
        if phase == Phase.POLICIES and plan.gate and self.survey.control_plane.kubeconfig is None:
            refuse_if_any(dropped_fields(plan, self.clients[CONTROL_PLANE]))
        steps = self._steps(phase)
        if phase == Phase.SHRINKING:
            leaving = {step.ref for step in plan.steps if step.phase == Phase.LEAVING}
            self.rollout.wait_for_schedule(leaving & plan.placements.keys())
        if phase == Phase.LEAVING:
            self.rollout.wait_for_release(steps)
        # Karmada undoes an edit of what it writes already, and its own writes are under way.
        due = (s for s in steps if s.action in _WRITTEN and not _is_karmadas(s))
        write.recheck(due, self.clients)
        write.perform(
            [each for each in plan.writes if each.phase == phase], self.clients, self.seconds
        )

    def _settle(self, phase: Phase) -> None:
        steps = self._steps(phase)
        write.restore_labels(steps, self.clients)
        if phase == Phase.PODS:
            self.rollout.wait_for_revision([s for s in self._steps(Phase.SHRINKING) if s.revision])
        self.rollout.wait_for(steps, "the workloads")

    def _steps(self, phase: Phase) -> list[Step]:
        return [step for step in self.plan.steps if step.phase == phase and step.awaited]

    def _count_pods(self) -> None:
        if not all(step.quiet and not step.awaited for step in self.plan.steps):
            self.census = take_census(((s.cluster, s.ref) for s in self.plan.steps), self.clients)

    def _print_receipt(self) -> None:
        if self.census is not None:
            now = take_census(((s.cluster, s.ref) for s in self.plan.steps), self.clients)
            self.say(f"Receipt: {compare(self.census, now or {})}.")

    def _after(
        self, dependencies: Sequence[Dependency], action: Callable[[], None]
    ) -> pulumi.Output[Any]:
        return after(dependencies, lambda: action() if self.selected else None)

    def _child(self, **options: Any) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self.parent, **options)


def _is_karmadas(step: Step) -> bool:
    if step.mode != "federated":
        return False
    return (
        step.phase == Phase.SHRINKING
        or marks.KARMADA_MANAGED in labels(step.live)
        or step.live is None
    )
