"""Send a plan's writes as dry runs, all at once, and return what each server answers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from moorage.base.findings import Finding
from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.cleaning import bookkeeping, portable, without_node_ports
from moorage.kube.objects import Ref, built_in_kind, dig, labels, with_metadata
from moorage.kube.references import needs
from moorage.live.client import ApiError, Client
from moorage.live.parallel import in_parallel
from moorage.live.workloads.field_owners import made_by_provider
from moorage.live.workloads.write import edited
from moorage.model.stack import Stack
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.admission import guard_plane_answers
from moorage.plan.workloads.facts import Answer
from moorage.plan.workloads.record import Key
from moorage.plan.workloads.steps import Phase, Plan, Write

_ATTEMPTS = 3
_RBAC_VERBS = {"apply": "patch"}
# The API server's own words. It gives these cases no status of their own.
_IMMUTABLE = re.compile(r"immutable|may not change|cannot change|updates to .* are forbidden")
_UNTYPED = "failed to create typed patch object"
_ESCALATION = "is attempting to grant RBAC permissions not currently held"


def rehearse(writes: Sequence[Write], clients: Mapping[str, Client]) -> list[Answer]:
    """The answer to each write, in order."""
    arriving = {(each.cluster, each.ref) for each in writes if each.verb == "create"}
    answers = in_parallel(
        range(len(writes)), lambda n: _rehearse(writes[n], clients[writes[n].cluster], arriving)
    )
    return list(answers.values())


def check_control_plane(stack: Stack, plan: Plan, client: Client) -> Iterator[Finding]:
    """Rehearse each template and policy that the plan writes, and judge the answers."""
    direct = {
        w.ref: w.body for w in plan.writes if w.cluster == CONTROL_PLANE and w.verb == "apply"
    }
    bodies = direct | {
        r.ref: r.body for r in plan.resources if r.cluster == CONTROL_PLANE and r.how != "keep"
    }
    missing = {w.ref.name for w in plan.writes if w.cluster == CONTROL_PLANE and w.verb == "create"}
    # A policy cannot be tried in another namespace than that of what it selects.
    tried = [ref for ref in bodies if ref in stack.objects or ref.namespace not in missing]
    writes = [
        Write(
            CONTROL_PLANE,
            ref,
            "apply",
            Phase.POLICIES,
            _moved(bodies[ref]) if ref.namespace in missing else bodies[ref],
        )
        for ref in tried
    ]
    answers = rehearse(writes, {CONTROL_PLANE: client})
    return guard_plane_answers(stack, zip(map(bodies.__getitem__, tried), answers, strict=True))


def _rehearse(write: Write, client: Client, arriving: set[Key]) -> Answer:
    ref = write.ref
    if not client.serves(ref.api_version, ref.kind):
        return Answer(unchecked=f"it does not serve {ref.kind} yet")
    try:
        return Answer(_send(write, client))
    except ApiError as error:
        said, status = str(error.answer.get("message", "")), error.status
        lacks = dig(error.answer, "details", "kind") if status == 404 else None
    if status == 409 and write.verb == "create":
        # The name is looked up last, after admission and validation.
        return Answer()
    if lacks == "namespaces" and write.verb == "create":
        return _rehearse_elsewhere(write, client)
    if status == 422 and write.verb == "update" and _IMMUTABLE.search(said):
        anew = _rehearse(
            replace(write, verb="create", body=_unallocated(write.body)), client, arriving
        )
        return replace(anew, stored=None, immutable=True)
    if status == 403 and (
        _ESCALATION in said or not client.may(_RBAC_VERBS.get(write.verb, write.verb), ref)
    ):
        return Answer(unchecked="a dry run is forbidden")
    later = (
        [n.ref for n in needs(write.body) if (write.cluster, n.ref) in arriving]
        if write.body
        else []
    )
    if first := next((needed for needed in later if _says_it_is_missing(said, needed)), None):
        return Answer(unchecked=f"{first} is yet to come")
    if status in (404, 409, 429) or (status >= 500 and _UNTYPED not in said):
        return Answer(unchecked=f"a dry run failed with status {status}")
    return Answer(denial=said or f"status {status}")


def _says_it_is_missing(message: str, needed: Ref) -> bool:
    """Tell whether a denial is for the lack of this object, and not about another of its name."""
    # Admission writes `serviceaccount "web" not found`, or `no PriorityClass with name web was`.
    kind = re.escape(needed.kind)
    name = re.escape(needed.name)
    pattern = rf'\b{kind}(e?s)?(\.\S+)? ("{name}" not found|with name {name} was found)'
    return re.search(pattern, message, re.IGNORECASE) is not None


def _rehearse_elsewhere(write: Write, client: Client) -> Answer:
    """For a namespace that is yet to come. Only what is invalid anywhere counts."""
    try:
        client.create(_moved(write.body), dry_run=True)
    except ApiError as error:
        if error.status in (400, 422):
            return Answer(denial=error.answer.get("message", "it is invalid"))
    return Answer(unchecked=f"the namespace {write.ref.namespace} is yet to come")


def _send(write: Write, client: Client) -> Json | None:
    if write.verb == "create":
        return client.create(write.body, dry_run=True)
    if write.verb == "apply":
        return _apply(write, client)
    if write.verb == "delete" or write.live is None:
        client.remove(write.live, dry_run=True)
        return None
    own = {k: v for k, v in labels(write.body).items() if bookkeeping(k, v)}
    body = with_metadata(edited(write.live, write.body), labels=own)
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            return client.replace(body, dry_run=True)
        except ApiError as error:
            # Its status has moved on since it was read.
            if error.status != 409 or attempt == _ATTEMPTS or not (now := client.read(write.ref)):
                raise
            body["metadata"]["resourceVersion"] = now["metadata"]["resourceVersion"]
    return None


def _apply(write: Write, client: Client) -> Json | None:
    try:
        return client.apply(write.body, marks.FIELD_MANAGER, dry_run=True)
    except ApiError as error:
        live = client.read(write.ref) if error.status == 422 else None
        if not (live and made_by_provider(live)):
            raise
    # The real write first takes over the provider's fields, so that those left out go.
    return client.replace(edited(live, write.body), dry_run=True)


def _moved(body: Json) -> Json:
    """The object in the one namespace that every cluster has."""
    return {**body, "metadata": {**body["metadata"], "namespace": "default"}}


def _unallocated(body: Json) -> Json:
    """Without the addresses and ports that the object to be replaced still holds."""
    return without_node_ports(portable(body)) if built_in_kind(body) == "Service" else body
