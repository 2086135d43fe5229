"""Hide a release's records from Helm, and give them back. No record is ever deleted."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime

from moorage.base.findings import Finding, NotChecked
from moorage.base.problems import Json, Problem, Refused
from moorage.kube import helm, marks
from moorage.kube.objects import Ref, annotations, dig, labels
from moorage.live.client import ApiError, Client
from moorage.live.parallel import in_parallel
from moorage.live.workloads.read import list_in
from moorage.model.stack import ReleaseKey, Stack
from moorage.plan.workloads.admission import rejection
from moorage.plan.workloads.facts import ReleaseFacts
from moorage.plan.workloads.handover import Handover, next_revision
from moorage.plan.workloads.steps import ReleaseStep

_HANDED_BACK = "Handed back by moorage"


def read_releases(stack: Stack, clients: Mapping[str, Client]) -> dict[ReleaseKey, ReleaseFacts]:
    """One list of records for each cluster. A release's content is read only until it is parked."""

    def read(name: str) -> dict[ReleaseKey, ReleaseFacts]:
        client, keys = clients[name], [key for key in stack.releases if key.cluster == name]
        try:
            found = list_in(client, "v1", "Secret", {k.namespace for k in keys}, True, helm.RECORDS)
            histories = helm.histories(found)
            return {key: _facts(client, histories.get(key.id, [])) for key in keys}
        except ApiError as error:
            if error.status != 403:
                raise
            return dict.fromkeys(keys, ReleaseFacts(forbidden=True))

    by_cluster = in_parallel({key.cluster for key in stack.releases} & clients.keys(), read)
    return {key: facts for found in by_cluster.values() for key, facts in found.items()}


def parked_records(client: Client, namespaces: Collection[str]) -> list[Json]:
    """List the metadata of a cluster's parked records, or else of those that may be listed."""

    def list_parked(namespace: str | None) -> list[Json] | None:
        try:
            selector = f"owner={helm.PARKED}"
            return client.list("v1", "Secret", namespace, selector, metadata_only=True)
        except ApiError as error:
            if error.status != 403:
                raise
            return None

    if (everywhere := list_parked(None)) is not None:
        return everywhere
    by_namespace = in_parallel(sorted(namespaces), list_parked)
    return [record for records in by_namespace.values() for record in records or ()]


def rehearse_parking(
    stack: Stack, steps: Iterable[ReleaseStep], clients: Mapping[str, Client]
) -> Iterator[Finding]:
    for step in (each for each in steps if each.action == "park" and each.handover.revision):
        key, client = step.key, clients[step.key.cluster]
        ref = helm.record_ref(key.id, step.handover.revision)
        try:
            client.amend(ref, _owned_by(helm.PARKED, "-"), dry_run=True)
        except ApiError as error:
            if error.status == 403 and not client.may("patch", ref):
                yield NotChecked(f"whether Helm's records in {key.cluster} can be parked")
            else:
                place = stack.releases[key].workload.entry.at("helm")
                yield rejection(key.cluster, ref, place, "")


def recheck(step: ReleaseStep, client: Client) -> list[Json]:
    """Return the release's records. Refuse if Helm has been at work since the plan."""
    records = _records(client, step.key.id)
    if (found := ReleaseFacts(records).revision) != step.handover.revision:
        message = f"Helm made revision {found} of the release {step.key} during this run."
        fix = "It is not parked. Stop what runs Helm, and run the preview again."
        raise Refused(Problem("changed-during-run", str(step.key), None, message, fix))
    return records


def park(step: ReleaseStep, client: Client, stack: str) -> None:
    """Helm finds a release by a label, and can install only where revision 1's name is free."""
    records, first = recheck(step, client), helm.record_ref(step.key.id, 1)
    mark = _owned_by(helm.PARKED, stack)
    if first not in map(Ref.of, records):
        meta = {"name": first.name, "namespace": first.namespace, **mark["metadata"]}
        meta["labels"] = {**meta["labels"], "name": step.key.name}
        if client.get("v1", "Namespace", first.namespace) is None:
            client.create(
                {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": first.namespace}}
            )
        client.create({"apiVersion": "v1", "kind": "Secret", "metadata": meta})
    # Oldest first, so that Helm never takes an old revision for the last.
    for record in records:
        client.amend(Ref.of(record), mark)
    recheck(step, client)


def hand_back(client: Client, release: helm.ReleaseId, handover: Handover, stack: str) -> None:
    """Give Helm its records back, with a revision for what has changed. It can be repeated."""
    records = _records(client, release)
    holders = {annotations(each).get(marks.MANAGED_BY_STACK) for each in records}
    if holders - {None, stack}:
        return
    revisions = [each for each in records if helm.revision_of(each)]
    if handover.changed and revisions and labels(revisions[-1])["owner"] == helm.PARKED:
        _add_revision(client, release, handover, stack)
    for record in reversed(_records(client, release)):
        if not helm.revision_of(record):
            client.remove(record)
        elif labels(record)["owner"] == helm.PARKED:
            client.amend(Ref.of(record), _owned_by(helm.ACTIVE, None))


def _add_revision(client: Client, release: helm.ReleaseId, handover: Handover, stack: str) -> None:
    record = client.read(helm.record_ref(release, handover.revision))
    if record is None or labels(record).get("status") != "deployed":
        return
    last, ref = helm.unpack(record), helm.record_ref(release, handover.revision + 1)
    if client.read(ref) is None:
        now = datetime.now(UTC).isoformat()
        info = last["info"] | {"last_deployed": now, "description": _HANDED_BACK}
        own = labels(record) | {"version": str(handover.revision + 1)}
        meta = {"name": ref.name, "namespace": ref.namespace, "labels": own}
        client.create(
            {
                "apiVersion": "v1",
                "kind": "Secret",
                "type": helm.RECORD_TYPE,
                "metadata": meta | {"annotations": {marks.MANAGED_BY_STACK: stack}},
                "data": helm.pack(next_revision(last, handover) | {"info": info}),
            }
        )
    superseded = last | {"info": last["info"] | {"status": "superseded"}}
    patch = {"metadata": {"labels": {"status": "superseded"}}, "data": helm.pack(superseded)}
    client.amend(Ref.of(record), patch)


def _facts(client: Client, records: list[Json]) -> ReleaseFacts:
    facts = ReleaseFacts(records)
    if facts.is_parked or not facts.revision or not (last := client.read(Ref.of(records[-1]))):
        return facts
    documents = helm.documents_in(helm.unpack(last).get("manifest") or "", str(Ref.of(last)))
    return ReleaseFacts(
        records, [Ref.of(e.data) for e in documents if dig(e.data, "metadata", "name")]
    )


def _records(client: Client, release: helm.ReleaseId) -> list[Json]:
    selector = f"{helm.RECORDS},name={release[1]}"
    found = client.list("v1", "Secret", release[0], selector, metadata_only=True)
    return helm.histories(found).get(release, [])


def _owned_by(owner: str, stack: str | None) -> Json:
    return {
        "metadata": {"labels": {"owner": owner}, "annotations": {marks.MANAGED_BY_STACK: stack}}
    }
