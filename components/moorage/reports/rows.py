"""The verdict as rows, worst first. Every format is made from these."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from moorage.base.problems import Place, counted
from moorage.model.stages import Stages
from moorage.plan.aks.node_effects import AksChange as AksEffect
from moorage.plan.control_plane.steps import EvictingTaint
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.stages.steps import StagedRun
from moorage.plan.workloads.harms import Harm
from moorage.plan.workloads.steps import WORST_FIRST, Effect, Plan, Step

_ALWAYS_COUNTED: tuple[Effect, ...] = ("outage", "rolling restart", "deletion")
_AKS_EFFECTS: dict[str, Effect] = {
    "deletes": "deletion",
    "reimages": "rolling restart",
    "evicts": "rolling restart",
    "scales": "scales",
    "creates": "scales",
}


@dataclass(frozen=True)
class Row:
    workload: str | None
    """None for an AKS cluster or a pool, and empty for a member."""
    subject: str
    cluster: str
    action: str
    effect: Effect
    reason: str
    before: int | None = None
    after: int | None = None
    fewest_ready: int | None = None
    field: str = ""
    was: str = ""
    becomes: str = ""
    place: Place | None = None
    pool: str | None = None
    stage: str | None = None
    """None for a change that is not staged."""
    is_later: bool = False
    """A later run makes it."""
    harms: tuple[Harm, ...] = ()

    @property
    def outages(self) -> int:
        """A row is one outage, however many harms make it one."""
        has_outage = any(harm.effect == "outage" for harm in self.harms)
        return int(has_outage or self.effect == "outage")

    @property
    def deletions(self) -> int:
        """Count the row's own object if it is deleted, and all the data that goes with it."""
        lost = {
            str(ref) for harm in self.harms if harm.effect == "deletion" for ref in harm.objects
        }
        is_deleted = self.action == "delete" or (self.effect == "deletion" and not lost)
        return len(lost | {self.subject}) if is_deleted else len(lost)

    @property
    def pods(self) -> str:
        if self.before is None and self.after is None:
            return ""
        return " -> ".join(
            "?" if count is None else str(count) for count in (self.before, self.after)
        )

    @property
    def outcome(self) -> str:
        if self.effect == "rolling restart" and self.fewest_ready is not None:
            why = f": {self.reason}" if self.reason else ""
            return f"rolling restart, at least {self.fewest_ready} ready{why}"
        if self.effect == "not known" and self.workload is not None:
            return f"effect not known: {self.reason}"
        if self.effect in ("outage", "deletion"):
            return f"{self.effect.upper()}: {self.reason}"
        return self.reason or self.effect

    @property
    def where(self) -> str:
        """The cluster, with its stage."""
        when = ", later" if self.is_later else ""
        return f"{self.cluster} ({self.stage}{when})" if self.stage else self.cluster

    @property
    def cause(self) -> str:
        return f"{self.field}: {self.was} -> {self.becomes}" if self.field else ""

    @property
    def label(self) -> str:
        """The workload, with the object unless that goes without saying."""
        named = self.workload and self.subject.rpartition("/")[2] != self.workload
        both = named or (self.workload and not self.pods)
        return f"{self.workload} ({self.subject})" if both else self.workload or self.subject

    @property
    def located_cause(self) -> str:
        return " ".join(filter(None, [self.cause, f"({self.place})" if self.place else ""]))

    @property
    def hands_over(self) -> bool:
        """Only the writer changes."""
        moves = self.action in ("adopt", "take over", "release")
        return self.workload is not None and moves and self.effect == "unchanged" and not self.field


