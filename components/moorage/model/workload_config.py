"""The blocks of a stack file. docs/configuration.md describes each key."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from moorage.base.findings import Risk
from moorage.base.section import Names, Section, as_list
from moorage.kube.images import is_image
from moorage.kube.objects import MAX_REPLICAS
from moorage.model.access import KubeconfigSource
from moorage.model.aks.aks_config import AksConfig
from moorage.model.control_plane.plane_config import Membership
from moorage.model.rendered import ChartInputs, HelmConfig, KustomizeConfig
from moorage.model.scheduling import Scheduling
from moorage.model.stage_config import PrometheusConfig, RolloutConfig

Mode = Literal["observed", "managed", "federated"]
OnLeave = Literal["drain", "keep", "delete"]


def _risk(word: str) -> str:
    if not re.fullmatch(rf"({'|'.join(get_args(Risk))}):[0-9a-f]{{6}}", word):
        raise ValueError(
            f'"{word}" names no change. Copy the word from the refusal, such as outage:3f9a1c.'
        )
    return word


AllowEntries = Annotated[list[Annotated[str, AfterValidator(_risk)]], BeforeValidator(as_list)]
Count = Annotated[int, Field(strict=True, ge=0, le=MAX_REPLICAS)]
Weight = Annotated[int, Field(strict=True, ge=0, le=2**31)]


class ClusterConfig(Membership):
    aks: AksConfig | None = None
    kubeconfig: KubeconfigSource | None = None
    evacuate: bool = False
    prometheus: PrometheusConfig | None = None
    allow: AllowEntries = Field(default_factory=list)

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if not (self.aks or self.kubeconfig):
            raise ValueError("there is no way to this cluster. Set `aks` or `kubeconfig`.")
        return self


class Placement(Section):
    clusters: Names | None = None
    cluster_labels: dict[str, str] | None = None
    weights: dict[str, Weight] | None = None
    on_leave: OnLeave = "drain"
    hold: Names = Field(default_factory=list)
    standby: Names = Field(default_factory=list)
    """The clusters that get the workload without pods, until another is evacuated."""

    @model_validator(mode="after")
    def _says_where_once(self) -> Self:
        if sum(way is not None for way in (self.clusters, self.cluster_labels, self.weights)) != 1:
            raise ValueError("set exactly one of `clusters`, `clusterLabels` and `weights`.")
        return self


def _image(text: str) -> str:
    if not is_image(text):
        raise ValueError("this is not an image. Write NAME:TAG or NAME@DIGEST.")
    return text


class Edits(Section):
    """What a workload changes in its manifests, for all of its clusters or for some."""

    patch: dict[str, Any] | None = None
    images: dict[str, Annotated[str, AfterValidator(_image)]] = Field(default_factory=dict)
    replicas: Count | None = None
    scheduling: Scheduling | None = None


class Override(Edits, ChartInputs):
    pass


class SecretConfig(Section):
    source: Literal["live", "config"] = Field(alias="from")
    type: str | None = None


class WorkloadConfig(Edits):
    manifests: Annotated[list[Any], BeforeValidator(as_list)] = Field(default_factory=list)
    """Paths, or the objects themselves."""
    namespace: str = "default"
    target_namespace: str | None = None
    cluster_scoped: Names = Field(default_factory=list)
    """The custom kinds that have no namespace, as `Kind.group`."""
    mode: Mode = "managed"
    stays_managed: Names = Field(default_factory=list)
    """The objects, as `Kind/name`, that Karmada does not get when the workload is federated."""
    helm: HelmConfig | None = None
    kustomize: KustomizeConfig | None = None
    placement: Placement | None = None
    after: Names = Field(default_factory=list)
    """The workloads that have to be ready in a cluster before this one is written there."""
    restart_on_change: bool = False
    rollout: RolloutConfig = Field(default_factory=RolloutConfig)
    overrides: dict[str, Override] = Field(default_factory=dict)
    secrets: dict[str, SecretConfig] = Field(default_factory=dict)
    deletion_policy: Literal["retain", "delete"] = "retain"
    delete_data: bool = False
    """Whether `deletionPolicy: delete` also deletes claims, CRDs and what is marked `keep`."""
    allow: AllowEntries = Field(default_factory=list)

    @property
    def is_rendered(self) -> bool:
        """Whether `moorage vendor` writes the manifests."""
        return bool(self.kustomize or (self.helm and self.helm.chart))

    @property
    def is_weighted(self) -> bool:
        return bool(self.placement and self.placement.weights is not None)

    @field_validator("target_namespace")
    @classmethod
    def _is_filled_in(cls, name: str | None) -> str:
        # Read as absent, it would put one environment's pods into another's namespace.
        if name is None:
            raise ValueError("it has no value. Give it one, or remove the line.")
        return name

    @model_validator(mode="after")
    def _has_one_renderer(self) -> Self:
        if self.helm and self.kustomize:
            raise ValueError("keep one of `helm` and `kustomize`.")
        if self.helm and self.target_namespace:
            raise ValueError("a release lives in its `namespace`. Remove `targetNamespace`.")
        if self.is_rendered and [type(each) for each in self.manifests] != [str]:
            raise ValueError("set `manifests` to the one path that `moorage vendor` is to write.")
        if not self.helm and any(
            each.model_fields_set & ChartInputs.model_fields.keys()
            for each in self.overrides.values()
        ):
            raise ValueError("`values`, `secretValues` and `version` need a `helm` entry.")
        return self

    @model_validator(mode="after")
    def _stays_somewhere(self) -> Self:
        if self.stays_managed and not self.placement:
            raise ValueError("`staysManaged` needs a `placement`.")
        return self

    @model_validator(mode="after")
    def _holds_something(self) -> Self:
        if not (self.manifests or self.secrets):
            raise ValueError("it lists no objects. Set `manifests` to a file, a folder or a list.")
        return self
