"""A whole stack, validated: the plan's first input."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from moorage.base.document import Document
from moorage.base.findings import AllowList
from moorage.base.problems import Json, Place, Problem
from moorage.kube.marks import RETAIN_REPLICAS
from moorage.kube.objects import Ref, dig, labels, maps_at
from moorage.kube.storage import is_data, is_marked_keep
from moorage.kube.writers import scale_target
from moorage.model.aks.declared_cluster import AksModel
from moorage.model.cluster_differences import ClusterDifferences
from moorage.model.control_plane.plane_config import ControlPlaneConfig
from moorage.model.rendered import Rendering
from moorage.model.stages import Stages
from moorage.model.workload_config import ClusterConfig, Mode, OnLeave, WorkloadConfig


@dataclass(frozen=True)
class Schedule:
    """Where an object goes."""

    clusters: tuple[str, ...]
    """Every cluster that can get it."""
    weights: dict[str, int] | None = None
    """None for a full copy in each."""
    open_reason: str | None = None
    """Why only live state can tell which clusters get how much."""


@dataclass(frozen=True)
class Workload:
    key: str
    config: WorkloadConfig
    entry: Document = field(repr=False)
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)
    """Those of each cluster of the stack."""

    def selects(self, key: str, cluster: str) -> bool:
        """Whether a key, which is a name or `label=value`, stands for this cluster."""
        label, by_label, value = key.partition("=")
        return self.labels.get(cluster, {}).get(label) == value if by_label else key == cluster

    def override_keys(self, cluster: str) -> list[str]:
        """The keys of `overrides` that reach a cluster: those by label, then its own."""
        keys = (key for key in self.config.overrides if self.selects(key, cluster))
        return sorted(keys, key=lambda key: (key == cluster, key))

    @property
    def allow(self) -> AllowList:
        return AllowList(self.key, self.config.allow)

    def mode_of(self, ref: Ref) -> Mode:
        mode = self.config.mode
        return "managed" if mode == "federated" and ref.short in self.config.stays_managed else mode


class ReleaseKey(NamedTuple):
    cluster: str
    namespace: str
    name: str

    @property
    def id(self) -> tuple[str, str]:
        return self.namespace, self.name

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name} in {self.cluster}"


@dataclass(frozen=True)
class DeclaredRelease:
    """A workload's Helm release in one cluster."""

    workload: Workload
    values: Json | None = field(repr=False)
    """None if the entry names no file of values."""
    secret_values: tuple[str, ...]
    rendering: Rendering | None


@dataclass(frozen=True)
class Declared:
    """One object of a workload."""

    ref: Ref
    workload: Workload
    source: Document = field(repr=False)
    template: Json = field(repr=False)
    variants: dict[str, Json] = field(repr=False)
    """For each cluster of the schedule, the template with that cluster's overrides."""
    schedule: Schedule
    held: tuple[str, ...] = ()
    """The clusters in which nobody writes it for now."""
    policy: Document | None = None
    """The document in `moorage:policies` that places it, where `placement` does not."""
    differences: ClusterDifferences = field(default_factory=ClusterDifferences, repr=False)
    is_main: bool = False
    """A patch that names no object is for this one."""
    covers: tuple[str, ...] = ()
    """The evacuated clusters whose pods the others run. `decide_counts` fills this in."""
    waiting: tuple[str, ...] = ()
    """The clusters that keep their old content until their stage, by a hold or by an override."""

    @property
    def standby(self) -> list[str]:
        placement = self.workload.config.placement
        return placement.standby if placement else []

    @property
    def is_staged(self) -> bool:
        """Whether its new content goes through the stages, where the stack has any."""
        return self.workload.config.rollout.staged and self.mode != "observed"

    @property
    def mode(self) -> Mode:
        return self.workload.mode_of(self.ref)

    @property
    def place(self) -> Place:
        return self.source.at()

    @property
    def placed_at(self) -> Place:
        """The line that says which clusters get it."""
        entry, policy = self.workload.entry, self.policy
        return policy.at("spec", "placement") if policy else entry.at("placement")

    @property
    def deletable(self) -> bool:
        """Whether its copies are deleted once it leaves the files."""
        config = self.workload.config
        if config.deletion_policy != "delete" or self.mode == "observed":
            return False
        return config.delete_data or not (is_data(self.ref) or self._is_marked_keep)

    @property
    def deletes_data(self) -> bool:
        """Whether its deletion may take claims, CRDs and what is marked `keep`."""
        return self.deletable and self.workload.config.delete_data

    @property
    def _is_marked_keep(self) -> bool:
        return any(map(is_marked_keep, (self.template, *self.variants.values())))

    @property
    def on_leave(self) -> OnLeave:
        """What becomes of its copy in a cluster that leaves the placement."""
        if placement := self.workload.config.placement:
            asked = placement.on_leave
        else:
            assert self.policy
            preserved = self.policy.data["spec"].get("preserveResourcesOnDeletion", True)
            asked = "drain" if preserved else "delete"
        is_spared = asked == "delete" and self._is_marked_keep and not self.deletes_data
        return "drain" if is_spared else asked

    @property
    def values_from_live(self) -> bool:
        return self.ref.kind == "Secret" and "data" not in self.template


