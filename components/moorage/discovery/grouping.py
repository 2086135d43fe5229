"""Gather objects into workloads."""

import re
from collections.abc import Collection

from moorage.discovery.inventory import Inventory
from moorage.discovery.relations import Users
from moorage.discovery.skipping import SECRET
from moorage.kube.objects import BUILT_IN, Ref, dig, maps_at
from moorage.kube.references import needs

Group = list[Ref]
"""A workload's objects. It is named after the first."""

_RUNS_PODS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job", "Pod")
# Each kind comes after those that it can serve.
_SERVING = (
    *("Service", "ConfigMap", "PersistentVolumeClaim", "ServiceAccount"),
    *("HorizontalPodAutoscaler", "ScaledObject", "PodDisruptionBudget", "NetworkPolicy", "Ingress"),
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
    new = (ref for ref in inventory.copies if ref not in declared)
    for ref in sorted(new, key=lambda ref: (_turn(ref), ref)):
        served = (
            user for user in users.get(ref, ()) if user in inventory.copies or user in declared
        )
        head, *others = {heads.get(user, user) for user in served} or {ref}
        joins = (
            ref.kind in _SERVING
            and not others
            and head in groups
            and inventory.copies[head].keys() == inventory.copies[ref].keys()
            and inventory.owners(head) == inventory.owners(ref)
        )
        heads[ref] = head if joins else ref
        groups.setdefault(heads[ref], []).append(ref)
    return [[head, *sorted(rest, key=_file_order)] for head, *rest in groups.values()]


def runs_pods(ref: Ref) -> bool:
    return ref.built_in and ref.kind in _RUNS_PODS


def _turn(ref: Ref) -> int:
    return _SERVING.index(ref.kind) + 1 if ref.kind in _SERVING else 0 if not runs_pods(ref) else -1


def _file_order(ref: Ref) -> tuple[int, Ref]:
    return _RANKS.get(ref.kind, len(_RANKS)), ref
