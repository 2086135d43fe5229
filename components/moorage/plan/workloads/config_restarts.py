"""`restartOnChange`: roll the pods that use a ConfigMap or a Secret which this run changes.

A mark in the pod template does it. It is first set at a change, and then stays as it runs, so
that switching the key on or off restarts nothing.
"""

from collections.abc import Mapping
from dataclasses import replace

from moorage.base.problems import Json, fingerprint
from moorage.kube import marks
from moorage.kube.comparing import Difference
from moorage.kube.objects import Ref, annotations, dig, pod_template, with_metadata
from moorage.kube.references import needs
from moorage.kube.restarters import RELOADED_KINDS
from moorage.model.stack import Declared
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.wanted import Wanted

CONFIG_KINDS = ("ConfigMap", "Secret")


def with_config_marks(
    inputs: Inputs, declared: Declared, configs: Mapping[Ref, Wanted]
) -> Declared:
    if declared.ref.typed not in RELOADED_KINDS:
        return declared
    found = {name: _mark(inputs, declared, name, configs) for name in declared.variants}
    if not any(found.values()):
        return declared
    variants = {name: _marked(body, found[name]) for name, body in declared.variants.items()}
    return replace(declared, variants=variants)


def config_mark(body: Json | None) -> str | None:
    return annotations(body and pod_template(body)).get(marks.CONFIG)


def is_config_mark(difference: Difference) -> bool:
    """Whether it is only about the mark, which may have brought the annotations with it."""
    sides = (each for each in (difference.wanted, difference.found) if isinstance(each, dict))
    whole = difference.path[-1] == "annotations" and all(e.keys() <= {marks.CONFIG} for e in sides)
    return whole or difference.path[-1] == marks.CONFIG


def owed_restarts(
    inputs: Inputs, declared: Declared, configs: Mapping[Ref, Wanted]
) -> dict[str, str]:
    """Name, for each cluster that is held or waits for its stage, what it will roll for."""
    if not (declared.workload.config.restart_on_change and declared.ref.typed in RELOADED_KINDS):
        return {}
    causes = {
        name: _cause(inputs, declared, name, configs)
        or _cause_of_unwritten_mark(inputs, declared, name, configs)
        for name in declared.variants
        if name in (*declared.held, *declared.waiting)
    }
    return {name: cause for name, cause in causes.items() if cause}


def _mark(
    inputs: Inputs, declared: Declared, cluster: str, configs: Mapping[Ref, Wanted]
) -> str | None:
    if cluster in declared.waiting and cluster not in declared.held:
        # Its old content has the old mark.
        return None
    live = inputs.facts.live(cluster, declared.ref)
    recorded = inputs.last_run.record.copies.get((cluster, declared.ref))
    meant = config_mark(recorded.body) if recorded else None
    if live is None:
        return meant
    writes = declared.mode != "observed" and cluster not in declared.held
    if not (declared.workload.config.restart_on_change and writes):
        return config_mark(live)
    cause = _cause(inputs, declared, cluster, configs)
    cause = cause or _cause_of_unwritten_mark(inputs, declared, cluster, configs)
    return f"{cause}:{_digest(live, declared, cluster, configs)}" if cause else config_mark(live)


def _digest(live: Json, declared: Declared, cluster: str, configs: Mapping[Ref, Wanted]) -> str:
    contents = [_data(config.copies[cluster]) for config in _used(declared, cluster, configs)]
    # The UID keeps a weak password from being guessed.
    return fingerprint([live["metadata"]["uid"], contents], 12)


def _cause_of_unwritten_mark(
    inputs: Inputs, declared: Declared, cluster: str, configs: Mapping[Ref, Wanted]
) -> str:
    """Name the ConfigMap or Secret that a run wrote before it was cut short, without the pods."""
    live = inputs.facts.live(cluster, declared.ref)
    recorded = inputs.last_run.record.copies.get((cluster, declared.ref))
    meant = config_mark(recorded.body) if recorded and recorded.intent else None
    if not (live and meant) or meant == config_mark(live):
        return ""
    used = _used(declared, cluster, configs)
    if any(_is_held_at_old_data(inputs, config, cluster) for config in used):
        return ""
    cause, _, digest = meant.rpartition(":")
    return cause if digest == _digest(live, declared, cluster, configs) else ""


def _is_held_at_old_data(inputs: Inputs, config: Wanted, cluster: str) -> bool:
    live = inputs.facts.live(cluster, config.declared.ref) or {}
    return cluster in config.declared.held and _data(live) != _data(config.copies[cluster])


def _used(declared: Declared, cluster: str, configs: Mapping[Ref, Wanted]) -> list[Wanted]:
    refs = sorted({need.ref for need in needs(declared.variants[cluster])} & configs.keys())
    return [configs[ref] for ref in refs if cluster in configs[ref].copies]


def _cause(inputs: Inputs, declared: Declared, cluster: str, configs: Mapping[Ref, Wanted]) -> str:
    """Name the ConfigMap or Secret that changes now, or did while the pods could not roll."""
    for config in _used(declared, cluster, configs):
        if _changes(inputs, config, cluster):
            return config.declared.ref.short
    recorded = inputs.last_run.record.copies.get((cluster, declared.ref))
    return recorded.owes_restart if recorded else ""


def _changes(inputs: Inputs, wanted: Wanted, cluster: str) -> bool:
    """Whether the files edit its data. A fix by hand is no edit, and nor is accepting one."""
    declared = wanted.declared
    live = inputs.facts.live(cluster, declared.ref)
    if declared.mode == "observed" or cluster in declared.held or live is None:
        return False
    before = inputs.recorded(declared.ref).get(cluster)
    now = _data(wanted.copies[cluster])
    running = _data(live)
    # A Secret that the stack takes over with new values has no record yet.
    applied = _data(before.body) if before else running
    return any(applied.get(key) != now.get(key) != running.get(key) for key in now | applied)


def _data(body: Json) -> Json:
    return {**(body.get("data") or {}), **(body.get("binaryData") or {})}


def _marked(body: Json, mark: str | None) -> Json:
    if not mark:
        return body
    template = {"metadata": {}, **dig(body, "spec", "template")}
    marked = with_metadata(template, annotations={marks.CONFIG: mark})
    return {**body, "spec": {**body["spec"], "template": marked}}
