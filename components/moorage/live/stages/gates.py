"""Check one gate: readiness, the Jobs that verify, and the soak."""

import time
from collections.abc import Callable, Mapping, Sequence

from moorage.base.problems import Json, Problem, Refused
from moorage.kube.health import holds, unsettled, wanted_pods
from moorage.kube.objects import Ref, maps_at
from moorage.kube.pods import restarts_of
from moorage.live.client import Client
from moorage.live.waiting import wait_until
from moorage.live.workloads.pod_census import pods_of
from moorage.live.workloads.read import read_objects
from moorage.model.stack import Stack
from moorage.plan.stages.steps import Gate, StagedRun
from moorage.plan.workloads.record import Key

_FIX = "No later stage has the change. Mend it or revert it, then run again."
_KEEP_JOB_SECONDS = 86400
_LOOK_EVERY_SECONDS = 15


class Gates:
    def __init__(
        self,
        stack: Stack,
        run: StagedRun,
        clients: Mapping[str, Client],
        report: Callable[[str], None],
    ) -> None:
        self.stack, self.run, self.clients, self.report = stack, run, clients, report

    def pass_through(self, gate: Gate) -> None:
        progress = self.run.progress
        self._wait(lambda: self.unready(gate.clusters), f"the stage {gate.stage.name} to be ready")
        if gate.verifies:
            self._verify(gate)
            progress.verified = sorted({*progress.verified, *gate.clusters})
        if gate.soak != "none":
            self._soak(gate)

    def unready(self, clusters: Sequence[str]) -> list[str]:
        """What keeps these clusters from being as ready as before the change."""
        lines = [
            f"{ref} in {cluster}: {why}"
            for (cluster, ref), live in self._watched(clusters).items()
            if live and (why := unsettled(live))
        ]
        return lines + [
            f"the node {node['metadata']['name']} of {name} is not ready"
            for name in clusters
            if name in self.run.change.unready and name in self.clients
            for node in self.clients[name].list("v1", "Node")
            if not holds(node, "Ready")
        ]

    def _watched(self, clusters: Sequence[str]) -> dict[Key, Json | None]:
        keys = [key for key in self.run.watched(clusters) if key[0] in self.clients]
        found = read_objects(self.clients, keys)
        return {(cluster, ref): found[cluster].objects.get(ref) for cluster, ref in keys}

    def _verify(self, gate: Gate) -> None:
        jobs: dict[Key, Json] = {}
        lives = self._watched(gate.clusters)
        for cluster in gate.clusters:
            for key in self.run.change.reaches.get(cluster, ()):
                counts = {
                    wanted_pods(live)
                    for (name, ref), live in lives.items()
                    if live and name == cluster and self.stack.objects[ref].workload.key == key
                }
                # A standby or evacuated cluster has no pod that a Job could try.
                if (job := self.stack.stages.verify_jobs.get(key)) and counts - {None} != {0}:
                    body = _named_for(job, self.run.change.id)
                    jobs[cluster, Ref.of(body)] = body
        for (cluster, ref), body in jobs.items():
            if self.clients[cluster].read(ref) is None:
                self.clients[cluster].create(body)

        def running() -> list[str]:
            found = {key: self.clients[key[0]].read(key[1]) or {} for key in jobs}
            for (cluster, ref), live in found.items():
                if holds(live, "Failed"):
                    raise _failed(gate, f"{ref} has failed in {cluster}")
            return [f"{r} in {c}" for (c, r), live in found.items() if not holds(live, "Complete")]

        self._wait(running, f"the stage {gate.stage.name} to be verified")

    def _soak(self, gate: Gate) -> None:
        progress, name = self.run.progress, gate.stage.name
        if name not in progress.soaking:
            progress.soaking[name] = {"since": time.time(), "pods": self._pods(gate)}
        start = progress.soaking[name]
        while True:
            left = start["since"] + gate.stage.config.soak_seconds - time.time()
            for pod, (restarts, ready) in self._pods(gate).items():
                before = start["pods"].get(pod, (0, ready))
                if restarts > before[0] or ready != before[1]:
                    what = "restarted" if restarts > before[0] else "lost its readiness"
                    raise _failed(gate, f"the pod {pod.partition('#')[0]} {what} during the soak")
            if gate.soak == "start":
                return
            if left <= 0:
                break
            self.report(f"Soaking the stage {name}: {left:.0f} s to go")
            time.sleep(min(left, _LOOK_EVERY_SECONDS))
        del progress.soaking[name]
        progress.soaked = sorted({*progress.soaked, name})

    def _pods(self, gate: Gate) -> dict[str, tuple[int, str]]:
        """Each pod's restarts, and when its readiness last changed, so that no flap is missed."""
        pods = pods_of(self.run.watched(gate.stage.clusters), self.clients)
        if pods is None:
            message = f"The stage {gate.stage.name} cannot soak, since listing pods is forbidden."
            raise Refused(Problem("forbidden", gate.stage.name, gate.stage.place, message, _FIX))
        return {
            f"{pod['metadata']['name']} in {cluster}#{pod['metadata']['uid']}": (
                restarts_of(pod),
                "".join(
                    f"{each['status']} {each.get('lastTransitionTime')}"
                    for each in maps_at(pod, "status", "conditions")
                    if each["type"] == "Ready"
                ),
            )
            for (cluster, _), own in pods.items()
            for pod in own
        }

    def _wait(self, pending: Callable[[], list[str]], what: str) -> None:
        wait_until(pending, what, self.stack.wait_seconds, _FIX, self.report)


def _named_for(job: Json, change: str) -> Json:
    """One Job for each change, so that a later run finds its result."""
    name = f"{job['metadata']['name'][:56].rstrip('-.')}-{change}"
    spec = {"ttlSecondsAfterFinished": _KEEP_JOB_SECONDS, **job.get("spec", {})}
    return job | {"metadata": job["metadata"] | {"name": name}, "spec": spec}


def _failed(gate: Gate, what: str) -> Refused:
    message = f"The stage {gate.stage.name} has failed: {what}."
    return Refused(Problem("gate-failed", gate.stage.name, gate.stage.place, message, _FIX))
