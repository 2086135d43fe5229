"""The writes that moorage sends itself, and the last comparison before any write."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import reduce

from moorage.base.problems import Json, Problem, Refused, refuse_if_any
from moorage.kube import marks
from moorage.kube.carrying import with_nulls_of
from moorage.kube.cleaning import content
from moorage.kube.comparing import between_live, differences, filled_from, listed
from moorage.kube.health import holds
from moorage.kube.objects import Ref, annotations, dig, labels, replicas, with_metadata
from moorage.kube.patching import merge, patch_between
from moorage.kube.pods import workload_of
from moorage.kube.storage import adopts_its_pods
from moorage.live.client import ApiError, Client
from moorage.live.parallel import in_parallel
from moorage.live.waiting import wait_until
from moorage.live.workloads import field_owners
from moorage.live.workloads.read import kinds_of, read_kinds, read_objects
from moorage.plan.workloads.controlled import caught_up
from moorage.plan.workloads.drift import aligned
from moorage.plan.workloads.facts import ClusterFacts
from moorage.plan.workloads.ownership import gives_up_its_mark
from moorage.plan.workloads.record import Key
from moorage.plan.workloads.steps import Phase, Step, Tracking, Write
from moorage.plan.workloads.templates_and_policies import is_behind

WHOLE_STACK = "Run `pulumi up` without --target and --exclude. To keep a cluster out, use `hold`."
_ATTEMPTS = 8
_AGAIN = "Nothing was written to it. Run the preview again."
_MANAGED_BY = "app.kubernetes.io/managed-by"


def edited(live: Json, target: Json) -> Json:
    """The live object with the target's content, and with all that servers and tools keep in it."""
    before, after = content(live), content(filled_from(target, live))
    for body in (before, after):
        body["metadata"] = {"labels": {}, "annotations": {}, **body["metadata"]}
    result = with_nulls_of(after, merge(live, patch_between(before, after)))
    keys = (*marks.NO_PROVIDER_WAITS, marks.MANAGED_BY_STACK)
    ours = {key: value for key, value in annotations(target).items() if key in keys}
    return with_metadata(result, annotations=ours)


def recheck(steps: Iterable[Step], clients: Mapping[str, Client]) -> None:
    """Refuse if an object has changed since the plan, which can be minutes ago."""
    due = list(steps)
    found = read_objects(clients, ((step.cluster, step.ref) for step in due))
    changed = (
        _change(step, found[step.cluster].objects.get(step.ref), step.mode == "federated")
        for step in due
    )
    refuse_if_any(filter(None, changed))


def confirm(resources: Sequence[Tracking], planned: ClusterFacts, control_plane: Client) -> None:
    """Refuse if Pulumi has left out one of these writes. `planned` is what the plan saw."""
    now = read_kinds(control_plane, kinds_of(resource.ref for resource in resources)).objects
    for resource in resources:
        before = planned.objects.get(resource.ref)
        after = now.get(resource.ref)
        if before is None or after is None:
            continue
        was_due = is_behind(before, resource.body)
        same_revision = labels(before).get(marks.REVISION) == labels(after).get(marks.REVISION)
        is_untouched = same_revision and not differences(before, after)
        if was_due and is_untouched:
            message = f"Pulumi has left out the write of {resource.ref} in the control plane."
            raise Refused(Problem("partial-run", str(resource.ref), None, message, WHOLE_STACK))


def perform(writes: list[Write], clients: Mapping[str, Client], seconds: float) -> None:
    def in_cluster(name: str) -> None:
        # Namespaces first.
        for write in sorted(
            (w for w in writes if w.cluster == name), key=lambda w: w.ref.kind != "Namespace"
        ):
            _perform(write, clients[name], seconds)

    in_parallel({write.cluster for write in writes}, in_cluster)


def revert(
    patches: Mapping[Key, Sequence[Json]], clients: Mapping[str, Client], seconds: float
) -> None:
    """Patch managed copies back, whatever content of the change each has got by now."""
    writes = []
    for (cluster, ref), own_patches in patches.items():
        if live := clients[cluster].read(ref):
            body = reduce(merge, own_patches, content(live))
            if differences(body, live):
                phase = Phase.of(body)
                writes.append(Write(cluster, ref, "update", phase, body, live, autoscaled=True))
    perform(sorted(writes, key=lambda write: write.phase), clients, seconds)


def replace_stuck_pods(steps: Iterable[Step], clients: Mapping[str, Client]) -> None:
    """Delete a StatefulSet's unready pods of an abandoned revision. It waits for them for ever."""
    for step in steps:
        client = clients[step.cluster]
        live = client.read(step.ref)
        if live is None or dig(live, "spec", "updateStrategy", "type") == "OnDelete":
            continue
        revisions = {dig(live, "status", key) for key in ("currentRevision", "updateRevision")}
        for pod in client.list("v1", "Pod", step.ref.namespace):
            is_abandoned = labels(pod).get("controller-revision-hash") not in revisions
            if workload_of(pod) == step.ref and is_abandoned and not holds(pod, "Ready"):
                client.remove(pod)


