"""Name the clusters that an edit does not reach, because an override sets the same field."""

from collections import defaultdict
from collections.abc import Iterator

from moorage.base.problems import Problem, fingerprint, warning
from moorage.kube.comparing import differences
from moorage.model.rendering import variant
from moorage.model.stack import Declared
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.record import RecordedCopy


def overridden_fields(declared: Declared, cluster: str) -> dict[str, str]:
    """For the record: each field that an override sets, with a digest of the values below it."""
    workload, below = declared.workload, defaultdict(list)
    keys = workload.override_keys(cluster)
    if not keys or declared.ref.kind == "Secret":
        return {}
    manifest = declared.differences.applied(declared.source.data, cluster)
    *lower, final = (
        variant(manifest, workload.config, keys[:count], declared.is_main)
        for count in range(len(keys) + 1)
    )
    for body in lower:
        for each in differences(body, final):
            below[each.field].append(each.wanted)
    return {field: fingerprint(values, 12) for field, values in below.items()}


def guard_hidden_edits(
    inputs: Inputs, declared: Declared, cluster: str, copy: RecordedCopy
) -> Iterator[Problem]:
    before = inputs.last_run.record.copies.get((cluster, declared.ref))
    if not before or before.overridden == copy.overridden:
        return
    arriving = {each.field for each in differences(copy.body, before.body)}
    edited = (f for f, now in copy.overridden.items() if before.overridden.get(f, now) != now)
    if hidden := [field for field in edited if field not in arriving]:
        workload = declared.workload
        message = f"The edit of {', '.join(hidden)} in {declared.ref} does not reach {cluster}."
        place = workload.entry.at("overrides", workload.override_keys(cluster)[-1])
        fix = "Its override sets that. Change or remove it there too."
        yield warning("override-wins", str(declared.ref), place, message, fix)
