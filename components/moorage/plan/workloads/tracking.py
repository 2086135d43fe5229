"""How Pulumi tracks each copy in a member, and which writes moorage has to send itself."""

from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.cleaning import content
from moorage.kube.comparing import differences, filled_from
from moorage.kube.defaults import with_defaults
from moorage.kube.health import provider_would_wait
from moorage.kube.mutability import hidden_from_provider, touches
from moorage.kube.objects import Ref, annotations, with_metadata
from moorage.plan.workloads.drift import aligned, is_drained
from moorage.plan.workloads.inputs import Context
from moorage.plan.workloads.steps import How, Step, Tracking, Write


def track(cx: Context, step: Step) -> None:
    if step.target is None or step.declared is None or step.mode == "federated":
        return
    if step.action in ("release", "drain"):
        return
    if step.ref.kind == "Secret":
        # Pulumi would put its last-applied annotation, which holds the values, into state in clear.
        _write_directly(cx, step)
    elif step.mode == "observed":
        if step.live:
            cx.plan.resources.append(Tracking(step.cluster, step.ref, "read", step.target))
    elif tracking := _managed(cx, step):
        cx.plan.resources.append(tracking)


def _managed(cx: Context, step: Step) -> Tracking | None:
    assert step.declared and step.target
    inputs, live = cx.state.inputs(step.cluster, step.ref), step.live

    def tracking(how: How, body: Json, *ignored: str) -> Tracking:
        assert step.declared
        hidden = ignored if how == "write" else ("*",)
        return Tracking(
            step.cluster, step.ref, how, body, step.phase, hidden, step.declared.deletable
        )

    if step.action == "hold":
        return None if inputs is None else tracking("keep", step.target)
    if live is None and inputs is None:
        return tracking("write", _for_writing(step))
    if live is None or step.action == "replace" or (inputs is None and step.changes):
        _write_directly(cx, step)
        return tracking("import" if inputs is None else "keep", _for_writing(step))
    waits = marks.SKIP_AWAIT not in annotations(live) and provider_would_wait(
        live,
        cx.facts.live(
            step.cluster, Ref.named("Endpoints", step.ref.namespace, step.ref.name, "v1")
        ),
    )
    if inputs is None:
        # An import of an unready object would plan a write after every refresh.
        return tracking("read" if waits and not step.declared.deletable else "import", step.target)
    if not step.changes:
        return (
            tracking("write", _for_writing(step), "spec")
            if waits
            else tracking("keep", step.target)
        )
    hidden = hidden_from_provider(live)
    if not _provider_can_write(cx, step, inputs) or any(touches(hidden, c) for c in step.changes):
        _write_directly(cx, step)
    own_count = ("spec.replicas",) if step.autoscaled and not is_drained(live) else ()
    return tracking("write", _for_writing(step), *hidden, *own_count)


def _provider_can_write(cx: Context, step: Step, inputs: Json) -> bool:
    """Its patch is exact only while its state matches the live object, and lists merge by key."""
    assert step.live
    entry = cx.state.entry(step.cluster, step.ref)
    if not (entry and step.ref.built_in and inputs.get("metadata")) or is_drained(step.live):
        return False
    reordered = any(each.field.startswith("the order") for each in step.changes)
    on_ports = any("ports" in each.path for each in step.changes)
    stale = any(
        differences(aligned(content(known), step.live, step.autoscaled), step.live)
        for known in (inputs, entry.outputs)
    )
    return not (reordered or on_ports or stale)


def _for_writing(step: Step) -> Json:
    assert step.target
    kept = step.live and step.action != "replace"
    body = filled_from(step.target, step.live) if step.live and kept else step.target
    # The provider would also wait for what was unready before this run.
    return with_metadata(with_defaults(body), annotations=marks.NO_PROVIDER_WAITS)


def _write_directly(cx: Context, step: Step) -> None:
    assert step.target
    if step.action in ("create", "update", "replace"):
        body = step.target if step.ref.kind == "Secret" else _for_writing(step)
        write = Write(
            step.cluster, step.ref, step.action, step.phase, body, step.live, step.autoscaled
        )
        cx.plan.writes.append(write)
