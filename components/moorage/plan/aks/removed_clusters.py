"""Rules that span entries: clusters that left the files, and one cluster under two names."""

from collections.abc import Iterator, Sequence

from moorage.base.problems import Problem
from moorage.base.stack_state import FLEET_TYPE, StackState
from moorage.model.aks.declared_cluster import AksModel
from moorage.model.stack import Stack
from moorage.plan.aks.node_effects import AksChange, what_goes_and_stays
from moorage.plan.aks.record import AksHistory, cluster_name, managed_clusters

_RETAIN_FIRST = "Put its `aks` block back as it was, and apply `deletionPolicy: retain` first."


def guard_same_cluster(models: Sequence[AksModel]) -> Iterator[Problem]:
    """Refuse one AKS cluster under two names."""
    names: dict[str, str] = {}
    for model in models:
        if (first := names.setdefault(model.config.cluster_id.key, model.name)) != model.name:
            message = f"{first} and {model.name} are the same AKS cluster."
            yield Problem(
                "same-cluster", model.name, model.where.at("id"), message, "Keep one entry."
            )


def plan_removed(stack: Stack, state: StackState) -> Iterator[AksChange | Problem]:
    """What becomes of each managed cluster that left the files, or why it may not leave."""
    by_id = {model.config.cluster_id.key: model for model in stack.aks.values()}
    for name in managed_clusters(state, FLEET_TYPE):
        history = AksHistory.of(name, state)
        if name in stack.aks or (cluster := history.cluster) is None:
            continue
        in_force = f"`deletionPolicy: delete` is in force for {name}"
        if cluster_name(name) not in history.deleted_on_removal:
            yield AksChange(
                name, None, "releases", "leaves the stack. It keeps running, with its pools."
            )
        elif renamed := by_id.get(cluster.id.lower()):
            message = f"{in_force}, so calling it {renamed.name} would delete it."
            yield Problem("unasked-deletion", name, renamed.where.at(), message, _RETAIN_FIRST)
        elif name in stack.clusters:
            message = f"{in_force}, so it would be deleted although the stack still names it."
            yield Problem("unasked-deletion", name, None, message, _RETAIN_FIRST)
        else:
            listing = what_goes_and_stays(cluster, sorted(history.pools))
            yield AksChange(name, None, "deletes", f"DELETES the cluster {cluster.id}.\n{listing}")
