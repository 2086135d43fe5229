"""A stack as its files would be if some clusters were to keep what they run.

The planner needs to know nothing of stages: it plans such a stack like any other. The template
holds the old content, and overrides give the new to the clusters that may have it. So however
Karmada lags, and whatever is deleted, no other cluster can get it.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from moorage.base.problems import Json
from moorage.kube.objects import Ref, with_replicas_of
from moorage.kube.patching import merge, patch_between
from moorage.model.aks.declared_cluster import AksModel
from moorage.model.aks.spec import PoolSpec
from moorage.model.stack import Declared
from moorage.plan.aks.record import AksHistory, pool_name
from moorage.plan.stages.memory import Change, Progress
from moorage.plan.stages.pending import Pending, waits_by_hold
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.record import Key


def only_in(inputs: Inputs, pending: Pending, released: Collection[str]) -> Inputs:
    """The inputs with the pending content in the released clusters, and nowhere else."""
    by_hold, objects, old = waits_by_hold(pending), dict(inputs.stack.objects), {}
    for (cluster, ref), step in pending.items():
        if cluster in released:
            continue
        if ref in by_hold or step.live is None or step.recorded is None:
            objects[ref] = _held(objects[ref], cluster)
        else:
            old[cluster, ref] = step.recorded.body
    return with_contents(replace(inputs, stack=replace(inputs.stack, objects=objects)), old)


def with_contents(inputs: Inputs, contents: Mapping[Key, Json]) -> Inputs:
    """The inputs with other content for some copies. Their counts stay the files'."""
    by_object: dict[Ref, dict[str, Json]] = defaultdict(dict)
    for (cluster, ref), body in contents.items():
        by_object[ref][cluster] = body
    objects = inputs.stack.objects | {
        ref: _frozen(inputs, inputs.stack.objects[ref], old) for ref, old in by_object.items()
    }
    return replace(inputs, stack=replace(inputs.stack, objects=objects))


def as_last_applied(model: AksModel, history: AksHistory) -> AksModel:
    """An AKS cluster with the spec of its last run."""
    assert model.spec
    pools = {
        name: PoolSpec(settings, False, pool_name(model.name, name) in history.deleted_on_removal)
        for name, settings in history.record.pools.items()
    }
    return replace(
        model, spec=replace(model.spec, settings=history.record.cluster or {}, pools=pools)
    )


def _held(declared: Declared, cluster: str) -> Declared:
    return replace(declared, held=(*declared.held, cluster), waiting=(*declared.waiting, cluster))


def _frozen(inputs: Inputs, declared: Declared, old: Mapping[str, Json]) -> Declared:
    variants = declared.variants | {
        name: with_replicas_of(body, declared.variants[name]) for name, body in old.items()
    }
    recorded = inputs.recorded(declared.ref)
    new_copies = [
        name
        for name in variants.keys() - old.keys()
        if name not in recorded or recorded[name].departure
    ]
    if new_copies:
        patch = _patch_for_a_new_copy(inputs, declared, old)
        variants |= {name: merge(variants[name], patch) for name in new_copies}
    return replace(
        declared,
        template=with_replicas_of(old[max(old)], declared.template),
        variants=variants,
        waiting=(*declared.waiting, *old),
    )


def _patch_for_a_new_copy(inputs: Inputs, declared: Declared, old: Mapping[str, Json]) -> Json:
    """Turn the files' content into the most proven one, for a cluster that an evacuation adds."""
    in_order = (name for stage in inputs.stack.stages for name in stage.clusters)
    *_, latest = (name for name in in_order if name in old)
    state = inputs.last_run.state
    change = Change.from_state(state)
    proven = old[latest]
    if not Progress.from_state(state, change.number).done:
        proven = change.before.get((latest, declared.ref), proven)
    by_files = declared.variants[latest]
    patch: Json = patch_between(by_files, with_replicas_of(proven, by_files))
    return patch
