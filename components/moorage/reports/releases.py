"""What happens to Helm releases and to rendered workloads, in words and as JSON."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from moorage.base.problems import Json, abridged, counted
from moorage.plan.workloads.steps import Plan, ReleaseStep, Step


def release_notes(plan: Plan) -> list[str]:
    """One line for each workload and outcome, with the clusters that share it."""
    rendered = _rendered_steps(plan)
    said: dict[tuple[str, str], list[str]] = defaultdict(list)
    for release in plan.releases:
        key = release.key
        steps = rendered.pop((release.workload, key.cluster), [])
        if sentences := [*_custody(release), *_chart(release), *_objects(steps), *_rest(release)]:
            said[release.workload or key.name, " ".join(sentences)].append(key.cluster)
    for (workload, cluster), steps in rendered.items():
        if sentences := list(_objects(steps)):
            said[workload, " ".join(sentences)].append(cluster)
    return [f"{name} in {', '.join(where)}: {text}" for (name, text), where in said.items()]


def releases_as_json(plan: Plan) -> list[Json]:
    return [
        {
            "workload": each.workload or None,
            "release": each.key.name,
            "namespace": each.key.namespace,
            "cluster": each.key.cluster,
            "action": each.action,
            "event": each.event,
            "from": each.before.version or None,
            "to": each.after.version or None,
            "skippedHooks": each.skipped_hooks,
            "newerCrds": each.newer_crds,
        }
        for each in plan.releases
        if each.action != "keep" or each.event
    ]


def _rendered_steps(plan: Plan) -> dict[tuple[str, str], list[Step]]:
    rendered = {
        s.workload for s in plan.steps if s.declared and s.declared.workload.config.is_rendered
    }
    found = defaultdict(list)
    for step in plan.steps:
        if step.workload in rendered and not step.quiet:
            found[step.workload, step.cluster].append(step)
    return found


def _custody(release: ReleaseStep) -> Iterator[str]:
    name = f"{release.key.namespace}/{release.key.name}"
    if release.action == "park":
        yield f"The release {name} is parked: Helm can no longer install, upgrade or uninstall it."
    elif release.action == "hand back":
        added = ", with a new revision for today's content" if release.handover.changed else ""
        yield f"The release {name} goes back to Helm{added}."


def _chart(release: ReleaseStep) -> Iterator[str]:
    before, after = release.before, release.after
    if release.event != "upgrade":
        return
    if before.version != after.version:
        yield f"Chart {after.chart} {before.version or '?'} -> {after.version}."
    elif before.digest not in ("", after.digest):
        yield f"Chart {after.chart} changes within {after.version}."
    if before.values not in ("", after.values):
        yield "Its values change."


def _objects(steps: Sequence[Step]) -> Iterator[str]:
    for step in steps:
        if step.verdict.pod_effect in ("rolling restart", "outage") and step.verdict.before:
            pods = [e.field for e in step.changes if e.path[:2] == ("spec", "template")]
            fields = pods or [each.field for each in step.changes]
            only = "only " if len(fields) == 1 else ""
            cause = f", caused {only}by {abridged(fields)}" if fields else ""
            yield f"{step.ref.short} restarts {counted(step.verdict.before, 'pod')}{cause}."
    for action, label in (("create", "New"), ("release", "Let go"), ("delete", "Deleted")):
        if names := [step.ref.short for step in steps if step.action == action]:
            yield f"{label}: {abridged(names)}."


def _rest(release: ReleaseStep) -> Iterator[str]:
    if crds := release.newer_crds:
        yield f"The chart has newer CRDs, which this does not apply: {abridged(crds)}."
    if release.skipped_hooks:
        yield f"These {release.event} hooks do not run: {abridged(release.skipped_hooks)}."
