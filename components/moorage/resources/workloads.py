"""Register the workloads of a plan, phase by phase."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import pulumi

from moorage.base.problems import Json
from moorage.kube.cleaning import without_nulls
from moorage.kube.objects import Ref, defined_kind
from moorage.live.workloads.execute import Execution
from moorage.live.workloads.receipt import PodWatch
from moorage.live.workloads.rollout import Rollout
from moorage.plan import resource_names
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.stages.steps import Wave
from moorage.plan.workloads.steps import Phase, Tracking
from moorage.prepare.fleet import FleetPlan
from moorage.resources.actions import Dependency, after, on_failure, reporter
from moorage.resources.dynamic import BarrierResource, Parking, Preserve
from moorage.resources.sealing import with_secrets_sealed
from moorage.resources.stages import RegisterAks, StageResources

_IDENTITY = ("apiVersion", "kind", "metadata")
_REMEMBERED = {"chart", "version", "digest", "values", "crds", "secrets"}


def _sealed(body: Json) -> Json:
    """The object with all but its identity as secrets."""
    parts = {k: pulumi.Output.secret(v) for k, v in body.items() if k not in _IDENTITY}
    return body | parts | {"metadata": with_secrets_sealed(body["metadata"])}


class Workloads:
    """The resources of each phase follow the waits of the phase before."""

    def __init__(
        self,
        parent: pulumi.Resource,
        fleet: FleetPlan,
        providers: Mapping[str, pulumi.ProviderResource],
        register_aks: RegisterAks,
    ) -> None:
        self.stages = StageResources(parent, fleet, fleet.staged) if fleet.staged else None
        self.register_aks = register_aks
        self.parent, self.fleet, self.providers = parent, fleet, providers
        self.plan, self.seconds = fleet.workloads, fleet.inputs.stack.wait_seconds
        self.guarded = self._guarded()
        self.definitions: dict[tuple[str, str], pulumi.Resource] = {}
        self.barrier: list[pulumi.Resource] = []
        self.selected = True

    def register(
        self,
        prerequisites: Sequence[Dependency],
        members: Sequence[pulumi.Resource],
    ) -> pulumi.Output[Any]:
        """Register all phases, and return what resolves when the last wait is over."""
        staged = self.fleet.staged
        first = (staged and staged.waves[0].plan) or self.plan
        rollout = Rollout(first, self.fleet.clients, self.seconds, reporter())
        drained = {each.cluster for each in staged.in_azure} if staged else ()
        watch = PodWatch(self.plan, rollout, reporter(self.parent), drained)
        run = Execution(
            self.fleet.inputs.stack, first, rollout, self.fleet.control_plane.kubeconfig is None
        )
        parked = [each for each in self.plan.releases if each.action != "hand back"]
        stack, kubeconfigs = self.plan.record.stack, self.fleet.kubeconfigs
        parkings = [Parking(e, stack, kubeconfigs[e.key.cluster], self._child()) for e in parked]
        # What a template depends on is deleted after it: Helm returns once Karmada has let go.
        self.members = [*members, *parkings]
        stored: list[Dependency] = [self._record()]
        stored += [self.stages.register_change()] if self.stages else []
        done = self._after([*prerequisites, *parkings, *stored], watch.start)
        opened = self._open(staged.waves[0], done) if staged else [done]
        for phase in Phase:
            ready = self._after([done, *opened], partial(run.start, phase))
            tracked = (each for each in first.resources if each.phase == phase)
            registered = [(each, self._register(each, ready)) for each in tracked]
            written = [resource for each, resource in registered if each.how == "write"]
            if phase == Phase.POLICIES:
                self._register_barrier(
                    [resource for each, resource in registered if each.cluster == CONTROL_PLANE],
                    ready,
                )
            done = self._after([ready, *written], partial(run.settle, phase))
        done = self._later_waves(done)
        over = self._after([on_failure(done, watch.report)], watch.finish)
        if self.stages:
            self.stages.register_progress(over)
        if self.plan.record.run and self.plan.record.copies:
            last = self._child(depends_on=over)
            pulumi.Stash(resource_names.FINISHED, input=self.plan.record.run, opts=last)
        if parked:
            renderings = {
                resource_names.of_release(each.key): each.after.model_dump(include=_REMEMBERED)
                for each in parked
            }
            pulumi.Stash(
                resource_names.RENDERINGS, input=renderings, opts=self._child(depends_on=over)
            )
        return over

    def _open(self, wave: Wave, done: pulumi.Output[Any]) -> list[Dependency]:
        """Pass a wave's gates, and then make its changes in Azure."""
        assert self.stages
        gate = self._after([done], partial(self.stages.runner.open, wave))
        return [gate, *self.register_aks(wave.clusters, gate)]

    def _later_waves(self, done: pulumi.Output[Any]) -> pulumi.Output[Any]:
        if self.stages is None:
            return done
        for wave in self.stages.run.waves[1:]:
            opened = self._open(wave, done)
            deliver = self.stages.runner.deliver
            done = self._after(opened, partial(deliver, wave.plan) if wave.plan else lambda: None)
        for each in self.stages.run.late:
            self._register(each, done)
        return done

    def _guarded(self) -> dict[Ref, Sequence[str]]:
        """The templates that need a `Preserve`. A wave's hold counts until the next change."""
        by_waves = self.fleet.staged.change.held if self.fleet.staged else ()
        objects = self.fleet.inputs.stack.objects
        held = {r: list(objects[r].variants) for r in self.plan.placements if str(r) in by_waves}
        return {**self.plan.guarded, **held}

    def _record(self) -> pulumi.Output[Any]:
        if not (self.plan.record.copies or self.plan.record.writes):
            return pulumi.Output.from_input(None)
        wanted = self.plan.record.as_input()
        sealed = wanted | {"copies": pulumi.Output.secret(wanted["copies"])}
        stash = pulumi.Stash(resource_names.RECORD, input=sealed, opts=self._child())

        def note(stored: Any) -> None:
            # With `--target` or `destroy --run-program`, the engine skips this update.
            self.selected = {"writes": [], **(stored or {})} == wanted

        return pulumi.Output.unsecret(stash.input.apply(note))

    def _register(self, each: Tracking, ready: pulumi.Output[Any]) -> pulumi.CustomResource:
        ref, in_plane = each.ref, each.cluster == CONTROL_PLANE
        name, options = (
            resource_names.tracked(each.cluster, ref),
            self._child(provider=self.providers[each.cluster]),
        )
        if each.sealed or ref.kind == "Secret":
            # The last-applied annotation, in the metadata, repeats the whole object.
            parts = each.body.keys() - {"apiVersion", "kind"}
            options.additional_secret_outputs = sorted({*parts, "__inputs"})
        if each.how == "read":
            options.id = resource_names.id_of(ref)
            return pulumi.CustomResource(
                resource_names.type_of(ref), resource_names.read(each.cluster, ref), {}, options
            )
        earlier = (self.barrier or self.members) if in_plane else []
        if in_plane and (definition := self.definitions.get((ref.group, ref.kind))):
            # The CRD's deletion would take this template along, ahead of its own Preserve.
            earlier = [*earlier, definition]
        if each.deletable:
            # A program cannot read retain_on_delete back. This mark comes before it is lifted.
            mark = {"cluster": each.cluster, "object": asdict(ref)}
            earlier = [
                pulumi.Stash(resource_names.DELETION_PREFIX + name, input=mark, opts=self._child())
            ]
        options.depends_on = ready.apply(lambda _: earlier)
        options.retain_on_delete = not (in_plane or each.deletable)
        options.ignore_changes = list(each.ignored)
        readable = not (each.absent and pulumi.runtime.is_dry_run())
        options.import_ = resource_names.id_of(ref) if each.how == "import" and readable else None
        # The provider drops nulls before 4.30, and sends them since.
        body = without_nulls(each.body)
        if options.additional_secret_outputs:
            body = _sealed(body)
        resource = pulumi.CustomResource(resource_names.type_of(ref), name, body, options)
        if in_plane:
            self._register_preserve(each, resource)
        return resource

    def _register_preserve(self, each: Tracking, template: pulumi.Resource) -> None:
        """A CRD always has one, which refuses while the control plane has objects of its kind."""
        kind = defined_kind(each.body)
        if kind or each.ref in self.guarded:
            access = self._access(self.guarded.get(each.ref, ()))
            guard = Preserve(each.ref, access, self.seconds, self._child(depends_on=[template]))
            if kind:
                self.definitions[kind] = guard

    def _register_barrier(
        self, policies: list[pulumi.CustomResource], ready: pulumi.Output[Any]
    ) -> None:
        if barrier := self.plan.barrier:
            options = self._child(depends_on=ready.apply(lambda _: [*policies, *self.members]))
            self.barrier = [
                BarrierResource(
                    barrier,
                    self._access(sorted(self.fleet.control_plane.members)),
                    self.seconds,
                    options,
                )
            ]

    def _access(self, clusters: Sequence[str]) -> dict[str, Json]:
        final, known = self.fleet.control_plane.final_kubeconfig, self.fleet.kubeconfigs
        assert final
        return {CONTROL_PLANE: final} | {name: known[name] for name in clusters if name in known}

    def _after(
        self, dependencies: Sequence[Dependency], action: Callable[[], None]
    ) -> pulumi.Output[Any]:
        recover = self.stages.recover if self.stages else None
        return after(dependencies, lambda: action() if self.selected else None, recover)

    def _child(self, **options: Any) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self.parent, **options)
