"""A release is taken only at rest, and a new chart runs no less than its reviewer thinks."""

from collections.abc import Iterator

from moorage.base.findings import Finding, NotChecked
from moorage.base.problems import Json, Problem, warning
from moorage.kube import helm, marks
from moorage.kube.objects import annotations, labels
from moorage.kube.writers import release_driver
from moorage.model.stack import DeclaredRelease, ReleaseKey
from moorage.plan.workloads.facts import ReleaseFacts
from moorage.plan.workloads.handover import is_listed_as
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.steps import ReleaseStep


def will_be_parked(inputs: Inputs, cluster: str, live: Json) -> bool:
    """Whether Helm alone writes this object, and this stack stops it."""
    key = ReleaseKey(cluster, *(helm.release_of(live) or ("", "")))
    release, facts = inputs.stack.releases.get(key), inputs.facts.releases.get(key)
    if not (release and facts) or release.workload.config.mode == "observed":
        return False
    return bool(facts.records or facts.forbidden) and release_driver(live) is None


def guard_release(inputs: Inputs, step: ReleaseStep) -> Iterator[Finding]:
    key = step.key
    if step.action == "hand back":
        if (config := inputs.stack.clusters.get(key.cluster)) and config.skip:
            message = f"The release {key} would go back to Helm, and that cluster is skipped."
            place = inputs.stack.at("clusters", key.cluster, "skip")
            yield Problem("skipped-cluster", str(key), place, message, "Put its entry back.")
        return
    release, facts = inputs.stack.releases[key], inputs.facts.releases.get(key, ReleaseFacts())
    if facts.forbidden:
        yield NotChecked(f"Helm's records in {key.cluster}: listing Secrets is forbidden")
    if step.action == "park":
        yield from _other_release(inputs, key, release)
        yield from _takeover(inputs, key, release, facts)
    yield from _hooks(step, release)
    if step.event == "upgrade" and step.before.digest:
        place = release.workload.entry.at("helm")
        yield from step.after.secrets_behind(step.before, release.workload.key, place)


def guard_observed_releases(inputs: Inputs) -> Iterator[Problem]:
    """Warn of a parked release that no resource would hand back, as after the loss of a state."""
    for key, facts in inputs.facts.releases.items():
        workload = inputs.stack.releases[key].workload
        if (
            workload.config.mode == "observed"
            and facts.is_parked
            and key not in inputs.last_run.parked
        ):
            message = f"The release {key} is parked, and not by this stack's state."
            fix = "To hand it back to Helm, apply `mode: managed`, then `mode: observed`."
            yield warning("release-parked", str(key), workload.entry.at("mode"), message, fix)


def _other_release(inputs: Inputs, key: ReleaseKey, release: DeclaredRelease) -> Iterator[Problem]:
    """Refuse a slip in the name or the namespace, which would leave the real release in use."""
    found = {
        helm.release_of(inputs.facts.live(key.cluster, ref))
        for ref, declared in inputs.stack.objects.items()
        if declared.workload is release.workload
    }
    if (others := sorted(filter(None, found))) and key.id not in others:
        workload, (namespace, name) = release.workload, others[0]
        message = f"The objects of {workload.key} do not belong to the release {key}."
        fix = f"Write `release: {name}`, and `namespace: {namespace}` beside `helm`."
        yield Problem("not-found", str(key), workload.entry.at("helm", "release"), message, fix)


def _takeover(
    inputs: Inputs, key: ReleaseKey, release: DeclaredRelease, facts: ReleaseFacts
) -> Iterator[Finding]:
    workload, place = release.workload, release.workload.entry.at("helm")
    status = labels(facts.records[-1]).get("status") if facts.revision else None
    if status not in (None, "deployed", "uninstalled"):
        message = f"Revision {facts.revision} of the release {key} is {status}."
        fix = "Let Helm finish or roll back, and bring the files up to date. Or use `observed`."
        yield Problem("release-busy", str(key), place, message, fix)
    holders = {annotations(each).get(marks.MANAGED_BY_STACK) for each in facts.records}
    if others := sorted(filter(None, holders - {inputs.stack_name})):
        message = f"The stack {others[0]} has parked the release {key}, and would hand it back."
        problem = Problem("other-stack", str(key), place, message, "Keep it in one of the two.")
        yield workload.allow.judge("other-owner", [str(key), others], problem)
    ours = [
        ref
        for ref, declared in inputs.stack.objects.items()
        if declared.mode != "observed" and key.cluster in declared.variants
    ]
    left = [
        listed.short
        for listed in facts.listed
        if listed.kind not in ("Secret", "Namespace")
        and not any(is_listed_as(ref, listed, key.namespace) for ref in ours)
    ]
    if left:
        message = f"Once the release {key} is parked, nobody writes {', '.join(left)}."
        fix = "They stay as they are. To keep them up, add them to the files."
        yield warning("release-incomplete", str(key), place, message, fix)


def _hooks(step: ReleaseStep, release: DeclaredRelease) -> Iterator[Problem]:
    workload, config = release.workload, release.workload.config.helm
    if step.skipped_hooks and config and config.hooks == "refuse":
        message = (
            f"Helm would run {', '.join(step.skipped_hooks)} for this {step.event} of {step.key}, "
            "and moorage runs no hook."
        )
        fix = "If they are not needed, or you run them yourself, set `hooks: skip`."
        yield Problem("chart-hooks", workload.key, workload.entry.at("helm", "hooks"), message, fix)
