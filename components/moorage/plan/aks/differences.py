"""What the plan has to say about one cluster, and the verdict on each difference."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from moorage.base.document import KeyPath
from moorage.base.problems import Place, Problem, fingerprint
from moorage.model.aks import kubernetes_versions
from moorage.model.aks.declared_cluster import AksModel
from moorage.model.aks.spec import VERSION_KEYS
from moorage.plan.aks import immutable_fields
from moorage.plan.aks.guard_settings import Objection
from moorage.plan.aks.node_effects import AksChange, ChangeKind, Verdict, subject
from moorage.plan.aks.three_way import SettingDifference


@dataclass
class Findings:
    """In every method, `pool` is None for the cluster itself."""

    model: AksModel
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    drift: list[Problem] = field(default_factory=list)
    """Those of the warnings and problems that stem from a change in Azure."""
    effects: list[AksChange] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        return [str(each) for each in self.effects if each.kind != "unchanged"]

    @property
    def drains(self) -> list[AksChange]:
        return [each for each in self.effects if each.kind == "reimages"]

    def refuse(self, pool: str | None, *objections: Objection) -> None:
        self.problems += [self._problem(pool, o.path, o.message, o.fix) for o in objections]

    def warn(self, pool: str | None, path: KeyPath, message: str, fix: str = "") -> None:
        self.warnings.append(self._problem(pool, path, message, fix))

    def drifted(self, pool: str | None, path: KeyPath, message: str, fix: str = "") -> None:
        self.warn(pool, path, message, fix)
        self.drift.append(self.warnings[-1])

    def note(self, pool: str | None, kind: ChangeKind, text: str, nodes: int = 0) -> None:
        place = self._place(pool, ())
        self.effects.append(AksChange(self.model.name, pool, kind, text, place, nodes=nodes))

    def note_changes(self, pool: str | None, verdicts: Iterable[Verdict]) -> None:
        self.effects += [
            AksChange(
                self.model.name, pool, kind, text, self._place(pool, change.path), change, nodes
            )
            for kind, text, change, nodes in verdicts
        ]

    def word(self, risk: str, *change: object) -> str:
        """The entry of `allow` that accepts this one change."""
        return f"{risk}:{fingerprint([self.model.config.cluster_id.key, *change])}"

    def allows(self, word: str) -> bool:
        return word in self.model.config.allow

    def report(self, pool: str | None, differences: Iterable[SettingDifference]) -> None:
        for each in differences:
            self.drifted(pool, each.path, f"{_both_values(each)}.")

    def require_none(self, pool: str | None, differences: Iterable[SettingDifference]) -> None:
        """The gate before an import."""
        for each in differences:
            message = f"{_both_values(each)}, and adopting changes nothing."
            fix = (
                "Write Azure's value here, or run `moorage discover` again. Edit after the import."
            )
            self.refuse(pool, Objection(each.path, message, fix))

    def accept(
        self, pool: str | None, differences: Iterable[SettingDifference]
    ) -> list[SettingDifference]:
        """The differences to write. Nothing that was changed in Azure is, unless allowed."""
        changes = []
        for each in differences:
            word = self.word("overwrite", pool, each.path, each.live, each.wanted)
            fix = "Write Azure's value here"
            if _can_be_overwritten(pool, each):
                fix += f", or add {word} to the cluster's allow list to write the spec's"
            if each.cause == "dropped":
                self._dropped(pool, each)
            elif each.cause == "edit" or self.allows(word):
                changes.append(each)
            elif each.cause == "drift":
                message = f"{_both_values(each)}. It was changed outside Pulumi, and stays."
                self.drifted(pool, each.path, message, f"{fix}.")
            else:
                message = f"{_both_values(each)}. Both changed since the last run."
                self.refuse(pool, Objection(each.path, message, f"{fix}."))
                self.drift.append(self.problems[-1])
        return changes

    def _dropped(self, pool: str | None, each: SettingDifference) -> None:
        if off := _way_to_turn_off(each.path, each.live):
            message = f"{each.field} left the spec, but Azure would keep it on."
            self.refuse(pool, Objection(each.path, message, f"Put it back, with `{off}`."))
        else:
            message = f"{each.field} left the spec, and stays {each.live_text} in Azure."
            fix = "To change it, write a value; [] or {} empties a list or a map."
            self.warn(pool, each.path, message, fix)

    def _problem(self, pool: str | None, path: KeyPath, message: str, fix: str) -> Problem:
        return Problem(self._place(pool, path), f"{subject(self.model.name, pool)}: {message}", fix)

    def _place(self, pool: str | None, path: KeyPath) -> Place:
        spec, full_path = self.model.spec, ("pools", pool, *path) if pool else path
        return spec.document.at(*full_path) if spec and full_path else self.model.where.at()


def _both_values(each: SettingDifference) -> str:
    return f"{each.field} is {each.live_text} in Azure and {each.wanted_text} in the spec"


def _can_be_overwritten(pool: str | None, each: SettingDifference) -> bool:
    if each.field in VERSION_KEYS:
        return not kubernetes_versions.is_newer(each.live, each.wanted)
    if pool:
        return not any(
            map(each.under, immutable_fields.POOL_REPLACING + immutable_fields.POOL_IMMUTABLE)
        )
    return not any(
        map(each.under, immutable_fields.CLUSTER_REPLACING + immutable_fields.CLUSTER_IMMUTABLE)
    )


def _way_to_turn_off(path: KeyPath, live: Any) -> str | None:
    if path[-1] == "enabled" and live is True:
        return "enabled: false"
    if path == ("serviceMeshProfile", "mode") and live == "Istio":
        return "mode: Disabled"
    children = live.items() if isinstance(live, dict) else ()
    return next(filter(None, (_way_to_turn_off((*path, k), v) for k, v in children)), None)
