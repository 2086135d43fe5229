"""The order in which a stack's clusters get a change."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from moorage.base.problems import Json, Place
from moorage.model.stage_config import PrometheusConfig, StageConfig


@dataclass(frozen=True)
class Stage:
    config: StageConfig
    clusters: tuple[str, ...]
    place: Place

    @property
    def name(self) -> str:
        return self.config.name

    @property
    def batches(self) -> list[tuple[str, ...]]:
        """Its clusters, in the groups that change together."""
        size = self.config.at_once or len(self.clusters)
        return [self.clusters[at : at + size] for at in range(0, len(self.clusters), size)]


@dataclass(frozen=True)
class Stages:
    """Empty for a stack that changes every cluster at once."""

    order: tuple[Stage, ...] = ()
    approvals: Mapping[str, Place] = field(default_factory=dict)
    """The words of `moorage:approve`."""
    verify_jobs: Mapping[str, Json] = field(default_factory=dict, repr=False)
    """By workload."""
    prometheus: Mapping[str, PrometheusConfig] = field(default_factory=dict, repr=False)
    """For each cluster that has one, the server that knows its metrics."""

    def __iter__(self) -> Iterator[Stage]:
        return iter(self.order)

    def __bool__(self) -> bool:
        return bool(self.order)

    def of(self, cluster: str) -> Stage | None:
        return next((stage for stage in self if cluster in stage.clusters), None)
