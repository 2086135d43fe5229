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


def _mark(
    inputs: Inputs, declared: Declared, cluster: str, configs: Mapping[Ref, Wanted]
) -> str | None:
    live = inputs.facts.live(cluster, declared.ref)
    recorded = inputs.last_run.record.copies.get((cluster, declared.ref))
    meant = config_mark(recorded.body) if recorded else None
    if live is None:
        return meant
    writes = declared.mode != "observed" and cluster not in declared.held
    if not (declared.workload.config.restart_on_change and writes):
        return config_mark(live)
    used = sorted({need.ref for need in needs(declared.variants[cluster])} & configs.keys())
    own = [configs[ref] for ref in used if cluster in configs[ref].copies]
    # The UID keeps a weak password from being guessed.
    digest = fingerprint([live["metadata"]["uid"], [_data(e.copies[cluster]) for e in own]], 12)
    if changing := next((each for each in own if _changes(inputs, each, cluster)), None):
        return f"{changing.declared.ref.short}:{digest}"
    # A run that was cut short may have written the ConfigMap, and not the pods.
    is_due = recorded and recorded.intent and meant and meant.endswith(digest)
    return meant if is_due else config_mark(live)


def _changes(inputs: Inputs, wanted: Wanted, cluster: str) -> bool:
    """Whether the files edit its data. A fix by hand is no edit, and nor is accepting one."""
    declared, ref = wanted.declared, wanted.declared.ref
    live, before = inputs.facts.live(cluster, ref), inputs.recorded(ref).get(cluster)
    if declared.mode == "observed" or cluster in declared.held or not (live and before):
        return False
    now, applied, running = (_data(each) for each in (wanted.copies[cluster], before.body, live))
    return any(applied.get(key) != now.get(key) != running.get(key) for key in now | applied)


def _data(body: Json) -> Json:
    return {**(body.get("data") or {}), **(body.get("binaryData") or {})}


def _marked(body: Json, mark: str | None) -> Json:
    if not mark:
        return body
    template = {"metadata": {}, **dig(body, "spec", "template")}
    marked = with_metadata(template, annotations={marks.CONFIG: mark})
    return {**body, "spec": {**body["spec"], "template": marked}}
