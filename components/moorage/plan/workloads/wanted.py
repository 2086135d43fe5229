"""Which clusters are to hold an object, once live state has settled what the files leave open."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from moorage.base.problems import Json, Problem
from moorage.kube import marks
from moorage.kube.objects import labels, replicas
from moorage.kube.writers import scaler_of
from moorage.model.division import Shares
from moorage.model.policies.templates import Federated, federate
from moorage.model.rendering import autoscaler_conflict, copies
from moorage.model.stack import Declared, Schedule
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.running import live_counts


@dataclass(frozen=True)
class Wanted:
    declared: Declared
    copies: Mapping[str, Json] = field(repr=False)
    by_files: Mapping[str, Json] = field(repr=False)
    """The copies that the files alone allow. They are the same in every run, and are recorded."""
    ties: tuple[Shares, ...]
    """The divisions between which Karmada may choose. Empty unless there are several."""
    federated: Federated | None
    uncertain: bool
    autoscaled: bool
    owed_restarts: Mapping[str, str] = field(default_factory=dict)
    """For each cluster whose pods cannot roll yet, the ConfigMap or Secret for which they will."""


def resolve(inputs: Inputs, declared: Declared) -> Wanted:
    """Settle an object's copies, with their counts and the values of a Secret `from: live`."""
    if declared.values_from_live:
        last = next((_values(each.body) for each in inputs.recorded(declared.ref).values()), None)
        values = next(iter(live_values(inputs, declared).values()), last or {"data": {}})
        variants = {name: values | body for name, body in declared.variants.items()}
        declared = replace(declared, template=values | declared.template, variants=variants)
    counts = inputs.counts[declared.ref]
    possible = counts.possible
    chosen = counts.chosen
    ties = possible if len(possible) > 1 else ()
    placing = declared
    if counts.pinned:
        placing = replace(declared, schedule=Schedule(tuple(counts.pinned), counts.pinned))
    scales = replicas(declared.template) is not None or not declared.ref.built_in
    autoscaled = scales and (declared.ref in inputs.autoscaled or _has_scaler(inputs, declared))
    federated = (
        federate(inputs.stack, placing, autoscaled) if declared.mode == "federated" else None
    )

    def delivered(among: tuple[Shares, ...]) -> dict[str, Json]:
        either = {name: count for answer in reversed(among) for name, count in answer.items()}
        bodies = copies(declared, either if among else None)
        return federated.delivered(bodies) if federated else bodies

    by_files = delivered(possible)
    uncertain = len(chosen) > 1 or bool(declared.schedule.open_reason)
    bodies = by_files if chosen == possible else delivered(chosen)
    return Wanted(declared, bodies, by_files, ties, federated, uncertain, autoscaled)


def guard_wanted(inputs: Inputs, wanted: Wanted) -> Iterator[Problem]:
    """Refuse what live state leaves unsettled: an autoscaler's count, a tie, a Secret's values."""
    declared, ref = wanted.declared, wanted.declared.ref
    written = declared.mode != "observed"
    by_files = inputs.stack.objects[ref]
    if wanted.autoscaled and written and (conflict := autoscaler_conflict(by_files)):
        yield conflict
    if wanted.ties and wanted.uncertain and live_counts(declared, inputs.facts):
        split = " or ".join("/".join(map(str, each.values())) for each in wanted.ties)
        message = f"Karmada may divide {ref} as {split}, so a takeover could move pods."
        place = declared.placed_at if declared.policy else declared.place
        yield Problem(
            "tie", str(ref), place, message, "Use weights that equal the running replicas."
        )
    if not by_files.values_from_live:
        return
    found = live_values(inputs, declared)
    first = next(iter(found), None)
    had = {name for name, each in inputs.recorded(ref).items() if not each.departure}
    # The record's values may be revoked ones, unless a held cluster can still have them.
    if first is None and declared.variants.keys() - had and not had & {*declared.held}:
        message = f"{ref} takes its values from the live object, and no cluster has one."
        fix = "Create it in one of them, or use `from: config`."
        yield Problem("secret-without-values", str(ref), declared.place, message, fix)
    elif first and written and (others := [n for n in found if found[n] != found[first]]):
        message = f"{ref} has other values in {', '.join(others)} than in {first}."
        fix = "Make them equal, or leave the Secret out: workloads only refer to it."
        yield Problem("secret-differs", str(ref), declared.place, message, fix)


def live_values(inputs: Inputs, declared: Declared) -> dict[str, Json]:
    """A Secret's type and data in each of its clusters that is not held."""
    staying = (name for name, each in inputs.recorded(declared.ref).items() if not each.departure)
    return {
        name: {"type": live.get("type"), "data": live.get("data") or {}}
        for name in dict.fromkeys([*declared.variants, *staying])
        if name not in declared.held and (live := inputs.facts.live(name, declared.ref))
    }


def _has_scaler(inputs: Inputs, declared: Declared) -> bool:
    """Whether Karmada has to leave the count to a controller that uses `scale` in some cluster.

    Where Karmada sets the count already, such a controller's entry is only left over.
    """
    clusters = declared.variants if declared.mode == "federated" else ()
    if any(name not in inputs.facts.clusters for name in clusters) and (
        marks.RETAIN_REPLICAS in labels(inputs.facts.live(CONTROL_PLANE, declared.ref))
    ):
        # The autoscaler may be in the cluster that is skipped.
        return True
    return any(
        scaler_of(live)
        for name in clusters
        if (live := inputs.facts.live(name, declared.ref))
        and (marks.KARMADA_MANAGED not in labels(live) or marks.RETAIN_REPLICAS in labels(live))
    )


def _values(secret: Json) -> Json:
    return {key: secret.get(key) for key in ("type", "data")}
