"""Charts and overlays: their keys in a workload's entry, and what `moorage.lock` says of them."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from moorage.base.problems import Place, Problem, warning
from moorage.base.section import Names, Section
from moorage.kube.names import is_subdomain

LOCK_FILE = "moorage.lock"
_LONGEST_RELEASE = 53


def _release(name: str) -> str:
    if not is_subdomain(name) or len(name) > _LONGEST_RELEASE:
        raise ValueError("this is not a release's name. Copy it from `helm list`.")
    return name


def _exact(version: str) -> str:
    if not re.fullmatch(r"v?[0-9]+(\.[0-9]+){0,2}([-+][0-9A-Za-z.+-]+)?", version):
        raise ValueError("write one exact version, such as 4.15.1.")
    return version


def _without_login(address: str) -> str:
    if "@" in urlsplit(address).netloc:
        raise ValueError("a login does not belong in the files. Let `helm` log in instead.")
    return address


def _pointer(text: str) -> str:
    if not text.startswith("/"):
        raise ValueError("write a path with slashes, such as /auth/password.")
    return text


Version = Annotated[str, AfterValidator(_exact)]
Address = Annotated[str, AfterValidator(_without_login)]
Pointers = list[Annotated[str, AfterValidator(_pointer)]]


class ChartInputs(Section):
    """What a release is given in all clusters, or in one."""

    version: Version | None = None
    values: Names = Field(default_factory=list)
    secret_values: Pointers = Field(default_factory=list)
    """The values that the release has, and that stay out of the files."""


class Renders(Section):
    keep: dict[str, Names] = Field(default_factory=dict)
    """For `Kind/name`, the fields that keep their committed value while no rendering sets them."""


class HelmConfig(ChartInputs, Renders):
    release: Annotated[str, AfterValidator(_release)]
    chart: Address | None = None
    repository: Address | None = None
    hooks: Literal["refuse", "skip"] = "refuse"
    kube_version: Version | None = None
    api_versions: Names = Field(default_factory=list)

    @property
    def is_remote(self) -> bool:
        return bool(self.repository) or (self.chart or "").startswith("oci://")

    @model_validator(mode="after")
    def _names_one_chart(self) -> Self:
        if self.repository and not self.repository.startswith(("https://", "http://")):
            raise ValueError("`repository` is an https address. Write an OCI one into `chart`.")
        if self.repository and (not self.chart or "/" in self.chart):
            raise ValueError("with `repository`, set `chart` to the chart's name alone.")
        if "://" in (self.chart or "") and not self.is_remote:
            raise ValueError("put this address into `repository`, and a name into `chart`.")
        if self.is_remote and not self.version:
            raise ValueError("a chart from a repository needs a `version`.")
        return self


class KustomizeConfig(Renders):
    path: str | None = None
    clusters: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_an_overlay(self) -> Self:
        if not (self.path or self.clusters):
            raise ValueError("set `path` to the folder of a kustomization.")
        return self


class Rendering(Section):
    """What one cluster's objects were made from. Its keys are stored data."""

    inputs: str = ""
    """A digest of all that the files give to the renderer."""
    chart: str = ""
    version: str = ""
    digest: str = ""
    """The chart's. Empty until `vendor` has seen the chart."""
    values: str = ""
    """A digest of the values."""
    hooks: dict[str, list[str]] = Field(default_factory=dict)
    crds: dict[str, str] = Field(default_factory=dict)
    secrets: dict[str, str] = Field(default_factory=dict)
    """For each of the chart's Secrets, a digest of the keys that are the same in each rendering."""
    volatile: list[str] = Field(default_factory=list)

    def hooks_at(self, moment: Literal["install", "upgrade"]) -> list[str]:
        events = {f"pre-{moment}", f"post-{moment}"}
        return [name for name, own in self.hooks.items() if events.intersection(own)]

    def crds_since(self, before: "Rendering") -> list[str]:
        return [name for name, digest in self.crds.items() if before.crds.get(name) != digest]

    def secrets_behind(self, before: "Rendering", workload: str, place: Place) -> Iterator[Problem]:
        """Warn of each Secret that Helm would now write, and that moorage leaves as it is."""
        for name, digest in self.secrets.items():
            if before.secrets.get(name) != digest:
                verb = "changes" if name in before.secrets else "adds"
                message = f"The new rendering of {workload} {verb} {name}, which is not applied."
                fix = "Write that Secret yourself, or name it under `secrets`."
                yield warning("secret-not-applied", name, place, message, fix)


class Locked(Section):
    """The entry of one `manifests` path."""

    output: str = ""
    """A digest of the rendered objects. Empty for what `discover` wrote."""
    renderer: str = ""
    clusters: dict[str, Rendering] = Field(default_factory=dict)


class Lock(Section):
    format: Literal[1] = 1
    rendered: dict[str, Locked] = Field(default_factory=dict)