def restore_labels(steps: Iterable[Step], clients: Mapping[str, Client]) -> None:
    """Put back the managed-by label, over which the provider writes its own name."""
    for step in steps:
        if step.mode == "managed" and (wanted := labels(step.target).get(_MANAGED_BY)):
            client = clients[step.cluster]
            if labels(client.read(step.ref)).get(_MANAGED_BY, wanted) != wanted:
                client.amend(step.ref, {"metadata": {"labels": {_MANAGED_BY: wanted}}})


def remove_stack_marks(steps: Iterable[Step], stack: str, clients: Mapping[str, Client]) -> None:
    """Take the stack's name off what it lets go, so that another stack may write it.

    Letting go must restart nothing and cannot be refused, so the name stays where this write
    fails, or where admission would change anything else with it.
    """
    patch = {"metadata": {"annotations": {marks.MANAGED_BY_STACK: None}}}
    for step in (each for each in steps if gives_up_its_mark(each, stack)):
        client = clients[step.cluster]
        with suppress(ApiError):
            answer, live = client.amend(step.ref, patch, dry_run=True), client.read(step.ref)
            if live and not differences(answer, live):
                client.amend(step.ref, patch)


def _change(planned: Step | Write, now: Json | None, by_karmada: bool = False) -> Problem | None:
    ref, then = planned.ref, planned.live
    subject = f"{ref} in {planned.cluster}"
    if then is None or now is None:
        happened = "deleted" if then else "created"
        return (
            Problem(
                "changed-during-run",
                str(ref),
                None,
                f"{subject} was {happened} during this run.",
                _AGAIN,
            )
            if then or now
            else None
        )
    expected = caught_up(content(then), then, now, by_karmada)
    if found := differences(aligned(expected, now, planned.autoscaled), now):
        return Problem(
            "changed-during-run",
            str(ref),
            None,
            f"{subject} changed during this run: {listed(between_live(found), 'in the plan')}.",
            _AGAIN,
        )
    return None


def _perform(write: Write, client: Client, seconds: float) -> None:
    ref, body = write.ref, write.body
    match write.verb:
        case "create":
            _create(client, body)
        case "update":
            _update(write, client)
        case "replace":
            _replace(write, client, seconds)
        case "adopt":
            field_owners.take_all(client, ref)
            client.apply(body, marks.FIELD_MANAGER)
        case "apply":
            # A wave writes over what this very run may have created.
            if field_owners.made_by_provider(write.live or _created_since(client, ref)):
                field_owners.take_providers(client, ref)
            wait_until(
                lambda: _try_apply(client, body),
                f"{client.name} to take {ref}",
                min(seconds, 60),
                "Run again.",
            )
        case "scale":
            client.amend(ref, {"spec": {"replicas": replicas(body)}})
        case "drain":
            meta = {
                "uid": body["metadata"]["uid"],
                "annotations": {marks.DRAINED: annotations(body)[marks.DRAINED]},
            }
            client.amend(ref, {"metadata": meta, "spec": {"replicas": 0}})
        case "delete":
            # Only a transition, or a wave's override, was not there when the plan was made.
            client.remove(write.live or client.read(ref))


def _replace(write: Write, client: Client, seconds: float) -> None:
    """Delete an object and create it again."""
    ref = write.ref
    stale_pods = _pods_in_the_way(write, client)
    # A lack of this right must show before the object is gone.
    for pod in stale_pods:
        client.remove(pod, dry_run=True)
    client.remove(write.live, orphans=write.orphans)
    wait_until(
        lambda: ["it is still there"] if client.read(ref) else [],
        f"{ref} to go",
        seconds,
        "Look at its finalizers, then run again.",
    )
    for pod in stale_pods:
        client.remove(pod)
    client.create(write.body)


def _pods_in_the_way(write: Write, client: Client) -> list[Json]:
    """List the pods that a replacement orphans, and that the new object cannot take over."""
    if not (write.orphans and write.live) or adopts_its_pods(write.live, write.body):
        return []
    pods = client.list("v1", "Pod", write.ref.namespace, metadata_only=True)
    return [pod for pod in pods if workload_of(pod) == write.ref]


def _created_since(client: Client, ref: Ref) -> Json | None:
    return client.read(ref) if client.serves(ref.api_version, ref.kind) else None


def _create(client: Client, body: Json) -> None:
    try:
        client.create(body)
    except ApiError as error:
        if error.status != 409 or body["kind"] != "Namespace":
            raise


def _try_apply(client: Client, body: Json) -> list[str]:
    """The kind of a custom resource is served a moment after its definition is written."""
    client.apply(body, marks.FIELD_MANAGER)
    return []


def _update(write: Write, client: Client) -> None:
    """The write carries the version that was compared, so nothing can slip in between."""
    for attempt in range(1, _ATTEMPTS + 1):
        live = client.read(write.ref)
        if problem := _change(write, live):
            raise Refused(problem)
        assert live
        assert write.live
        body = aligned(caught_up(write.body, write.live, live), live, write.autoscaled)
        try:
            client.replace(edited(live, body))
        except ApiError as error:
            if error.status != 409 or attempt == _ATTEMPTS:
                raise
        else:
            return
