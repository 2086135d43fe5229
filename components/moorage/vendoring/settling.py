"""From a rendering to what one cluster is to run: some fields keep their committed value."""

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from moorage.base.problems import Json, Problem, Refused, fingerprint
from moorage.discovery.rendered_files import is_unset
from moorage.kube import helm
from moorage.kube.comparing import Difference, differences, filled_from
from moorage.kube.objects import Ref, built_in_kind, replicas, with_replicas
from moorage.kube.taking import with_found
from moorage.kube.writers import scale_target
from moorage.load.scopes import Scopes
from moorage.model.stack import Workload
from moorage.plan.workloads.drift import overlapping
from moorage.vendoring.programs import Rendered

Objects = Mapping[Ref, Json]
_POSITION = re.compile(r"\[[0-9]+\]")


@dataclass(frozen=True)
class Settled:
    objects: dict[Ref, Json] = field(default_factory=dict, repr=False)
    volatile: list[str] = field(default_factory=list)
    """The fields that differ between two renderings, each with its object."""
    secrets: dict[str, str] = field(default_factory=dict)


def settle(workload: Workload, rendered: Rendered, committed: Objects) -> Settled:
    first, second = (_placed(workload, rendered, e) for e in (rendered.objects, rendered.again))
    if unstable := sorted(first.keys() ^ second.keys()):
        message = f"{workload.key} renders a {unstable[0].kind} under another name each time."
        fix = "Give it a fixed name in the values, or switch it off."
        raise _refusal(workload, message, fix)
    settled, autoscaled = Settled(), set(map(scale_target, first.values()))
    for ref, body in first.items():
        if built_in_kind(body) == "Secret":
            settled.secrets[str(ref)] = _stable_digest(workload, body, second[ref])
            continue
        volatile = [*map(_with_its_list, differences(body, second[ref]))]
        settled.volatile.extend(dict.fromkeys(f"{ref.short} {each.field}" for each in volatile))
        old = committed.get(ref)
        own = _with_committed(workload, body, old, volatile) if old else body
        if old and ref in autoscaled and (count := replicas(old)) is not None:
            own = with_replicas(own, count)
        if _holds_any(own, rendered.stand_ins):
            message = f"The chart writes one of the `secretValues` of {workload.key} into {ref}."
            raise _refusal(workload, message, "Have it take that from a Secret.")
        settled.objects[ref] = own
    return settled


def _placed(workload: Workload, rendered: Rendered, bodies: list[Json]) -> dict[Ref, Json]:
    """The objects as Helm or kubectl would send them."""
    config, scopes, found = workload.config, Scopes(), {}
    scopes.learn([*bodies, *rendered.crds])
    for body in (scopes.placed(each, config) for each in bodies):
        if Ref.of(body) in found:
            message = f"{workload.key} renders {Ref.of(body)} twice."
            raise _refusal(workload, message, "Switch one of them off.")
        release = (config.namespace, config.helm.release) if config.helm else None
        found[Ref.of(body)] = helm.marked(body, release) if release else body
    return found


def _with_its_list(volatile: Difference) -> Difference:
    """An item without a name may move in the next rendering, so its whole list is kept."""
    return replace(volatile, field=_POSITION.split(volatile.field)[0])


def _with_committed(workload: Workload, body: Json, old: Json, volatile: list[Difference]) -> Json:
    """Carry over what is volatile, what `keep` names, and what the cluster handed out."""
    renders = workload.config.helm or workload.config.kustomize
    kept = renders.keep.get(Ref.of(body).short, ()) if renders else ()
    changes = [e for e in differences(body, old) if e.found is not None and not e.reordered]
    frozen = overlapping(changes, volatile)
    stays = (e for e in changes if e in frozen or (e.field in kept and is_unset(e, body)))
    return with_found(filled_from(body, old), stays)


def _stable_digest(workload: Workload, secret: Json, again: Json) -> str:
    """An overlay may read real passwords, which a digest could give away, so only keys count."""
    own, other = ((e.get("data") or {}) | (e.get("stringData") or {}) for e in (secret, again))
    by_chart = bool(workload.config.helm)
    return fingerprint(
        {k: v if by_chart and v == other.get(k) else None for k, v in own.items()}, 12
    )


def _holds_any(body: Json, texts: tuple[str, ...]) -> bool:
    written = json.dumps(body) if texts else ""
    return any(e in written or base64.b64encode(e.encode()).decode()[:-4] in written for e in texts)


def _refusal(workload: Workload, message: str, fix: str) -> Refused:
    place = workload.entry.at("helm" if workload.config.helm else "kustomize")
    return Refused(Problem("render-failed", workload.key, place, message, fix))
