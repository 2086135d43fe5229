"""Connect to the clusters of a stack, and make sure that each is the one that the state means."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from moorage.base.findings import Findings, NotChecked
from moorage.base.problems import Json, refuse_if_any
from moorage.live.client import Client
from moorage.live.parallel import in_parallel
from moorage.live.sightings import IdleSightings, sight
from moorage.live.workloads.read import clusters_with_workloads
from moorage.model.stack import Stack
from moorage.plan.clusters.evidence import Sighting
from moorage.plan.clusters.recognition import recognize
from moorage.plan.clusters.unsaved_releases import guard_unsaved_releases
from moorage.plan.workloads.facts import ClusterFacts
from moorage.plan.workloads.last_run import LastRun


class ClusterCheck:
    """Checks identities in two steps, and raises a refusal: a plan for the wrong cluster misleads.

    Creating it asks the clusters that the run needs, which is enough for the control plane.
    `finish` adds the clusters without workloads, and the UIDs of the objects that were read since.
    """

    def __init__(
        self,
        stack: Stack,
        last_run: LastRun,
        kubeconfigs: Mapping[str, Json],
        resolve: Callable[[str], Json],
    ) -> None:
        """Ask the clusters. `resolve` gives a kubeconfig that `kubeconfigs` lacks."""
        self._stack = stack
        self._last_run = last_run
        self._namespaces = _namespaces_of(stack, last_run)
        self.clients: dict[str, Client] = {}
        """For the clusters that the run needs."""

        needed = _needed_clusters(stack, last_run)
        self._idle_names = [
            name
            for name, cluster in stack.clusters.items()
            if not cluster.skip and name not in needed
            if cluster.kubeconfig or name in kubeconfigs
        ]

        def kubeconfig_of(name: str) -> Json:
            return kubeconfigs.get(name) or resolve(name)

        self._idle = IdleSightings(
            {name: partial(kubeconfig_of, name) for name in self._idle_names}, self._namespaces
        )
        self._sightings = in_parallel(needed, lambda name: self._connect(name, kubeconfigs[name]))
        if recognize(stack, last_run, self._sightings).findings.refusals:
            # The stored identity of a cluster without workloads may be outdated, and the cause.
            all_sightings = self._sightings | self._idle.collect()
            refuse_if_any(recognize(stack, last_run, all_sightings).findings.refusals)

    def finish(self, facts: Mapping[str, ClusterFacts]) -> tuple[LastRun, Findings]:
        """Return the last run as it applies to today's clusters, and what was found."""
        sightings = self._idle.collect()
        for name, sighting in self._sightings.items():
            sightings[name] = replace(sighting, objects=facts.get(name, ClusterFacts()).objects)
        recognition = recognize(self._stack, self._last_run, sightings)
        refuse_if_any(recognition.findings.refusals)
        silent = [
            NotChecked(f"which cluster {name} is: it has no workload, and did not answer")
            for name in self._idle_names
            if name not in sightings
        ]
        unsaved = guard_unsaved_releases(self._stack, recognition, sightings)
        return recognition.last_run, Findings.of(recognition.findings, unsaved, silent)

    def _connect(self, name: str, kubeconfig: Json) -> Sighting:
        self.clients[name] = Client(kubeconfig, name, self._stack.at("clusters", name))
        return sight(self.clients[name], self._namespaces)


def _needed_clusters(stack: Stack, last_run: LastRun) -> list[str]:
    """Return the clusters without whose answer there is no plan."""
    needed = clusters_with_workloads(stack, last_run) | stack.members.keys()
    if stack.control_plane and stack.control_plane.host:
        needed.add(stack.control_plane.host)
    return sorted(name for name in needed if not stack.clusters[name].skip)


def _namespaces_of(stack: Stack, last_run: LastRun) -> set[str]:
    """Return the namespaces in which an identity with narrow rights can be expected to have any."""
    refs = [*stack.objects, *(ref for _, ref in last_run.record.copies)]
    return {ref.namespace for ref in refs if ref.namespace}
