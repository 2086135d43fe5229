"""How Pulumi tracks each copy in a member, and which writes moorage has to send itself."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from moorage.base.problems import Json
from moorage.base.secrecy import holds_secret
from moorage.kube import marks
from moorage.kube.carrying import pulumi_can_carry
from moorage.kube.cleaning import content
from moorage.kube.comparing import differences, filled_from
from moorage.kube.health import provider_would_wait
from moorage.kube.mutability import hidden_from_provider, touches
from moorage.kube.objects import Ref, annotations, dig, with_metadata
from moorage.kube.patching import merge, patch_between
from moorage.kube.storage import adopts_its_pods
from moorage.kube.stored_defaults import with_stored_defaults
from moorage.plan import resource_names
from moorage.plan.workloads.controlled import controlled
from moorage.plan.workloads.drift import aligned, is_drained
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.ownership import signed_copy
from moorage.plan.workloads.provenance import needs_sealing
from moorage.plan.workloads.steps import CopyStep, How, ObjectPlan, Step, Tracking, Write


def track(inputs: Inputs, step: CopyStep) -> ObjectPlan:
    """Choose a copy's resource, and moorage's own write where the provider's will not do."""
    live, stored = step.live, inputs.last_run.inputs(step.cluster, step.ref)

    def resource(how: How, body: Json, *ignored: str, direct: bool = False) -> ObjectPlan:
        # The provider would print a server's error as it is, with any secret that it quotes.
        if how == "write" and (holds_secret(body) or not pulumi_can_carry(body)):
            how, direct = "import" if stored is None else "keep", True
        hidden, deletable = ignored if how == "write" else ("*",), step.deletable
        own = Tracking(
            step.cluster,
            step.ref,
            how,
            body,
            step.phase,
            hidden,
            deletable,
            not live,
            needs_sealing(step),
        )
        return ObjectPlan(resources=[own], writes=own_write(inputs, step) if direct else ())

    if step.mode == "federated" or step.route == "gone":
        return ObjectPlan()
    if step.ref.kind == "Secret":
        # Pulumi would put its last-applied annotation, which holds the values, into state in clear.
        return ObjectPlan(writes=own_write(inputs, step))
    if step.mode == "observed":
        return ObjectPlan()
    if step.action == "hold" or step.left:
        kept = ObjectPlan() if stored is None else resource("keep", step.target)
        scales = step.left and step.action == "update"
        scaling = Write(step.cluster, step.ref, "scale", step.phase, step.target)
        return replace(kept, writes=[scaling] if scales else ())
    if live is None and stored is None:
        return resource("write", _for_writing(inputs, step))
    if live is None or step.action == "replace" or (stored is None and step.changes):
        return resource(
            "import" if stored is None else "keep", _for_writing(inputs, step), direct=True
        )
    endpoints = Ref.named("Endpoints", step.ref.namespace, step.ref.name, "v1")
    waits = marks.SKIP_AWAIT not in annotations(live) and provider_would_wait(
        live, inputs.facts.live(step.cluster, endpoints)
    )
    if stored is None:
        # An import of an unready object would plan a write after every refresh.
        return resource("read" if waits and not step.deletable else "import", step.target)
    if not step.changes:
        return (
            resource("write", _for_writing(inputs, step), "spec")
            if waits
            else resource("keep", step.target)
        )
    hidden = (*hidden_from_provider(live), *_shared_with_controllers(step))
    exact = _provider_is_exact(inputs, step, live, stored)
    direct = not exact or any(touches(hidden, each) for each in step.changes)
    own_count = ("spec.replicas",) if step.autoscaled and not is_drained(live) else ()
    return resource("write", _for_writing(inputs, step), *hidden, *own_count, direct=direct)


def stored_reads(inputs: Inputs, steps: Iterable[Step]) -> Iterator[Tracking]:
    """The observed copies that format 1 stored as reads. Dropping one is a step in the preview."""
    for step in steps:
        stored = resource_names.read(step.cluster, step.ref) in inputs.last_run.state.entries
        if isinstance(step, CopyStep) and step.mode == "observed" and step.live and stored:
            yield Tracking(step.cluster, step.ref, "read", step.target, sealed=needs_sealing(step))


def _shared_with_controllers(step: CopyStep) -> list[str]:
    """The parts that only moorage's own write may touch: it reads their latest values first."""
    parts = {str(each.path[0]) for each in controlled(step)} - {"metadata"}
    # A custom resource may keep its count anywhere in its spec.
    return sorted(parts | {"spec"} if step.autoscaled and not step.ref.built_in else parts)


def _provider_is_exact(inputs: Inputs, step: CopyStep, live: Json, stored: Json) -> bool:
    """Whether its patch gives the target: its state has to match, and its lists merge by key."""
    entry = inputs.last_run.entry(step.cluster, step.ref)
    if not (entry and step.ref.built_in and stored.get("metadata")) or is_drained(live):
        return False
    stale = any(
        differences(aligned(content(known), live, step.autoscaled), live)
        for known in (stored, entry.outputs)
    )
    if stale or any(each.reordered or "ports" in each.path for each in step.changes):
        return False
    # It removes only what it once sent, so a default that has to follow an edit would stay.
    patch = patch_between(content(stored), content(_for_writing(inputs, step)))
    return not differences(step.target, merge(content(live), patch))


def _for_writing(inputs: Inputs, step: CopyStep) -> Json:
    kept = step.live if step.action != "replace" else None
    body = with_stored_defaults(filled_from(step.target, kept), kept) if kept else step.target
    # The provider would also wait for what was unready before this run.
    return signed_copy(inputs, step, with_metadata(body, annotations=marks.NO_PROVIDER_WAITS))


def own_write(inputs: Inputs, step: CopyStep) -> list[Write]:
    """The request with which moorage itself writes a managed copy, if its step writes."""
    if step.action not in ("create", "update", "replace"):
        return []
    body = (
        signed_copy(inputs, step, step.target)
        if step.ref.kind == "Secret"
        else _for_writing(inputs, step)
    )
    write = Write(step.cluster, step.ref, step.action, step.phase, body, step.live, step.autoscaled)
    return [replace(write, orphans=_keeps_what_it_owns(step))]


def _keeps_what_it_owns(step: CopyStep) -> bool:
    """A StatefulSet's claims outlive its replacement, and so do its pods where they can."""
    if step.action != "replace" or step.live is None or step.ref.typed != "StatefulSet":
        return False
    has_claims = bool(dig(step.live, "spec", "volumeClaimTemplates"))
    return has_claims or adopts_its_pods(step.live, step.target)
