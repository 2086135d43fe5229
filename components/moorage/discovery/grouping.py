"""Gather objects into workloads."""

import re
from collections.abc import Collection
from dataclasses import replace

from moorage.discovery.inventory import Inventory
from moorage.discovery.relations import Users
from moorage.discovery.skipping import BY_HAND, MADE_BY_THE_CLUSTER, SECRET
from moorage.kube.objects import BUILT_IN, Ref, any_pod_template, dig, maps_at
from moorage.kube.references import needs

Group = list[Ref]
"""A workload's objects. It is named after the first."""

_RUNS_PODS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job", "Pod")
# The built-in kinds that can be there for another object's sake.
_SERVING = (
    *("Service", "ConfigMap", "PersistentVolumeClaim", "ServiceAccount"),
    *("HorizontalPodAutoscaler", "PodDisruptionBudget", "NetworkPolicy", "Ingress"),
    *("RoleBinding", "ClusterRoleBinding", "Role", "ClusterRole"),
)
_ONLY_IF_USED = {
    "ClusterRoleBinding": "It binds no ServiceAccount that was discovered",
    "ClusterRole": "No binding that was discovered names it",
    "CustomResourceDefinition": "No resource of its kind was discovered",
}
_RANKS = {kind: rank for rank, kind in enumerate(BUILT_IN)}


def set_aside(inventory: Inventory) -> None:
    """Skip what only its neighbours show to be no part of a workload."""
    inventory.leave_counts()
    _mark_endpoints(inventory)
    claims: dict[tuple[str, str], set[str]] = {}
    for ref, copies in list(inventory.copies.items()):
        for cluster, copy in copies.items():
            for need in needs(copy.body):
                if need.ref.kind == "Secret" and (need.ref, SECRET) not in inventory.skipped:
                    inventory.skip(need.ref, SECRET, copies)
            for claim in maps_at(copy.body, "spec", "volumeClaimTemplates"):
                stem = f"{dig(claim, 'metadata', 'name')}-{ref.name}"
                claims.setdefault((ref.namespace, stem), set()).add(cluster)
        if len(versions := {copy.body["apiVersion"] for copy in copies.values()}) > 1:
            inventory.drop(ref, f"Its copies were read as {' and '.join(sorted(versions))}")
    for ref in [each for each in inventory.copies if each.kind == "PersistentVolumeClaim"]:
        stem = re.sub(r"-[0-9]+$", "", ref.name)
        made_in = [
            name for name in inventory.copies[ref] if name in claims.get((ref.namespace, stem), ())
        ]
        if made_in and stem != ref.name:
            inventory.drop(ref, "A StatefulSet makes it from its claim template", made_in)


def _mark_endpoints(inventory: Inventory) -> None:
    """The cluster fills the Endpoints of a Service only if that has a selector."""
    for ref, copies in inventory.copies.items():
        if ref.built_in and ref.kind == "Service":
            endpoints = Ref.named("Endpoints", ref.namespace, ref.name, "v1")
            made = inventory.skipped.get((endpoints, MADE_BY_THE_CLUSTER), [])
            for name, copy in copies.items():
                if name in made and not dig(copy.body, "spec", "selector"):
                    made.remove(name)
                    inventory.skip(endpoints, BY_HAND, [name])
            if not made:
                inventory.skipped.pop((endpoints, MADE_BY_THE_CLUSTER), None)


def drop_misplaced(inventory: Inventory, declared: Collection[Ref]) -> None:
    """Skip an object of the whole cluster that the files have already, but in a namespace."""
    placed = {replace(ref, namespace="") for ref in declared if ref.namespace and not ref.built_in}
    for ref in placed & inventory.copies.keys() - set(declared):
        inventory.drop(ref, "It is declared with a namespace; name its kind under `clusterScoped`")


def drop_unused(inventory: Inventory, users: Users, declared: Collection[Ref]) -> None:
    """Objects of the whole cluster are taken only for the sake of a workload."""
    for kind, reason in _ONLY_IF_USED.items():
        for ref in [each for each in inventory.copies if each.built_in and each.kind == kind]:
            used = any(user in inventory.copies or user in declared for user in users.get(ref, ()))
            if not used and ref not in declared:
                inventory.drop(ref, reason)


def groups_of(inventory: Inventory, users: Users, declared: Collection[Ref]) -> list[Group]:
    """The workloads that the objects which are not yet declared make up.

    An object joins a workload if it serves no other, is in the same clusters and has the same
    owner, since a workload has one placement and one mode.
    """
    heads: dict[Ref, Ref] = {}
    groups: dict[Ref, Group] = {}

    def served_by(ref: Ref) -> list[Ref]:
        return sorted(u for u in users.get(ref, ()) if u in inventory.copies or u in declared)

    new = sorted((ref for ref in inventory.copies if ref not in declared), key=file_order)
    serving = {ref: served_by(ref) if _can_serve(inventory, ref) else [] for ref in new}
    for ref in _served_first(serving):
        head, *others = {heads.get(user, user) for user in serving[ref]} or {ref}
        joins = (
            not others
            and head in groups
            and inventory.copies[head].keys() == inventory.copies[ref].keys()
            and inventory.owners(head) == inventory.owners(ref)
            # An override finds its object by kind and name.
            and not any((each.kind, each.name) == (ref.kind, ref.name) for each in groups[head])
        )
        heads[ref] = head if joins else ref
        groups.setdefault(heads[ref], []).append(ref)
    return [[head, *sorted(rest, key=file_order)] for head, *rest in groups.values()]


def runs_pods(ref: Ref) -> bool:
    return ref.built_in and ref.kind in _RUNS_PODS


def _can_serve(inventory: Inventory, ref: Ref) -> bool:
    if ref.built_in:
        return ref.kind in _SERVING
    return not any(map(any_pod_template, inventory.bodies(ref).values()))


def _served_first(serving: dict[Ref, list[Ref]]) -> list[Ref]:
    """Order objects so that each follows those that it serves. A circle is cut anywhere."""
    seen: set[Ref] = set()
    order = []
    pending = [(ref, False) for ref in reversed(serving)]
    while pending:
        ref, is_due = pending.pop()
        if is_due:
            order.append(ref)
        elif ref in serving and ref not in seen:
            seen.add(ref)
            pending += [(ref, True), *((user, False) for user in serving[ref])]
    return order


def file_order(ref: Ref) -> tuple[int, Ref]:
    return _RANKS.get(ref.kind, len(_RANKS)), ref
