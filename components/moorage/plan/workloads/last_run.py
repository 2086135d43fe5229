"""The resources of a fleet that Pulumi's state holds."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

from moorage.base.problems import Json
from moorage.base.stack_state import Entry, StackState
from moorage.kube.objects import Ref
from moorage.kube.storage import needs_delete_data
from moorage.model.rendered import Rendering
from moorage.model.stack import ReleaseKey
from moorage.plan import resource_names
from moorage.plan.workloads.handover import Handover
from moorage.plan.workloads.record import Identity, Key, Record


@dataclass(frozen=True)
class Barrier:
    """What stands between the deletion of templates and that of their policies."""

    number: int
    templates: list[Ref]
    policies: list[Ref]
    deletions: list[Key]
    data_deletions: list[Ref] = field(default_factory=list)
    """The objects among `deletions` that are deleted even if they hold data."""

    def may_delete(self, live: Json) -> bool:
        """Tell whether a copy among `deletions` goes. One that holds data needs `deleteData`."""
        return Ref.of(live) in self.data_deletions or not needs_delete_data(live)

    def as_text(self) -> str:
        stored: Json = {
            "templates": [asdict(ref) for ref in sorted(self.templates)],
            "policies": [asdict(ref) for ref in sorted(self.policies)],
            "deletions": [(name, asdict(ref)) for name, ref in sorted(self.deletions)],
        }
        # Left out when empty, so that a barrier from an earlier release needs no update.
        if self.data_deletions:
            stored["dataDeletions"] = [asdict(ref) for ref in sorted(self.data_deletions)]
        return json.dumps(stored)

    @classmethod
    def from_text(cls, number: int, text: str) -> "Barrier":
        data = json.loads(text)
        return cls(
            number,
            [Ref(**ref) for ref in data["templates"]],
            [Ref(**ref) for ref in data["policies"]],
            [(name, Ref(**ref)) for name, ref in data["deletions"]],
            [Ref(**ref) for ref in data.get("dataDeletions", ())],
        )


@dataclass(frozen=True)
class ClusterChanges:
    """How today's clusters differ from those of the last run."""

    identities: Mapping[str, Identity] | None = None
    """Today's, by name. None if the clusters were not asked."""
    rebuilt: frozenset[str] = frozenset()
    """The names that now stand for another cluster. What the old one held is forgotten."""
    renamed_copies: Mapping[Key, str] = field(default_factory=dict)
    """For each recorded copy whose cluster was renamed, the new name."""

    def applied_to(self, record: Record) -> Record:
        """Return the record as it holds for today's clusters."""
        if self.identities is not None:
            record = replace(record, identities=self.identities)
        if not (self.rebuilt or self.renamed_copies):
            return record
        copies = {key: copy for key, copy in record.copies.items() if key[0] not in self.rebuilt}
        for (old_name, ref), new_name in self.renamed_copies.items():
            copies.setdefault((new_name, ref), copies.pop((old_name, ref)))
        return replace(record, copies=copies, stored=None)


@dataclass(frozen=True)
class LastRun:
    state: StackState = field(repr=False)
    cluster_changes: ClusterChanges = field(default_factory=ClusterChanges)

    @cached_property
    def record(self) -> Record:
        return self.cluster_changes.applied_to(Record.from_state(self.state))

    @property
    def stack_name(self) -> str:
        """What this stack signs its writes with. It outlasts `pulumi stack rename`."""
        return self.record.stack or self.state.name

    @cached_property
    def barriers(self) -> list[Barrier]:
        """Oldest first. There are several only after a run that was cut short."""
        found = (
            Barrier.from_text(int(name), entry.outputs["objects"])
            for name, entry in self._under(resource_names.BARRIER_PREFIX)
        )
        return sorted(found, key=lambda each: each.number)

    @cached_property
    def deletable(self) -> frozenset[Key]:
        """The copies that go when their resource, or their template, leaves the state."""
        inputs = (
            entry.outputs["input"] for _, entry in self._under(resource_names.DELETION_PREFIX)
        )
        marked = ((each["cluster"], Ref(**each["object"])) for each in inputs)
        return frozenset((*marked, *(key for one in self.barriers for key in one.deletions)))

    @cached_property
    def parked(self) -> dict[ReleaseKey, Handover]:
        """The releases that go back to Helm when their resource leaves the state."""
        return {
            key: Handover.from_text(entry.outputs["handover"])
            for name, entry in self._under(resource_names.PARKING_PREFIX)
            if (key := ReleaseKey(*name.split("/"))).cluster not in self.cluster_changes.rebuilt
        }

    @cached_property
    def renderings(self) -> dict[ReleaseKey, Rendering]:
        """What each parked release was made from, when a run last finished."""
        stored = self.state.input_of(resource_names.RENDERINGS) or {}
        return {
            key: Rendering.model_validate(rendering)
            for name, rendering in stored.items()
            if (key := ReleaseKey(*name.split("/"))).cluster not in self.cluster_changes.rebuilt
        }

    def saw_written(self, cluster: str, ref: Ref) -> bool:
        """Tell whether the staged run that stored the record wrote this copy before it failed."""
        return resource_names.tracked(cluster, ref) in self._written

    @cached_property
    def _written(self) -> frozenset[str]:
        progress = json.loads(self.state.input_of(resource_names.ROLLOUT_PROGRESS) or "{}")
        is_of_this_record = progress.get("written_by_run") == self.record.run
        return frozenset(progress.get("written", ()) if is_of_this_record else ())

    def entry(self, cluster: str, ref: Ref) -> Entry | None:
        return self.state.entries.get(resource_names.tracked(cluster, ref))

    def inputs(self, cluster: str, ref: Ref) -> Json | None:
        """None also for an entry of another API version, which is another resource to Pulumi."""
        entry = self.entry(cluster, ref)
        if entry is None or entry.type != resource_names.type_of(ref):
            return None
        inputs: Json = entry.outputs.get("__inputs") or {}
        return inputs

    def has_template(self, ref: Ref) -> bool:
        return self.entry(resource_names.CONTROL_PLANE, ref) is not None

    def _under(self, prefix: str) -> list[tuple[str, Entry]]:
        return [
            (name.removeprefix(prefix), entry)
            for name, entry in self.state.entries.items()
            if name.startswith(prefix) and entry.outputs
        ]
