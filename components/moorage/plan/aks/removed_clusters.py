"""Rules that span entries: clusters that left the files, and one cluster under two names."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from moorage.base.problems import Problem
from moorage.base.stack_state import StackState
from moorage.model.aks.declared_cluster import AksModel
from moorage.plan.aks.node_effects import AksChange, size, what_goes_and_stays
from moorage.plan.aks.record import AksHistory, cluster_name, managed_clusters

_RETAIN_FIRST = "Put its `aks` block back as it was, and apply `deletionPolicy: retain` first."


@dataclass
class Departures:
    effects: list[AksChange] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def plan_departures(
    models: Sequence[AksModel], applied: StackState, owner: str, still_used: Collection[str]
) -> Departures:
    """`owner` is the type of the component that declares `models`: other ones' have not left.

    `still_used` are the clusters that the stack reaches without Azure.
    """
    result = Departures()
    by_id: dict[str, AksModel] = {}
    for model in models:
        first = by_id.setdefault(model.config.cluster_id.key, model)
        if first is not model:
            message = f"{first.name} and {model.name} are the same AKS cluster."
            result.problems.append(Problem(model.where.at("id"), message, "Keep one entry."))
    declared = {model.name for model in models}
    for name in managed_clusters(applied, owner):
        history = AksHistory.of(name, applied)
        if name in declared or (cluster := history.cluster) is None:
            continue
        in_force = f"`deletionPolicy: delete` is in force for {name}"
        if cluster_name(name) not in history.deleted_on_removal:
            text = "leaves the stack. It keeps running, with its pools."
            result.effects.append(AksChange(name, None, "releases", text))
        elif renamed := by_id.get(cluster.id.lower()):
            message = f"{in_force}, so calling it {renamed.name} would delete it."
            result.problems.append(Problem(renamed.where.at(), message, _RETAIN_FIRST))
        elif name in still_used:
            message = f"{in_force}, so it would be deleted although the stack still names it."
            result.problems.append(Problem(None, message, _RETAIN_FIRST))
        else:
            text = f"DELETES the cluster {cluster.id}.\n"
            text += what_goes_and_stays(cluster, sorted(history.pools))
            count = size(*(pool.settings for pool in history.pools.values()))
            result.effects.append(AksChange(name, None, "deletes", text, nodes=count))
    return result
