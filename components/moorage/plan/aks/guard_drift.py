"""Nothing that was changed in Azure is written over, unless that is allowed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from moorage.base.document import KeyPath
from moorage.base.findings import Allowed, Finding
from moorage.base.problems import Problem
from moorage.model.aks import kubernetes_versions
from moorage.model.aks.spec import VERSION_KEYS
from moorage.plan.aks import field_classes
from moorage.plan.aks.subject import Subject
from moorage.plan.aks.three_way import SettingDifference

Differences = Iterable[SettingDifference]


def to_write(subject: Subject, found: Differences) -> list[SettingDifference]:
    """The spec's edits, and the overwrites that are allowed."""
    return [e for e in found if e.cause == "edit" or isinstance(_judged(subject, e), Allowed)]


def guard_azure_drift(subject: Subject, found: Differences) -> Iterator[Finding]:
    return (_judged(subject, each) for each in found if each.cause != "edit")


def guard_adoption(subject: Subject, found: Differences) -> Iterator[Problem]:
    """Refuse an import whose spec is not what runs."""
    fix = "Write Azure's value here, or run `moorage discover` again. Edit after the import."
    for each in found:
        message = f"{_both_values(each)}, and adopting changes nothing."
        yield subject.refusal("aks-adoption-differs", each.path, message, fix)


def report_differences(subject: Subject, found: Differences) -> Iterator[Problem]:
    return (subject.warning("observed-differs", e.path, f"{_both_values(e)}.") for e in found)


def _judged(subject: Subject, each: SettingDifference) -> Finding:
    if each.cause == "dropped" and (off := _way_to_turn_off(each.path, each.live)):
        message = f"{each.field} left the spec, but Azure would keep it on."
        return subject.refusal("setting-stays", each.path, message, f"Put it back, with `{off}`.")
    if each.cause == "dropped":
        message = f"{each.field} left the spec, and stays {each.live_text} in Azure."
        fix = "To change it, write a value; [] or {} empties a list or a map."
        return subject.warning("setting-stays", each.path, message, fix)
    stays = each.cause == "drift"
    why = "It was changed outside Pulumi, and stays" if stays else "Both changed since the last run"
    report = subject.warning if stays else subject.refusal
    problem = report(
        "drift", each.path, f"{_both_values(each)}. {why}.", "Write Azure's value here."
    )
    if not _can_be_overwritten(subject.pool, each):
        return problem
    problem = replace(problem, fix="Write Azure's value here, or have the spec's written over it.")
    return subject.judge("overwrite", [subject.pool, each.path, each.live, each.wanted], problem)


def _both_values(each: SettingDifference) -> str:
    return f"{each.field} is {each.live_text} in Azure and {each.wanted_text} in the spec"


def _can_be_overwritten(pool: str | None, each: SettingDifference) -> bool:
    if each.field in VERSION_KEYS:
        return not kubernetes_versions.is_newer(each.live, each.wanted)
    if pool:
        return not any(map(each.under, field_classes.POOL_REPLACING + field_classes.POOL_IMMUTABLE))
    return not any(
        map(each.under, field_classes.CLUSTER_REPLACING + field_classes.CLUSTER_IMMUTABLE)
    )


def _way_to_turn_off(path: KeyPath, live: Any) -> str | None:
    if path[-1] == "enabled" and live is True:
        return "enabled: false"
    if path == ("serviceMeshProfile", "mode") and live == "Istio":
        return "mode: Disabled"
    children = live.items() if isinstance(live, dict) else ()
    return next(filter(None, (_way_to_turn_off((*path, k), v) for k, v in children)), None)