def rows_of(
    plan: Plan,
    effects: Iterable[AksEffect],
    taints: Iterable[EvictingTaint] = (),
    stages: Stages | None = None,
    run: StagedRun | None = None,
) -> list[Row]:
    """A row for all that this run does, and for what a staged change leaves to later ones."""
    pending, in_azure = (run.pending, run.in_azure) if run else ({}, ())
    released = run.released if run else ()

    def has_own_row(step: Step) -> bool:
        """A copy that waits for its stage has a second row only if it changes now too."""
        staged_step = pending.get((step.cluster, step.ref))
        if staged_step is None:
            return True
        waits = step.cluster not in released and step.action != "hold"
        return waits and step.target != staged_step.target

    rows = [_of_step(step) for step in plan.steps if not step.quiet and has_own_row(step)]
    rows += [_of_cluster(effect) for effect in effects if effect not in in_azure]
    staged = [*map(_of_step, pending.values()), *map(_of_cluster, in_azure)]
    # In an evacuation, the counts in those rows would be out of date.
    for row in () if run and run.paused else staged:
        stage = stages.of(row.cluster) if stages else None
        is_later = row.cluster not in released
        rows.append(replace(row, stage=stage.name if stage else None, is_later=is_later))
    rows += map(_of_taint, taints)
    rows += _writes_without_a_step(plan)
    return sorted(
        rows,
        key=lambda row: (
            WORST_FIRST.index(row.effect),
            row.hands_over,
            row.workload or "",
            row.subject,
        ),
    )


def headline(rows: list[Row], plan: Plan | None = None) -> str:
    """Count the worst effects, and name each evacuated cluster whose pods go on running."""
    counts = Counter(row.effect for row in rows)
    counts["outage"] = sum(row.outages for row in rows)
    counts["deletion"] = sum(row.deletions for row in rows)
    parts = [counted(counts[each], each) for each in _ALWAYS_COUNTED]
    unknown = [f"{counted(counts['not known'], 'effect')} not known"] if counts["not known"] else []
    return ". ".join([", ".join([*parts, *unknown]), *still_running(plan)])


def still_running(plan: Plan | None) -> list[str]:
    """Say, for each evacuated cluster that keeps its pods, how many they are."""
    kept = plan.evacuation.keeps_running if plan else {}
    return [
        f"{cluster} is evacuated, and keeps {counted(pods, 'pod')} running"
        for cluster, pods in sorted(kept.items())
    ]


def handovers(rows: list[Row]) -> list[str]:
    """One line for each kind of hand-over, however many objects it concerns."""
    lines = []
    for reason in dict.fromkeys(row.reason for row in rows if row.hands_over):
        same = [row for row in rows if row.hands_over and row.reason == reason]
        pods = sum(row.before or 0 for row in same)
        lines.append(f"{counted(len(same), 'object')} with {counted(pods, 'pod')}, each {reason}.")
    return lines


def _of_step(step: Step) -> Row:
    verdict, cause = step.verdict, step.verdict.cause
    return Row(
        *(step.workload, str(step.ref), step.cluster, step.action, verdict.effect, verdict.reason),
        *(verdict.before, verdict.after, verdict.fewest_ready),
        field=cause.field if cause else "",
        was=cause.found_text if cause else "",
        becomes=cause.wanted_text if cause else "",
        place=verdict.place,
        harms=verdict.harms,
    )


def _writes_without_a_step(plan: Plan) -> Iterator[Row]:
    """Give a row to the writes in a member that change nothing that the files declare."""
    first_user = {(step.cluster, step.ref.namespace): step for step in reversed(plan.steps)}
    for write in plan.writes:
        if write.ref.kind == "Namespace" and write.cluster != CONTROL_PLANE:
            workload = first_user[write.cluster, write.ref.name].workload
            yield Row(workload, str(write.ref), write.cluster, "create", "unchanged", "created")
    written = {(item.cluster, item.ref) for item in plan.resources if item.how == "write"}
    for step in plan.steps:
        if step.quiet and (step.cluster, step.ref) in written:
            reason = "annotated, so that Pulumi does not wait for it"
            yield replace(_of_step(step), action="update", reason=reason)


def _of_cluster(effect: AksEffect) -> Row:
    subject = f"pool {effect.pool}" if effect.pool else "AKS cluster"
    kind = _AKS_EFFECTS.get(effect.kind, "unchanged") if effect.is_known else "not known"
    kind = "rolling restart" if effect.drained and kind == "scales" else kind
    return Row(
        None,
        subject,
        effect.cluster,
        effect.kind,
        kind,
        effect.in_words,
        place=effect.place,
        pool=effect.pool,
    )


def _of_taint(taint: EvictingTaint) -> Row:
    reason = (
        f"Karmada may evict every workload whose policy does not tolerate {taint.key}:NoExecute"
    )
    return Row("", "A new taint", taint.cluster, "update", "not known", reason)
