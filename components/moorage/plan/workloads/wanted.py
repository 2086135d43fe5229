"""Which clusters are to hold an object, once live state has settled what the files leave open."""

from dataclasses import dataclass, field, replace

from moorage.base.problems import Json
from moorage.kube.objects import Ref, dig, maps_at, replicas
from moorage.model.division import Shares
from moorage.model.policies.generated import propagation_policy
from moorage.model.policies.templates import Federated, federate
from moorage.model.rendering import answers, copies
from moorage.model.stack import Declared, Schedule
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.inputs import Context


@dataclass(frozen=True)
class Wanted:
    declared: Declared
    copies: dict[str, Json] = field(repr=False)
    recorded: dict[str, tuple[Json, list[int]]] = field(repr=False)
    """What the files alone say, with the counts that a tie allows. It is the same in every run."""
    federated: Federated | None
    uncertain: bool
    autoscaled: bool


def resolve(cx: Context, declared: Declared) -> Wanted:
    if declared.values_from_live:
        declared = _with_live_values(cx, declared)
    possible = answers(declared)
    chosen, placing = possible, declared
    if len(possible) > 1:
        chosen, placing = _break_tie(cx, declared, possible)
    autoscaled = declared.ref in cx.autoscaled and replicas(declared.template) is not None
    federated = federate(cx.stack, placing, autoscaled) if declared.mode == "federated" else None

    def delivered(among: tuple[Shares, ...]) -> dict[str, Json]:
        either = {name: count for answer in reversed(among) for name, count in answer.items()}
        bodies = copies(declared, either if among else None)
        return federated.delivered(bodies) if federated else bodies

    by_files = delivered(possible)
    recorded = {
        name: (body, [each.get(name, 0) for each in possible] if len(possible) > 1 else [])
        for name, body in by_files.items()
    }
    uncertain = len(chosen) > 1 or bool(declared.schedule.open_reason)
    bodies = by_files if chosen == possible else delivered(chosen)
    return Wanted(declared, bodies, recorded, federated, uncertain, autoscaled)


def _break_tie(
    cx: Context, declared: Declared, possible: tuple[Shares, ...]
) -> tuple[tuple[Shares, ...], Declared]:
    """Karmada goes by the template's UID, which nobody can choose, and running pods must stay."""
    ref = declared.ref
    lives = {name: cx.facts.live(name, ref) for name in declared.variants}
    running = {name: count for name, live in lives.items() if live and (count := replicas(live))}
    if declared.mode != "federated":
        return (running if running in possible else possible[0],), declared
    template = cx.facts.live(CONTROL_PLANE, ref)
    if declared.policy is None:
        current = _weights_in(cx.facts.live(CONTROL_PLANE, Ref.of(propagation_policy(declared))))
        # Weights that equal the counts leave no tie. They stay until the files change the split.
        if (pinned := current if template else running) in possible:
            return (pinned,), replace(declared, schedule=Schedule(tuple(pinned), pinned))
    if template:
        return answers(declared, template["metadata"]["uid"]), declared
    if running:
        split = " or ".join("/".join(map(str, each.values())) for each in possible)
        message = f"Karmada may divide {ref} as {split}, so a takeover could move pods."
        place = declared.policy.at("spec", "placement") if declared.policy else declared.place
        cx.refuse(place, message, "Use weights that equal the running replicas.")
    return possible, declared


def _weights_in(policy: Json | None) -> Shares:
    path = ("spec", "placement", "replicaScheduling", "weightPreference", "staticWeightList")
    return {
        dig(rule, "targetCluster", "clusterNames", 0): rule["weight"]
        for rule in maps_at(policy, *path)
    }


def _with_live_values(cx: Context, declared: Declared) -> Declared:
    ref, recorded = declared.ref, cx.recorded.get(declared.ref, {})
    found = {
        name: {"type": live.get("type"), "data": live.get("data") or {}}
        for name in dict.fromkeys(
            [*declared.variants, *(n for n, e in recorded.items() if not e.left)]
        )
        if name not in declared.held and (live := cx.facts.live(name, ref))
    }
    last = next(({k: e.body.get(k) for k in ("type", "data")} for e in recorded.values()), None)
    values: Json | None = next(iter(found.values()), last)
    differing = [name for name, each in found.items() if each != values]
    if values is None:
        message = f"{ref} takes its values from the live object, and no cluster has one."
        cx.refuse(declared.place, message, "Create it in one of them, or use `from: config`.")
        values = {"data": {}}
    elif differing and declared.mode != "observed":
        message = f"{ref} has other values in {', '.join(differing)} than in {next(iter(found))}."
        fix = "Make them equal, or leave the Secret out: workloads only refer to it."
        cx.refuse(declared.place, message, fix)
    variants = {name: values | body for name, body in declared.variants.items()}
    return replace(declared, template=values | declared.template, variants=variants)
