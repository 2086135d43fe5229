"""Bring a hold into force before the content that it is to keep away.

Karmada joins the newest template with whatever binding it has. A hold that is only in the policy
reaches the binding with the template, which is too late whenever Karmada lags.
"""

from collections.abc import Callable, Mapping, Sequence

from moorage.kube import karmada_api
from moorage.kube.objects import Ref, maps_at
from moorage.live.client import Client
from moorage.live.waiting import wait_until
from moorage.live.workloads.read import kinds_of, read_kinds
from moorage.model.policies.documents import suspended_clusters
from moorage.plan.workloads.facts import binding_of

_FIX = "No content was written. Check that karmada-controller-manager runs, then run again."


def suspend(
    control_plane: Client,
    holds: Mapping[Ref, Sequence[str]],
    seconds: float,
    report: Callable[[str], None],
) -> None:
    """Suspend each object's binding for its held clusters, and wait until their Works show it."""

    def pending() -> list[str]:
        bindings = read_kinds(control_plane, kinds_of(map(binding_of, holds))).objects
        for ref, held in holds.items():
            binding = bindings.get(binding_of(ref))
            suspended = set(suspended_clusters(binding, tuple(held)))
            if binding and not suspended.issuperset(held):
                names = {"dispatchingOnClusters": {"clusterNames": sorted({*suspended, *held})}}
                control_plane.amend(binding_of(ref), {"spec": {"suspension": names}})
        return [
            f"{ref} in {cluster}"
            for cluster in sorted({name for held in holds.values() for name in held})
            for work in control_plane.list(
                karmada_api.WORK_API, "Work", karmada_api.execution_space(cluster)
            )
            if not (
                work["spec"].get("suspendDispatching") or "deletionTimestamp" in work["metadata"]
            )
            for ref in map(Ref.of, maps_at(work, "spec", "workload", "manifests"))
            if cluster in holds.get(ref, ())
        ]

    if holds:
        wait_until(pending, "Karmada to hold", seconds, _FIX, report)
