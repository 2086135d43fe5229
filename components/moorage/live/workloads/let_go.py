"""Letting go of templates. `pulumi destroy` runs no program, so resources call these."""

from collections.abc import Callable, Iterable, Mapping

from moorage.base.problems import CannotRun, Json, Problem, Refused
from moorage.kube import karmada_api
from moorage.kube.marks import GIVE_UP, REVISION
from moorage.kube.objects import Ref, dig, labels, maps_at
from moorage.live.client import ApiError, Client
from moorage.live.letting_go import answers, gives_up, remove_marks, unless_gone
from moorage.live.waiting import wait_until
from moorage.live.workloads.read import kinds_of, read_kinds
from moorage.plan.workloads.definitions import deletes_with_it, lasting, served_kind
from moorage.plan.workloads.facts import binding_of
from moorage.plan.workloads.last_run import Barrier

Members = Callable[[str], Client | None]

_STUCK = (
    "Karmada has to reach each member to let go. Restore the route and run again; if a member is "
    f"gone for good, run again with {GIVE_UP}=true, which leaves it as it is."
)


def keep_copies(control_plane: Client, ref: Ref, members: Members, seconds: float) -> None:
    """Makes sure that a template's deletion deletes nothing, and overwrites no held copy."""
    if not _holds_karmada(control_plane):
        return
    if ref.kind == "CustomResourceDefinition":
        _require_unused(control_plane, ref)
    if not (binding := control_plane.read(binding_of(ref))):
        return
    if not binding["spec"].get("preserveResourcesOnDeletion"):
        control_plane.amend(binding_of(ref), {"spec": {"preserveResourcesOnDeletion": True}})

    def pending() -> list[str]:
        works = _works(control_plane, {ref})
        return [_describe(w) for w in works if not w["spec"].get("preserveResourcesOnDeletion")]

    fix = "Check that karmada-controller-manager runs, then run again. Nothing was deleted."
    wait_until(pending, f"the Works of {ref} to be preserved", seconds, fix)
    for work in _works(control_plane, {ref}):
        if work["spec"].get("suspendDispatching"):
            _abandon(control_plane, work, members)


def await_release(
    control_plane: Client, barrier: Barrier, members: Members, seconds: float
) -> None:
    """Returns once Karmada has let go of each deleted template, so that its policies may go."""
    if not _holds_karmada(control_plane):
        return
    gone = set(barrier.templates) - lasting(_templates(control_plane, barrier.templates).values())

    def pending() -> list[str]:
        bindings = read_kinds(control_plane, kinds_of(map(binding_of, gone))).objects
        bound = {ref: bindings[binding_of(ref)] for ref in gone if binding_of(ref) in bindings}
        _collect(control_plane, bound)
        works = _works(control_plane, gone)
        for work in works:
            if _cannot_finish(work, members):
                _free(control_plane, work)
        return [*map(_describe, works), *(f"the binding of {ref}" for ref in bound)]

    if gone:
        wait_until(pending, "Karmada to let go", seconds, _STUCK)
    for cluster, ref in barrier.deletions:
        if (
            ref in gone
            and (client := members(cluster))
            and client.serves(ref.api_version, ref.kind)
            and (live := client.read(ref))
            # Karmada leaves this label behind. One without it is somebody's own, of the same name.
            and REVISION in labels(live)
            and barrier.may_delete(live)
        ):
            client.remove(live)


def _require_unused(control_plane: Client, definition: Ref) -> None:
    """Refuse while a CRD has templates. This stack's own went before it."""
    live = control_plane.read(definition)
    kind = served_kind(live) if live and lasting([live]) else None
    if kind and control_plane.serves(*kind) and (left := lasting(control_plane.list(*kind))):
        fix = (
            "Have their owners take them out of Karmada, then run again. To leave the CRD with "
            "Karmada, first run `pulumi state delete --target-dependents` on its template."
        )
        message = deletes_with_it(definition, left)
        raise Refused(Problem("unasked-deletion", str(definition), None, message, fix))


def _templates(control_plane: Client, refs: Iterable[Ref]) -> dict[Ref, Json]:
    """Those of the same kinds. A kind whose CRD is just going has none."""
    found: dict[Ref, Json] = {}
    for kind, namespaces in kinds_of(refs).items():
        with unless_gone():
            found |= read_kinds(control_plane, {kind: namespaces}).objects
    return found


def _collect(control_plane: Client, bindings: Mapping[Ref, Json]) -> None:
    """Delete the preserving bindings whose templates are gone.

    The garbage collector never does where the template's CRD went before it had looked.
    """
    spare = {
        ref: binding
        for ref, binding in bindings.items()
        if lasting([binding]) and dig(binding, "spec", "preserveResourcesOnDeletion")
    }
    ownerless = spare.keys() - _templates(control_plane, spare).keys()
    try:
        for ref in ownerless:
            control_plane.remove(spare[ref])
    except ApiError as error:
        # Without that right, they are left to the collector.
        if error.status != 403:
            raise


def _holds_karmada(control_plane: Client) -> bool:
    if not answers(control_plane):
        return False
    return control_plane.get("v1", "Namespace", karmada_api.CLUSTER_NAMESPACE) is not None


def _works(control_plane: Client, refs: set[Ref]) -> list[Json]:
    return [
        work for work in control_plane.list(karmada_api.WORK_API, "Work") if _subject(work) in refs
    ]


def _subject(work: Json) -> Ref | None:
    return next(map(Ref.of, maps_at(work, "spec", "workload", "manifests")), None)


def _member_of(work: Json) -> str:
    return str(work["metadata"]["namespace"]).removeprefix(karmada_api.execution_space(""))


def _describe(work: Json) -> str:
    return f"{_subject(work)} in {_member_of(work)}"


def _cannot_finish(work: Json, members: Members) -> bool:
    """Karmada waits for ever to preserve an object that is gone, or one that it cannot reach."""
    subject, client = _subject(work), members(_member_of(work))
    conditions = maps_at(work, "status", "conditions")
    never_applied = not any((c["type"], c["status"]) == ("Applied", "True") for c in conditions)
    if not (subject and client and work["metadata"].get("deletionTimestamp")):
        return False
    try:
        return never_applied or client.read(subject) is None
    except ApiError as error:
        return error.status == 404
    except CannotRun:
        return gives_up()


def _free(control_plane: Client, work: Json) -> None:
    with unless_gone():
        control_plane.amend(Ref.of(work), {"metadata": {"finalizers": None}})


def _abandon(control_plane: Client, work: Json, members: Members) -> None:
    """With its finalizer, a suspended Work would be written once more on its way out."""
    _free(control_plane, work)
    if client := members(_member_of(work)):
        try:
            remove_marks(client, work["spec"]["workload"]["manifests"][0])
        except CannotRun:
            if not gives_up():
                raise
