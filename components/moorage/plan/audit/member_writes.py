"""What each operation of a run comes to in the members, Karmada's part included."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.objects import Ref, dig, labels, maps_at, replicas, with_replicas
from moorage.model.policies.selection import OVERRIDE_KINDS
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.run import operations as op
from moorage.plan.workloads.facts import ClusterFacts
from moorage.plan.workloads.moves import transition_of
from moorage.plan.workloads.record import Key
from moorage.plan.workloads.steps import WRITING, RemovalStep, Step, Write


@dataclass(frozen=True)
class MemberWrite:
    """One request to a member's API server, whoever sends it."""

    step: Step
    body: Json | None = field(repr=False)
    """None for a deletion."""
    recreates: bool = False
    """The object is deleted first."""
    orphans: bool = False


class MemberWrites:
    """Follows a run's operations in order, since Karmada's part depends on the earlier ones."""

    def __init__(self, control_plane: ClusterFacts) -> None:
        self._pins = {
            Ref.of(policy): _pinned_counts(policy)
            for policy in control_plane.of_kind(*OVERRIDE_KINDS)
            if marks.TRANSITION in labels(policy)
        }
        """For each transition in the control plane, the counts at which it holds clusters."""
        self._pinned: dict[Ref, list[Step]] = defaultdict(list)
        self._done: set[Key] = set()

    def of(self, operation: op.Operation) -> list[MemberWrite]:
        """List the writes that reach the members through the next operation of the run."""
        writes = list(self._of(operation))
        self._done |= {(write.step.cluster, write.step.ref) for write in writes}
        return writes

    def _of(self, operation: op.Operation) -> Iterator[MemberWrite]:
        match operation:
            case op.Send(writes, steps):
                by_object = _by_object(steps)
                for write in writes:
                    yield from self._sent(write, by_object[write.ref])
            case op.Register(resources, steps):
                by_object = _by_object(steps)
                for resource in (resource for resource in resources if resource.how == "write"):
                    copies = by_object[resource.ref]
                    if resource.cluster == CONTROL_PLANE:
                        yield from self._delivered(resource.body, copies)
                    else:
                        yield from self._not_done(_in(resource.cluster, copies))
            case op.AwaitRollout(steps):
                # An override document changes copies without a write of their template.
                yield from self._not_done(step for step in steps if step.revision)
            case op.DeleteUnregistered(steps):
                for step in steps:
                    if (step.cluster, step.ref) not in self._done:
                        yield MemberWrite(step, None)

    def _sent(self, write: Write, copies: Sequence[Step]) -> Iterator[MemberWrite]:
        if write.cluster != CONTROL_PLANE:
            for step in _in(write.cluster, copies):
                yield MemberWrite(
                    step,
                    None if write.verb == "delete" else step.stored or write.body,
                    recreates=write.verb == "replace",
                    orphans=write.orphans,
                )
        elif marks.TRANSITION in labels(write.body):
            self._pins[write.ref] = _pinned_counts(write.body)
        elif write.verb == "delete":
            self._pins.pop(write.ref, None)
            for step in self._pinned.pop(write.ref, ()):
                yield MemberWrite(step, step.stored or step.target)
        else:
            yield from self._delivered(write.body, copies)

    def _delivered(self, template: Json, copies: Sequence[Step]) -> Iterator[MemberWrite]:
        """Karmada sends a new template to every member at once."""
        for step in copies:
            if isinstance(step, RemovalStep) and step.by_karmada:
                yield MemberWrite(step, None)
            body = step.stored or step.target
            if not (body and step.revision and step.action in WRITING):
                continue
            transition = transition_of(step.ref, step.revision)
            count = self._pins.get(transition, {}).get(step.cluster)
            if count is not None:
                self._pinned[transition].append(step)
            if step.live and marks.RETAIN_REPLICAS in labels(template):
                # Karmada keeps such a count, and moorage scales it with a request of its own.
                is_scaled = (step.cluster, step.ref) in self._done
                count = None if is_scaled else replicas(step.live)
            yield MemberWrite(step, body if count is None else with_replicas(body, count))

    def _not_done(self, steps: Iterable[Step]) -> Iterator[MemberWrite]:
        for step in steps:
            if step.action in WRITING and (step.cluster, step.ref) not in self._done:
                yield MemberWrite(step, step.stored or step.target)


def _by_object(steps: Sequence[Step]) -> dict[Ref, list[Step]]:
    by_object = defaultdict(list)
    for step in steps:
        by_object[step.ref].append(step)
    return by_object


def _in(cluster: str, steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if step.cluster == cluster]


def _pinned_counts(transition: Json) -> dict[str, int]:
    return {
        dig(rule, "targetCluster", "clusterNames", 0): edit["value"]
        for rule in maps_at(transition, "spec", "overrideRules")
        for edit in maps_at(rule, "overriders", "plaintext")
        if edit["path"] == "/spec/replicas"
    }
