"""Read live state for a plan: by lists, one for each kind, and all clusters at once."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from moorage.base.problems import Json
from moorage.kube.karmada_api import CLUSTER_API, POLICY_API
from moorage.kube.objects import SCALABLE, Ref
from moorage.live.client import ApiError, Client
from moorage.live.parallel import in_parallel
from moorage.live.workloads.unsaved_templates import read_unsaved_templates
from moorage.model.policies.selection import OVERRIDE_KINDS, PROPAGATION_KINDS
from moorage.model.stack import Stack
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.definitions import leaving_definitions
from moorage.plan.workloads.facts import ClusterFacts, binding_of, shares_in
from moorage.plan.workloads.last_run import LastRun
from moorage.plan.workloads.ownership import is_forgotten

Kinds = dict[tuple[str, str], set[str]]
"""For an API version and a kind, the namespaces that matter. The empty one stands for all."""

_FEW_NAMESPACES = 4


def kinds_of(refs: Iterable[Ref]) -> Kinds:
    kinds: Kinds = defaultdict(set)
    for ref in refs:
        kinds[ref.api_version, ref.kind].add(ref.namespace)
    return kinds


def read_kinds(client: Client, kinds: Kinds) -> ClusterFacts:
    served = {key: namespaces for key, namespaces in kinds.items() if client.serves(*key)}
    found = (
        body for key, namespaces in served.items() for body in list_in(client, *key, namespaces)
    )
    return ClusterFacts({Ref.of(body): body for body in found}, kinds.keys() - served.keys())


def read_objects(
    clients: Mapping[str, Client], wanted: Iterable[tuple[str, Ref]]
) -> dict[str, ClusterFacts]:
    by_cluster = defaultdict(list)
    for cluster, ref in wanted:
        by_cluster[cluster].append(ref)
    return in_parallel(
        by_cluster, lambda name: read_kinds(clients[name], kinds_of(by_cluster[name]))
    )


def list_in(
    client: Client,
    version: str,
    kind: str,
    namespaces: Collection[str],
    metadata_only: bool = False,
    selector: str | None = None,
) -> list[Json]:
    named = "" not in namespaces and client.namespaced(version, kind)
    if not named or len(namespaces) > _FEW_NAMESPACES:
        try:
            found = client.list(version, kind, None, selector, metadata_only=metadata_only)
        except ApiError as error:
            # An identity may have rights in its own namespaces only.
            if error.status != 403 or not named:
                raise
        else:
            return [
                each for each in found if not named or each["metadata"]["namespace"] in namespaces
            ]
    return [
        each
        for namespace in sorted(namespaces)
        for each in client.list(version, kind, namespace, selector, metadata_only=metadata_only)
    ]


def _declared_kinds(stack: Stack, state: LastRun) -> dict[str, Kinds]:
    """What the first half of a plan needs of each cluster, and of the control plane."""
    refs: dict[str, list[Ref]] = defaultdict(list)
    for cluster, ref in (*state.record.copies, *state.deletable):
        refs[cluster].append(ref)
    refs[CONTROL_PLANE] += [ref for barrier in state.barriers for ref in barrier.templates]
    refs[CONTROL_PLANE] += [Ref.of(each.data) for each in stack.policies]
    for ref, declared in stack.objects.items():
        beside = []
        if ref.kind in SCALABLE or (ref.namespace and not ref.built_in):
            beside.append(Ref.named("HorizontalPodAutoscaler", ref.namespace, ""))
        if ref.kind == "Service" and declared.mode == "managed":
            beside.append(Ref.named("Endpoints", ref.namespace, "", "v1"))
        for cluster in declared.variants:
            refs[cluster] += [ref, *beside]
        if declared.mode == "federated":
            refs[CONTROL_PLANE].append(ref)
    if own := refs[CONTROL_PLANE]:
        policies = PROPAGATION_KINDS + OVERRIDE_KINDS
        own += [binding_of(ref) for ref in own if ref.kind not in policies]
        own += [
            Ref.named(kind, ns, "", POLICY_API)
            for kind in policies
            for ns in {r.namespace for r in own}
        ]
        own += [Ref.named("Namespace", "", ""), Ref.named("Cluster", "", "", CLUSTER_API)]
        leaving = leaving_definitions(stack, state).values()
        own += [Ref.named(kind, "", "", version) for version, kind in leaving]
    return {
        name: kinds_of(found)
        for name, found in refs.items()
        if found
        and (name == CONTROL_PLANE or (name in stack.clusters and not stack.clusters[name].skip))
    }


def clusters_with_workloads(stack: Stack, last_run: LastRun) -> set[str]:
    """Return the clusters that `read_declared` reads."""
    return _declared_kinds(stack, last_run).keys() - {CONTROL_PLANE}


def _bound_but_unread(
    stack: Stack, kinds: Mapping[str, Kinds], plane: ClusterFacts
) -> list[tuple[str, Ref]]:
    """List the copies that only Karmada knows of. A removal that failed took them off record."""
    readable = {name for name, cluster in stack.clusters.items() if not cluster.skip}
    return [
        (name, ref)
        for ref in stack.objects
        for name in sorted(readable & shares_in(plane.objects.get(binding_of(ref))).keys())
        if ref.namespace not in kinds.get(name, {}).get((ref.api_version, ref.kind), ())
    ]


def read_declared(
    stack: Stack,
    last_run: LastRun,
    kubeconfigs: Mapping[str, Json | None],
    connected: Mapping[str, Client] | None = None,
) -> tuple[dict[str, Client], dict[str, ClusterFacts]]:
    """Read what the plan's first half needs, from each cluster that has workloads.

    `connected` has the clients that exist already.
    """
    kinds = _declared_kinds(stack, last_run)
    clients = {name: client for name, client in (connected or {}).items() if name in kinds}
    if kubeconfigs.get(CONTROL_PLANE):
        # A killed run may have left templates there, also if nothing is federated any more.
        kinds.setdefault(CONTROL_PLANE, {})

    def read(name: str) -> ClusterFacts:
        if (access := kubeconfigs[name]) is None:
            return ClusterFacts()
        place = stack.at("controlPlane") if name == CONTROL_PLANE else stack.at("clusters", name)
        known = clients.get(name) or (connected or {}).get(name)
        client = clients[name] = known or Client(access, name, place)
        client.require_kubernetes()
        facts = read_kinds(client, kinds[name])
        if name != CONTROL_PLANE:
            return facts
        unsaved = read_unsaved_templates(client, stack, last_run, kinds[name])
        return replace(facts, objects={**unsaved, **facts.objects})

    found = in_parallel(kinds, read)
    if unread := _bound_but_unread(stack, kinds, found.get(CONTROL_PLANE, ClusterFacts())):
        for name, ref in unread:
            of_cluster = kinds.setdefault(name, {})
            of_cluster.setdefault((ref.api_version, ref.kind), set()).add(ref.namespace)
        found |= in_parallel({name for name, _ in unread}, read)
    copies = (each.objects for name, each in found.items() if name != CONTROL_PLANE)
    # Only the control plane can tell a killed takeover from marks that Karmada left behind.
    if marked := [r for own in copies for r in own if is_forgotten(stack, last_run, own[r])]:
        for kind, namespaces in kinds_of(marked).items():
            kinds.setdefault(CONTROL_PLANE, {}).setdefault(kind, set()).update(namespaces)
        found[CONTROL_PLANE] = read(CONTROL_PLANE)
    return clients, found
