"""`rollout.verify`: the Jobs that have to complete before the next clusters get a change."""

from collections import Counter
from collections.abc import Collection, Mapping

from moorage.base.problems import Json, fingerprint
from moorage.kube.objects import Ref, dig
from moorage.live.client import Client
from moorage.model.stack import Stack
from moorage.plan.workloads.record import Key

_KEEP_SECONDS = 86400
_LONGEST_NAME = 63


class VerifyJobs:
    """The Jobs of some workloads, for one change. A later run finds them by their names."""

    def __init__(
        self,
        stack: Stack,
        change: str,
        workloads: Collection[tuple[str, str]],
        clients: Mapping[str, Client],
    ) -> None:
        self._clients = clients
        manifests = stack.stages.verify_jobs
        sharers = Counter(map(Ref.of, manifests.values()))
        self._jobs: dict[Key, Json] = {}
        for cluster, key in sorted(workloads):
            if manifest := manifests.get(key):
                is_name_shared = sharers[Ref.of(manifest)] > 1 or _is_cut(manifest, change)
                suffix = f"{fingerprint(key)}-{change}" if is_name_shared else change
                job = _named(manifest, suffix)
                self._jobs[cluster, Ref.of(job)] = job

    def start(self) -> None:
        """Create those that are missing. Each is kept until its result has been seen."""
        for (cluster, ref), job in self._jobs.items():
            if self._clients[cluster].read(ref) is None:
                seconds = max(_own_ttl(job) or 0, _KEEP_SECONDS)
                spec = {**job.get("spec", {}), "ttlSecondsAfterFinished": seconds}
                self._clients[cluster].create(job | {"spec": spec})

    def read(self) -> dict[Key, Json]:
        """Return each Job as it is now, or an empty map for one that is gone."""
        return {key: self._clients[key[0]].read(key[1]) or {} for key in self._jobs}

    def release(self) -> None:
        """Give each Job the TTL of its manifest, now that it has passed."""
        for (cluster, ref), job in self._jobs.items():
            seconds = _own_ttl(job)
            if seconds is not None and seconds < _KEEP_SECONDS:
                self._clients[cluster].amend(ref, {"spec": {"ttlSecondsAfterFinished": seconds}})


def _own_ttl(job: Json) -> int | None:
    seconds: int | None = dig(job, "spec", "ttlSecondsAfterFinished")
    return seconds


def _is_cut(job: Json, suffix: str) -> bool:
    """Two long names can become one when they are cut to make room for the suffix."""
    return len(f"{job['metadata']['name']}-{suffix}") > _LONGEST_NAME


def _named(job: Json, suffix: str) -> Json:
    stem = job["metadata"]["name"][: _LONGEST_NAME - len(suffix) - 1].rstrip("-.")
    return job | {"metadata": job["metadata"] | {"name": f"{stem}-{suffix}"}}
