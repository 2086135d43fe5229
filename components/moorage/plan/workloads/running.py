"""Gather what the clusters and the record say about an object's replicas."""

from collections.abc import Collection, Mapping

from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.comparing import differences
from moorage.kube.objects import Ref, annotations, dig, maps_at, replicas
from moorage.model.counts import Running
from moorage.model.division import Shares
from moorage.model.policies.generated import propagation_policy
from moorage.model.rendering import answers
from moorage.model.stack import Declared
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.facts import Facts
from moorage.plan.workloads.record import RecordedCopy


def running_state(
    declared: Declared,
    facts: Facts,
    recorded: Mapping[str, RecordedCopy],
    keeps_running: Collection[str],
    placed: Collection[str],
) -> Running:
    """Gather what `decide_counts` needs. `recorded` has the copies as the last run meant them.

    `placed` names the clusters for which Pulumi or Karmada has a copy.
    """
    live = live_counts(declared, facts)
    written = {name: copy for name, copy in recorded.items() if not (copy.held or copy.departure)}
    applied = {name: replicas(copy.body) or 0 for name, copy in written.items()}
    left_a_tie = any(copy.counts for copy in written.values())
    template = facts.live(CONTROL_PLANE, declared.ref)
    has_tie = template is not None and len(answers(declared)) > 1
    return Running(
        live=live,
        placed=frozenset(placed),
        copies=_copies(declared, facts, recorded, placed),
        gone_their_own_way=frozenset(
            name for name in live if _went_its_own_way(declared, name, recorded.get(name), facts)
        ),
        applied=applied if applied and not left_a_tie else None,
        applied_covers=next((tuple(copy.covers) for copy in written.values()), ()),
        keeps_running={
            name: _count_to_keep(live[name], written.get(name))
            for name in keeps_running
            if name in live
        },
        template_uid=dig(template, "metadata", "uid"),
        policy_weights=_policy_weights(declared, facts) if has_tie else {},
    )


def live_counts(declared: Declared, facts: Facts) -> Shares:
    """Return an object's replicas in each of its clusters that has any."""
    lives = {name: facts.live(name, declared.ref) for name in declared.variants}
    return {name: count for name, live in lives.items() if live and (count := replicas(live))}


def _copies(
    declared: Declared, facts: Facts, recorded: Mapping[str, RecordedCopy], placed: Collection[str]
) -> Shares:
    counts = {}
    for name in placed:
        if live := facts.live(name, declared.ref):
            counts[name] = replicas(live) or 0
        elif name not in facts.clusters:
            on_record = replicas(recorded[name].body) if name in recorded else None
            counts[name] = on_record or 0
    return counts


def _went_its_own_way(
    declared: Declared, cluster: str, recorded: RecordedCopy | None, facts: Facts
) -> bool:
    """Tell whether taking back a copy that left would restart pods, stop them or undo an edit."""
    live = facts.live(cluster, declared.ref)
    if not (live and recorded and recorded.departure):
        return False
    was_drained = annotations(live).get(marks.DRAINED) == recorded.departure.mark
    if not (was_drained or recorded.departure.how == "keep"):
        return False
    count = replicas(live) or 0
    changes = differences(declared.variants[cluster], live)
    has_other_pods = any(change.path[:2] == ("spec", "template") for change in changes)
    is_scaled_by_hand = was_drained or count not in (replicas(recorded.body), *recorded.counts)
    has_more_than_all = count > (replicas(declared.template) or 0)
    return has_other_pods or is_scaled_by_hand or has_more_than_all


def _count_to_keep(live_count: int, recorded: RecordedCopy | None) -> int:
    """A count that was set by hand is drift, and must not pass for the files'."""
    if recorded is None or live_count in recorded.counts:
        return live_count
    # With 0 on record, a run set out to stop these pods and did not get to it.
    return replicas(recorded.body) or live_count


def _policy_weights(declared: Declared, facts: Facts) -> Shares:
    if declared.policy:
        return {}
    policy: Json | None = facts.live(CONTROL_PLANE, Ref.of(propagation_policy(declared)))
    path = ("spec", "placement", "replicaScheduling", "weightPreference", "staticWeightList")
    return {
        dig(rule, "targetCluster", "clusterNames", 0): rule["weight"]
        for rule in maps_at(policy, *path)
    }
