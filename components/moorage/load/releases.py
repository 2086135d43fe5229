"""Check the `helm` and `kustomize` keys of the workloads against `moorage.lock`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from moorage.base.document import Document
from moorage.base.problems import Problem, Refused, refuse_if_any, warning
from moorage.kube.credentials import credential_fields
from moorage.load.loader import Loader
from moorage.load.lock import guard_lock, lock_key, read_lock
from moorage.load.render_inputs import render_inputs
from moorage.model.rendered import LOCK_FILE, Lock, Locked
from moorage.model.stack import DeclaredRelease, ReleaseKey, Workload


@dataclass
class ReleaseReader:
    loader: Loader
    releases: dict[ReleaseKey, DeclaredRelease] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)

    def require_rendered(self, workload: Workload) -> None:
        """Refuse before `manifests` is read, since that is not there until the first `vendor`."""
        if workload.config.is_rendered and not self._locked(workload).output:
            message = f"{LOCK_FILE} has no rendering of {workload.key}."
            place = workload.entry.at("helm" if workload.config.helm else "kustomize")
            fix = f"Run `moorage vendor {workload.key}`, and commit what it writes."
            raise Refused(Problem("stale-lock", workload.key, place, message, fix))

    def add(self, workload: Workload, clusters: list[str], documents: list[Document]) -> None:
        """`documents` are the workload's manifests, as they are written."""
        helm, locked = workload.config.helm, self._locked(workload)
        inputs = {name: render_inputs(self.loader, workload, name) for name in clusters}
        refuse_if_any(guard_lock(workload, locked, inputs, documents))
        for name, own in inputs.items() if helm else ():
            assert helm
            values = own.values if own.value_files else None
            release = DeclaredRelease(
                workload, values, own.secret_values, locked.clusters.get(name)
            )
            key = ReleaseKey(name, workload.config.namespace, helm.release)
            if (first := self.releases.setdefault(key, release)) is not release:
                message = f"{first.workload.key} has the release {key} too."
                fix = "Keep `helm` in one of them. The other can hold some of its objects without."
                raise Refused(Problem("duplicate-object", workload.key, own.place, message, fix))
            self.warnings += _credentials(release)

    def _locked(self, workload: Workload) -> Locked:
        return self._lock.rendered.get(lock_key(self.loader, workload), Locked())

    @cached_property
    def _lock(self) -> Lock:
        return read_lock(self.loader.root)


def _credentials(release: DeclaredRelease) -> Iterator[Problem]:
    workload = release.workload
    if fields := credential_fields([release.values or {}]):
        message = f"The values of {workload.key} seem to hold a credential in {', '.join(fields)}."
        fix = "Take it out, and name it under `secretValues`."
        place = workload.entry.at("helm", "values")
        yield warning("password-in-manifest", workload.key, place, message, fix)
