"""Plan the Helm releases: which are parked, which go back to Helm, and which get a new chart."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from moorage.base.problems import Json
from moorage.kube import helm, marks
from moorage.kube.field_paths import without
from moorage.model.rendered import Rendering
from moorage.model.stack import DeclaredRelease, ReleaseKey
from moorage.plan.workloads.facts import ReleaseFacts
from moorage.plan.workloads.handover import Handover
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.record import Key, RecordedCopy
from moorage.plan.workloads.steps import WRITING, ReleaseStep, Step

# In Helm's manifest, it would be removed at the next upgrade, and restart the pods.
_CONFIG_MARK = ("spec", "template", "metadata", "annotations", marks.CONFIG)
_Objects = Mapping[ReleaseKey, Mapping[Key, Json]]


def plan_releases(
    inputs: Inputs, steps: Sequence[Step], record: Mapping[Key, RecordedCopy]
) -> Iterator[ReleaseStep]:
    """`record` is this run's."""
    stack, parked = inputs.stack, inputs.last_run.parked
    if not (stack.releases or parked):
        return
    by_place = defaultdict(list)
    for step in steps:
        by_place[step.workload, step.cluster].append(step)
    objects, planned = _objects_by_release(record), set()
    for key, release in stack.releases.items():
        own = by_place[release.workload.key, key.cluster]
        held = any(map(_keeps_its_old_content, own))
        if release.workload.config.mode == "observed" or (held and key not in parked):
            continue
        planned.add(key)
        before = inputs.last_run.renderings.get(key, Rendering())
        if held:
            yield ReleaseStep(key, release.workload.key, "keep", parked[key], before, before)
        else:
            yield _parked_step(inputs, key, release, own, objects, before)
    for key in sorted(parked.keys() - planned):
        yield ReleaseStep(key, "", "hand back", parked[key], Rendering(), Rendering())


def _keeps_its_old_content(step: Step) -> bool:
    """Helm would get such a cluster's release back at the version that still runs there."""
    waits_for_its_stage = step.declared is not None and step.cluster in step.declared.waiting
    return step.action == "hold" or waits_for_its_stage


def _parked_step(
    inputs: Inputs,
    key: ReleaseKey,
    release: DeclaredRelease,
    steps: Sequence[Step],
    objects: _Objects,
    before: Rendering,
) -> ReleaseStep:
    facts, stored = inputs.facts.releases.get(key, ReleaseFacts()), inputs.last_run.parked.get(key)
    after, today = release.rendering or Rendering(), objects.get(key, {})
    revision = stored.revision if stored and facts.forbidden else facts.revision
    if stored is None or stored.revision not in (revision, 0):
        earlier = inputs.last_run.record.copies
        first = [
            earlier[each].body if each in earlier else body
            for each, body in today.items()
            if inputs.facts.live(*each)
        ]
        stored = Handover(revision, first, [])
    handover = replace(
        stored,
        revision=revision,
        today=list(today.values()),
        version=after.version,
        values=release.values,
        secret_values=list(release.secret_values),
    ).noting_changes()
    # Without the right to list the records, only a finished run says that they are parked.
    done = key in inputs.last_run.renderings if facts.forbidden else facts.is_parked
    kept = done and key in inputs.last_run.parked
    step = ReleaseStep(
        key, release.workload.key, "keep" if kept else "park", handover, before, after
    )
    if steps and all(each.live is None for each in steps):
        return replace(step, event="install")
    writes = any(each.action in WRITING for each in steps)
    return replace(step, event="upgrade") if _is_upgrade(before, after, writes) else step


def _is_upgrade(before: Rendering, after: Rendering, writes: bool) -> bool:
    """The first rendering of what already runs is none."""
    if before.digest and after.digest:
        return (before.digest, before.values) != (after.digest, after.values)
    return bool(after.digest) and (writes or before.version not in ("", after.version))


def _objects_by_release(record: Mapping[Key, RecordedCopy]) -> _Objects:
    """By Helm's marks, since another workload may hold some of a release's objects."""
    found: dict[ReleaseKey, dict[Key, Json]] = defaultdict(dict)
    for key in sorted(record):
        (cluster, ref), copy = key, record[key]
        if (release := helm.release_of(copy.body)) and not copy.departure and ref.kind != "Secret":
            found[ReleaseKey(cluster, *release)][key] = without(copy.body, _CONFIG_MARK)
    return found
