"""Compare a new rendering with what is committed."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from moorage.base.findings import Finding
from moorage.base.problems import Json, Problem, warning
from moorage.kube.comparing import Difference, differences, listed
from moorage.kube.objects import Ref, pod_path
from moorage.model.rendered import Locked
from moorage.model.rendering import variant
from moorage.model.stack import Workload
from moorage.vendoring.settling import Objects

ByCluster = Mapping[str, Objects]


def guard_first_use(
    workload: Workload, rendered: ByCluster, committed: ByCluster, is_whole: bool
) -> Iterator[Finding]:
    """Refuse inputs that do not give what runs. `is_whole`: the files hold all that does."""
    said: list[str] = []
    change: list[object] = []
    for cluster in rendered:
        new, old = (_effective(workload, each[cluster], cluster) for each in (rendered, committed))
        for ref in (ref for ref in new | old if ref.kind != "Namespace"):
            if ref not in new or (ref not in old and is_whole):
                lacking = "is not rendered" if ref in old else "is not in the files"
                said.append(f"{ref} in {cluster} {lacking}")
                change.append([cluster, str(ref), lacking])
            elif ref in old and (found := _between(new[ref], old[ref])):
                said.append(f"in {ref} in {cluster}, {listed(found, 'rendered', 'in the files')}")
                change.append([cluster, str(ref), [(e.field, e.wanted, e.found) for e in found]])
    if said:
        key, block = workload.key, "helm" if workload.config.helm else "kustomize"
        message = (
            f"The first rendering of {key} has to give what runs, and does not: {'; '.join(said)}."
        )
        fix = (
            "Start from the inputs that run, and change them in a second `vendor`. "
            f"Name under `{block}.keep` a field that no rendering sets."
        )
        problem = Problem("not-what-runs", key, workload.entry.at(block), message, fix)
        yield workload.allow.judge("overwrite", change, problem)


def guard_republished(workload: Workload, before: Locked, after: Locked) -> Iterator[Finding]:
    """Refuse a published version that is no longer what it was."""
    known = {(e.chart, e.version): e.digest for e in before.clusters.values() if e.digest}
    for each in after.clusters.values():
        if (old := known.get((each.chart, each.version), each.digest)) != each.digest:
            message = f"{each.chart} {each.version} has the digest {each.digest}, and had {old}."
            place, fix = workload.entry.at("helm", "version"), "Find out who published it again."
            problem = Problem("chart-changed", workload.key, place, message, fix)
            yield workload.allow.judge(
                "overwrite", [each.chart, each.version, each.digest], problem
            )


def hidden_changes(
    workload: Workload, rendered: ByCluster, committed: ByCluster
) -> Iterator[Problem]:
    """Warn where `overrides` keep a change of the rendering from its cluster."""
    for cluster in rendered:
        before, after = committed[cluster], rendered[cluster]
        old, new = (_effective(workload, each, cluster) for each in (before, after))
        for ref in sorted(after.keys() & before.keys()):
            arriving = {each.field for each in differences(new[ref], old[ref])}
            changed = (each.field for each in differences(after[ref], before[ref]))
            if hidden := [field for field in changed if field not in arriving]:
                message = f"The entry overrides the new {', '.join(hidden)} of {ref} in {cluster}."
                place, fix = (
                    workload.entry.at("overrides", cluster),
                    "Remove it, if the rendering is to decide.",
                )
                yield warning("override-wins", str(ref), place, message, fix)


def _effective(workload: Workload, objects: Objects, cluster: str) -> dict[Ref, Json]:
    running = (ref for ref, body in objects.items() if pod_path(body) is not None)
    main = next(running, next(iter(objects), None))
    return {
        r: variant(body, workload.config, workload.override_keys(cluster), r == main)
        for r, body in objects.items()
    }


def _between(rendered: Json, committed: Json) -> list[Difference]:
    return [replace(each, in_files="both") for each in differences(rendered, committed)]