@dataclass(frozen=True)
class Stack:
    base: Path
    """The folder to which the stack's paths are relative."""
    config: Document = field(repr=False)
    clusters: dict[str, ClusterConfig]
    aks: dict[str, AksModel]
    control_plane: ControlPlaneConfig | None
    workloads: dict[str, Workload]
    objects: dict[Ref, Declared]
    namespaces: dict[str, Json]
    """Namespace documents among the manifests. They say how to create one that is missing."""
    policies: list[Document]
    wait_seconds: float
    warnings: list[Problem]
    releases: dict[ReleaseKey, DeclaredRelease]
    on_drift: Literal["refuse", "leave"] = "refuse"
    stages: Stages = field(default_factory=Stages)

    @cached_property
    def evacuated(self) -> frozenset[str]:
        return frozenset(name for name, each in self.clusters.items() if each.evacuate)

    @cached_property
    def members(self) -> dict[str, Json]:
        return members_of(self.clusters)

    def defines(self, ref: Ref, *modes: Mode, cluster: str | None = None) -> bool:
        """Whether a workload in one of these modes brings the CRD of a custom resource."""
        return any(
            (spec.get("group"), dig(spec, "names", "kind")) == (ref.group, ref.kind)
            and any(
                f"{ref.group}/{v.get('name')}" == ref.api_version for v in maps_at(spec, "versions")
            )
            for each in self.objects.values()
            if each.ref.kind == "CustomResourceDefinition" and each.mode in modes
            if cluster is None or cluster in each.variants
            for spec in [each.template.get("spec") or {}]
        )

    @cached_property
    def override_policies(self) -> list[Json]:
        return [each.data for each in self.policies if each.data["kind"].endswith("OverridePolicy")]

    @cached_property
    def autoscaled(self) -> frozenset[Ref]:
        """What the files alone show to have an autoscaler."""
        targets = (scale_target(each.template) for each in self.objects.values())
        marked = (r for r, each in self.objects.items() if RETAIN_REPLICAS in labels(each.template))
        return frozenset(filter(None, (*targets, *marked)))

    def cluster_allow(self, name: str) -> AllowList:
        """Return the `allow` list of one of the stack's clusters."""
        return AllowList(f"moorage:clusters.{name}", self.clusters[name].allow)

    def at(self, key: str, *path: str | int) -> Place:
        return self.config.at(f"moorage:{key}", *path)


def members_of(clusters: dict[str, ClusterConfig]) -> dict[str, Json]:
    """The clusters that join, in the shape of Karmada's Cluster objects."""
    members = {}
    for name, cluster in clusters.items():
        if cluster.join:
            keys = {"region", "zones", "taints", "provider"}
            spec = cluster.model_dump(include=keys, by_alias=True, exclude_none=True)
            members[name] = {"metadata": {"name": name, "labels": cluster.labels}, "spec": spec}
    return members
