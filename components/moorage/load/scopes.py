"""Which objects have a namespace, as far as the files alone can tell."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from moorage.base.problems import Json
from moorage.kube.objects import Ref, cluster_scoped, defined_kind, dig
from moorage.model.workload_config import WorkloadConfig


@dataclass
class Scopes:
    _whole_cluster: dict[tuple[str, str], bool] = field(default_factory=dict)

    def learn(self, bodies: Iterable[Json]) -> None:
        """Take note of the CRDs among these."""
        for body in bodies:
            if kind := defined_kind(body):
                self._whole_cluster[kind] = dig(body, "spec", "scope") == "Cluster"

    def placed(self, body: Json, config: WorkloadConfig) -> Json:
        """The object with the workload's namespace if it needs one, and with none otherwise."""
        ref, meta = Ref.of(body), dict(body["metadata"])
        guess = cluster_scoped(ref.kind) and (ref.built_in or not ref.namespace)
        known = self._whole_cluster.get((ref.group, ref.kind), guess)
        if known or ref.typed in config.cluster_scoped:
            meta.pop("namespace", None)
        else:
            meta["namespace"] = ref.namespace or config.namespace
        return {**body, "metadata": meta}
