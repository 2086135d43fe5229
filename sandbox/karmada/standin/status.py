"""Status on its way back: from a member's object to its Work, its binding and its template."""

import copy

from sandbox.api import Object, dig
from sandbox.control import Loop
from sandbox.karmada.standin import marks
from sandbox.karmada.standin.crds import BINDINGS
from sandbox.karmada.standin.detector import BINDING_FINALIZERS
from sandbox.karmada.standin.marks import Ref, annotations, is_deleting, mark
from sandbox.karmada.standin.plane import Plane

_REPLICAS = ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"]
_COUNTERS = {
    "Deployment": [*_REPLICAS, "unavailableReplicas"],
    "StatefulSet": [*_REPLICAS, "currentReplicas"],
    "DaemonSet": [
        "currentNumberScheduled",
        "desiredNumberScheduled",
        "numberAvailable",
        "numberMisscheduled",
        "numberReady",
        "numberUnavailable",
        "updatedNumberScheduled",
    ],
}


def reflected(live: Object) -> Object | None:
    kind, status = live["kind"], live.get("status")
    if kind == "Service" and live["spec"]["type"] != "LoadBalancer":
        return None
    if kind not in _COUNTERS or status is None:
        return status
    # Karmada does not pass on a StatefulSet's observedGeneration.
    fields = [*_COUNTERS[kind], *([] if kind == "StatefulSet" else ["observedGeneration"])]
    return {
        "generation": live["metadata"]["generation"],
        "resourceTemplateGeneration": int(annotations(live).get(marks.TEMPLATE_GENERATION, 0)),
        **{field: status[field] for field in fields if field in status},
    }


def is_healthy(live: Object) -> bool:
    kind, status = live["kind"], live.get("status", {})
    if kind == "Service":
        balanced = live["spec"]["type"] == "LoadBalancer"
        return not balanced or bool(dig(status, "loadBalancer", "ingress"))
    if kind == "PersistentVolumeClaim":
        return bool(status.get("phase") == "Bound")
    if kind not in _COUNTERS:
        return True
    if kind == "DaemonSet":
        wanted, counters = (
            status.get("desiredNumberScheduled"),
            ["updatedNumberScheduled", "numberAvailable"],
        )
    else:
        wanted, counters = live["spec"]["replicas"], ["updatedReplicas", "availableReplicas"]
    current = status.get("observedGeneration") == live["metadata"]["generation"]
    return current and all(status.get(counter, 0) >= wanted for counter in counters)


def _binding_of(work: Object) -> Ref | None:
    for kind in BINDING_FINALIZERS:
        if name := annotations(work).get(mark(kind, "name")):
            return Ref(BINDINGS, kind, name, annotations(work).get(mark(kind, "namespace"), ""))
    return None


def _summary(work: Object) -> Object:
    entry = {"clusterName": marks.cluster_of(work), "health": "Unknown"}
    if not marks.holds(work, "Applied"):
        message = marks.condition(work, "Applied").get("message")
        return entry | ({"appliedMessage": message} if message else {})
    seen = (work["status"].get("manifestStatuses") or [{}])[0]
    return {**entry, "applied": True, **{k: seen[k] for k in ("status", "health") if k in seen}}


class Aggregator:
    def __init__(self, plane: Plane) -> None:
        self._plane = plane
        self._works: dict[Ref, dict[str, Object]] = {}
        self._loop = Loop(self._aggregate, plane.stopped)
        plane.mirrors["Work"].listen(self._on_work)
        for kind in BINDING_FINALIZERS:
            plane.mirrors[kind].listen(self._on_binding)

    def _on_binding(self, _: Object | None, after: Object | None) -> None:
        if after:
            self._loop.add(Ref.of(after))

    def _on_work(self, before: Object | None, after: Object | None) -> None:
        if (work := after or before) and (binding := _binding_of(work)):
            works = self._works.setdefault(binding, {})
            if after and not is_deleting(after):
                works[marks.cluster_of(work)] = work
            else:
                works.pop(marks.cluster_of(work), None)
            self._loop.add(binding)

    def _aggregate(self, ref: Ref) -> None:
        if not (before := self._plane.get(ref)) or is_deleting(before) or "status" not in before:
            return
        binding = copy.deepcopy(before)
        entries = [_summary(work) for _, work in sorted(self._works.get(ref, {}).items())]
        binding["status"].pop("aggregatedStatus", None)
        binding["status"] |= {"aggregatedStatus": entries} if entries else {}
        targets = {target["name"]: True for target in binding["spec"].get("clusters", [])}
        if targets and targets == {entry["clusterName"]: entry.get("applied") for entry in entries}:
            outcome = (True, "FullyAppliedSuccess", "All works have been successfully applied")
        else:
            outcome = (False, "FullyAppliedFailed", "Failed to apply all works")
        marks.set_condition(binding, "FullyApplied", *outcome)
        if binding != before:
            self._plane.api.replace(binding, "/status")
            self._sum_up(Ref.of(binding["spec"]["resource"]), entries)

    def _sum_up(self, ref: Ref, entries: list[Object]) -> None:
        """A template gets counters but no conditions, so no awaiter can succeed on it."""
        if ref.kind not in _COUNTERS or not (template := ref.read(self._plane.api)):
            return
        seen = [entry.get("status", {}) for entry in entries]
        status = {field: sum(s.get(field, 0) for s in seen) for field in _COUNTERS[ref.kind]}
        generation = template["metadata"]["generation"]
        if all(
            s.get("resourceTemplateGeneration", 0) >= generation
            and s.get("observedGeneration", 0) >= s["generation"]
            for s in seen
        ):
            status["observedGeneration"] = generation
        if any(template["status"].get(field, 0) != value for field, value in status.items()):
            self._plane.api.patch(template, {"status": status}, "/status")
