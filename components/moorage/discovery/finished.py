"""Tell a run that is over from something that is meant to last."""

import re
from collections.abc import Iterator

from moorage.base.problems import Json
from moorage.kube.objects import built_in_kind, dig, maps_at

_STATE = re.compile(r"(job|run|application|terminal)?(phase|state|status|stage)", re.I)
_ENDED = re.compile(r"succe(eded|ss|ssful)|completed?|finished|partiallyfailed")
_FAILED = re.compile(r".*(fail|error|abort|cancel|terminated).*")
_END_TIME = re.compile(r"(completion|completed|finished|finish|end|termination)(At|Time(stamp)?)")
_RUNS = ("Run", "Job", "Workflow", "Backup", "Restore")
# What repeats or steers another object reports how its last round went.
_GOES_ON = ("schedule", "schedules", "interval", "targetRef", "scaleTargetRef", "workloadRef")


def has_finished(body: Json) -> bool:
    """Tell whether this is a run that is over. A custom resource says so by convention only."""
    conditions = {
        str(each.get("type")): each.get("status") for each in maps_at(body, "status", "conditions")
    }
    met = {name for name, status in conditions.items() if status == "True"}
    kind, status = built_in_kind(body), body.get("status")
    if kind == "Pod":
        return dig(status, "phase") in ("Succeeded", "Failed")
    if kind == "Job":
        return bool(met & {"Complete", "Failed"})
    if kind or not isinstance(status, dict) or any(dig(body, "spec", key) for key in _GOES_ON):
        return False
    named_a_run = body["kind"].endswith(_RUNS)
    if not named_a_run and conditions.keys() & {"Ready", "Available"}:
        return False
    states = [*_states(status), *map(str.lower, met)]
    if any(map(_ENDED.fullmatch, states)):
        return True
    has_end = any(value and _END_TIME.fullmatch(key) for key, value in status.items())
    # Something that lasts can fail too, and then recover.
    failed = any(map(_FAILED.fullmatch, states)) or conditions.get("Succeeded") == "False"
    return (has_end or named_a_run) if failed else (has_end and not states)


def _states(status: Json) -> Iterator[str]:
    """Yield the words for its own state, as in `phase` or `applicationState.state`."""
    for key, value in status.items():
        if _STATE.fullmatch(key) and isinstance(value, str):
            yield value.lower()
        elif _STATE.fullmatch(key) and isinstance(value, dict):
            yield from _states(value)
