"""Register the Pulumi resources of copies, templates and policies."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import pulumi

from moorage.base.problems import Json
from moorage.kube.cleaning import without_nulls
from moorage.kube.objects import Ref, defined_kind
from moorage.plan import resource_names
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.last_run import Barrier
from moorage.plan.workloads.steps import Tracking
from moorage.prepare.fleet import FleetPlan
from moorage.resources.dynamic import BarrierResource, Preserve
from moorage.resources.sealing import with_secrets_sealed

_IDENTITY = ("apiVersion", "kind", "metadata")


class TrackedObjects:
    """Their dependencies are the order of `pulumi destroy`, which runs no program.

    It deletes templates first, then the barrier, then policies, and then members and parkings.
    """

    def __init__(
        self,
        parent: pulumi.Resource,
        fleet: FleetPlan,
        providers: Mapping[str, pulumi.ProviderResource],
    ) -> None:
        self.outlast_templates: list[pulumi.Resource] = []
        """The members, and the resources that hand releases back to Helm."""
        self._parent = parent
        self._fleet = fleet
        self._providers = providers
        self._seconds = fleet.inputs.stack.wait_seconds
        self._guarded = self._guarded_templates()
        self._definitions: dict[tuple[str, str], pulumi.Resource] = {}
        self._policies: list[pulumi.Resource] = []
        self._barrier: list[pulumi.Resource] = []

    def register(self, tracking: Tracking, ready: pulumi.Output[Any]) -> pulumi.CustomResource:
        """Register one object's resource, which the engine gets once `ready` has resolved."""
        ref = tracking.ref
        resource_type = resource_names.type_of(ref)
        options = self._child(provider=self._providers[tracking.cluster])
        if tracking.sealed or ref.kind == "Secret":
            # The last-applied annotation, in the metadata, repeats the whole object.
            parts = tracking.body.keys() - {"apiVersion", "kind"}
            options.additional_secret_outputs = sorted({*parts, "__inputs"})
        if tracking.how == "read":
            options.id = resource_names.id_of(ref)
            name = resource_names.read(tracking.cluster, ref)
            return pulumi.CustomResource(resource_type, name, {}, options)
        name = resource_names.tracked(tracking.cluster, ref)
        in_plane = tracking.cluster == CONTROL_PLANE
        earlier = self._dependencies(tracking, name)
        options.depends_on = ready.apply(lambda _: earlier)
        options.retain_on_delete = not (in_plane or tracking.deletable)
        options.ignore_changes = list(tracking.ignored)
        is_readable = not (tracking.absent and pulumi.runtime.is_dry_run())
        if tracking.how == "import" and is_readable:
            options.import_ = resource_names.id_of(ref)
        # The provider drops nulls before 4.30, and sends them since.
        body = without_nulls(tracking.body)
        if options.additional_secret_outputs:
            body = _sealed(body)
        resource = pulumi.CustomResource(resource_type, name, body, options)
        if in_plane:
            self._register_preserve(tracking, resource)
        if in_plane and not self._barrier:
            self._policies.append(resource)
        return resource

    def register_barrier(self, barrier: Barrier, ready: pulumi.Output[Any]) -> None:
        """Register the barrier, after the policies and before the templates."""
        earlier = [*self._policies, *self.outlast_templates]
        options = self._child(depends_on=ready.apply(lambda _: earlier))
        access = self._access(sorted(self._fleet.control_plane.members))
        self._barrier = [BarrierResource(barrier, access, self._seconds, options)]

    def _dependencies(self, tracking: Tracking, name: str) -> list[pulumi.Resource]:
        ref = tracking.ref
        if tracking.deletable:
            # A program cannot read retain_on_delete back. This mark comes before it is lifted.
            mark = {"cluster": tracking.cluster, "object": asdict(ref)}
            mark_name = resource_names.DELETION_PREFIX + name
            return [pulumi.Stash(mark_name, input=mark, opts=self._child())]
        if tracking.cluster != CONTROL_PLANE:
            return []
        earlier = self._barrier or self.outlast_templates
        if definition := self._definitions.get((ref.group, ref.kind)):
            # The CRD's deletion would take this template along, ahead of its own Preserve.
            return [*earlier, definition]
        return earlier

    def _guarded_templates(self) -> dict[Ref, Sequence[str]]:
        """List the templates that need a `Preserve`. A wave's hold counts until the next change."""
        plan = self._fleet.workloads
        by_waves = self._fleet.staged.change.held if self._fleet.staged else ()
        objects = self._fleet.inputs.objects
        held = {ref: list(objects[ref].variants) for ref in plan.placements if str(ref) in by_waves}
        return {**plan.guarded, **held}

    def _register_preserve(self, tracking: Tracking, template: pulumi.Resource) -> None:
        """A CRD always has one, which refuses while the control plane has objects of its kind."""
        kind = defined_kind(tracking.body)
        if kind or tracking.ref in self._guarded:
            access = self._access(self._guarded.get(tracking.ref, ()))
            guard = Preserve(
                tracking.ref, access, self._seconds, self._child(depends_on=[template])
            )
            if kind:
                self._definitions[kind] = guard

    def _access(self, clusters: Sequence[str]) -> dict[str, Json]:
        control_plane = self._fleet.control_plane.final_kubeconfig
        assert control_plane
        known = self._fleet.kubeconfigs
        members = {name: known[name] for name in clusters if name in known}
        return {CONTROL_PLANE: control_plane} | members

    def _child(self, **options: Any) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self._parent, **options)


def _sealed(body: Json) -> Json:
    """Return the object with all but its identity as secrets."""
    parts = {key: pulumi.Output.secret(body[key]) for key in body if key not in _IDENTITY}
    return body | parts | {"metadata": with_secrets_sealed(body["metadata"])}
