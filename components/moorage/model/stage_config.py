"""The keys of `moorage:stages`, and a workload's `rollout`."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from moorage.base.section import Names, Section

LAST_STAGE, RETRY = "rest", "retry"
"""The stage of the clusters that none names, and the first half of the word that tries again."""
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def _duration(value: Any) -> Any:
    if not (isinstance(value, str) and re.fullmatch(r"([0-9]{1,4}[dhms]){1,4}", value)):
        raise ValueError("this is not a duration. Write it with a unit, as 90s, 10m or 1h30m.")
    return value


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}", text) or text == RETRY:
        raise ValueError(f'use letters, digits and hyphens, and another word than "{RETRY}".')
    return text


class StageConfig(Section):
    name: Annotated[str, AfterValidator(_name)]
    clusters: Names | None = None
    cluster_labels: dict[str, str] | None = None
    at_once: int | None = Field(default=None, strict=True, ge=1)
    """Default: all of its clusters."""
    soak: Annotated[str, BeforeValidator(_duration)] = "0s"
    approval: bool = False

    @property
    def soak_seconds(self) -> int:
        return sum(int(n) * _UNITS[unit] for n, unit in re.findall(r"(\d+)(\D)", self.soak))

    @model_validator(mode="after")
    def _says_where_once(self) -> Self:
        if (self.clusters is None) == (self.cluster_labels is None):
            raise ValueError("set exactly one of `clusters` and `clusterLabels`.")
        return self


def _server_url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query:
        raise ValueError("this is not a server's address. Write it as https://HOST or with a path.")
    if "@" in parts.netloc:
        raise ValueError("take the login out of the address, and set `token` as a secret.")
    return text.rstrip("/")


class PrometheusConfig(Section):
    url: Annotated[str, AfterValidator(_server_url)]
    token: str | None = Field(default=None, repr=False)
    """A bearer token, as a Pulumi secret. It goes to this server alone."""

    @model_validator(mode="before")
    @classmethod
    def _may_be_its_url(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value


class MetricCheck(Section):
    query: str = Field(min_length=1)
    min: float | None = Field(default=None, allow_inf_nan=False)
    max: float | None = Field(default=None, allow_inf_nan=False)

    def query_for(self, cluster: str) -> str:
        """Return the query with the cluster's name filled in."""
        return re.sub(r"\$cluster\b|\$\{cluster\}", lambda _: cluster, self.query)

    def breach(self, value: float) -> str | None:
        """Say how a value is out of bounds, if it is."""
        if self.max is not None and value > self.max:
            return f"{value:g}, above the maximum of {self.max:g}"
        if self.min is not None and value < self.min:
            return f"{value:g}, below the minimum of {self.min:g}"
        return None

    @model_validator(mode="after")
    def _has_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("it could never fail. Set `min` or `max`.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("it could never pass, since `min` is above `max`.")
        return self


class RolloutConfig(Section):
    staged: bool = True
    on_failure: Literal["halt", "revert"] = "halt"
    verify: str | dict[str, Any] | None = None
    """The path of a Job's manifest, or the Job itself."""
    checks: list[MetricCheck] = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_gates(self) -> Self:
        if not self.staged and self.model_fields_set != {"staged"}:
            raise ValueError("`onFailure`, `verify` and `checks` do nothing with `staged: false`.")
        return self
