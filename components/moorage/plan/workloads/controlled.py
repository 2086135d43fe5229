"""Leave to other controllers the fields that they own."""

from collections.abc import Iterable

from moorage.base.problems import Json
from moorage.kube.field_paths import value_at, with_value_of, without
from moorage.kube.patching import same
from moorage.kube.retention import retained
from moorage.kube.writers import ControllerField, controller_fields, count_path
from moorage.plan.workloads.steps import CopyStep


def controlled(step: CopyStep) -> list[ControllerField]:
    """What controllers own in the live copy, apart from an autoscaled count."""
    if (live := step.live) is None:
        return []
    fields = controller_fields(live)
    return [each for each in fields if not (step.autoscaled and each.path == count_path(live))]


def erased(step: CopyStep) -> list[ControllerField]:
    """Those of them that Karmada's write would remove, or keep setting back."""
    if (live := step.live) is None or step.mode != "federated":
        return []
    return [each for each in controlled(step) if not retained(live, each.path)]


def left_alone(step: CopyStep, fields: Iterable[ControllerField]) -> list[ControllerField]:
    """Those in which the live value stands: all but what this run's files have edited."""

    def stands(each: ControllerField) -> bool:
        if (named := value_at(step.target, each.path)) is None:
            return True
        if step.mode == "federated" and each.path[0] == "metadata":
            return False
        return step.recorded is None or same(named, value_at(step.recorded.body, each.path))

    return list(filter(stands, fields))


def taken_from(body: Json, source: Json, fields: Iterable[ControllerField]) -> Json:
    """`body` with these fields as `source` has them, or lacks them."""
    for each in fields:
        if value_at(source, each.path) is None:
            body = without(body, each.path)
        else:
            body = with_value_of(body, source, each.path)
    return body


def caught_up(body: Json, then: Json, now: Json, by_karmada: bool = False) -> Json:
    """`body`, which was planned against `then`, with what controllers have written since."""
    gone = [each for each in controller_fields(then) if value_at(now, each.path) is None]
    fields = [
        each
        for each in (*controller_fields(now), *gone)
        if same(value_at(body, each.path), value_at(then, each.path))
        and (not by_karmada or retained(now, each.path))
    ]
    return taken_from(body, now, fields)
