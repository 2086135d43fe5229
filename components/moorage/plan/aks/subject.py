"""A cluster or one of its pools, as what findings and changes are about."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from moorage.base.codes import Code
from moorage.base.document import KeyPath
from moorage.base.findings import Allowed, AllowList, Risk
from moorage.base.problems import Place, Problem
from moorage.model.aks.declared_cluster import AksModel
from moorage.plan.aks.node_effects import AksChange, ChangeKind, aks_label
from moorage.plan.aks.record import cluster_name, pool_name
from moorage.plan.aks.three_way import SettingDifference


class Objection(NamedTuple):
    """A refusal that does not know its cluster yet."""

    code: Code
    path: KeyPath
    message: str
    fix: str


@dataclass(frozen=True)
class Subject:
    model: AksModel
    pool: str | None = None
    """None for the cluster itself."""

    @property
    def resource(self) -> str:
        name = self.model.name
        return pool_name(name, self.pool) if self.pool else cluster_name(name)

    def refusal(self, code: Code, path: KeyPath, message: str, fix: str) -> Problem:
        name = aks_label(self.model.name, self.pool)
        return Problem(code, name, self.place(path), f"{name}: {message}", fix)

    def refusals(self, objections: Iterable[Objection]) -> Iterator[Problem]:
        return (self.refusal(*each) for each in objections)

    def warning(self, code: Code, path: KeyPath, message: str, fix: str = "") -> Problem:
        return replace(self.refusal(code, path, message, fix), blocks=False)

    def judge(self, risk: Risk, change: list[object], problem: Problem) -> Allowed | Problem:
        """Lift `problem` if the cluster's `allow` holds the word for this change."""
        config = self.model.config
        allow = AllowList(f"moorage:clusters.{self.model.name}.aks", config.allow)
        return allow.judge(risk, [config.cluster_id.key, *change], problem)

    def change(
        self,
        kind: ChangeKind,
        text: str,
        drained: int = 0,
        is_known: bool = True,
        setting: SettingDifference | None = None,
    ) -> AksChange:
        place = self.place(setting.path if setting else ())
        return AksChange(self.model.name, self.pool, kind, text, place, setting, drained, is_known)

    def place(self, path: KeyPath) -> Place:
        spec, full_path = self.model.spec, ("pools", self.pool, *path) if self.pool else path
        return spec.document.at(*full_path) if spec and full_path else self.model.where.at()
