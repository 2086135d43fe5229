"""The planner on its own. `apply` only sets the scene for a later plan; it proves nothing."""

import copy
from pathlib import Path

from moorage.base.document import parse_documents
from moorage.base.stack_state import Entry, StackState
from moorage.base.yaml_output import as_yaml
from moorage.kube import marks
from moorage.kube.defaults import with_defaults
from moorage.kube.objects import Ref, replicas, with_metadata
from moorage.load.stack_reader import stack_from_arguments
from moorage.plan import resource_names
from moorage.plan.workloads.facts import ClusterFacts, Facts, binding_of
from moorage.plan.workloads.last_run import LastRun
from moorage.plan.workloads.planner import draft, finish
from moorage.plan.workloads.record import FORMAT, Record, ref_as_json
from sandbox.api import new
from sandbox.nodes import aks_nodes, kubeadm_nodes
from tests.support.projects import reached, words_in


def running(body):
    live = with_defaults(body)
    live["metadata"] |= {"uid": f"uid-{Ref.of(body)}", "generation": 1}
    count = replicas(live) or 0
    counters = ("replicas", "readyReplicas", "availableReplicas", "updatedReplicas")
    return live | {"status": {"observedGeneration": 1, **dict.fromkeys(counters, count)}}


class Bench:
    def __init__(self):
        self.clusters = reached(west="push", east="push", edge="push")
        self.workloads, self.policies, self.entries = {}, [], {}
        self.live = {name: {} for name in (*self.clusters, resource_names.CONTROL_PLANE)}
        self.pools, self.deleted_pools, self.unserved = {}, {}, set()
        for name, nodes in (("west", aks_nodes), ("east", aks_nodes), ("edge", kubeadm_nodes)):
            self.put(name, *nodes(name))

    def put(self, cluster, *bodies):
        self.live[cluster] |= {Ref.of(body): body for body in bodies}

    def run(self, clusters, *bodies):
        for cluster in clusters.split():
            self.put(cluster, *map(running, bodies))

    def declare(self, *objects, on="west", weights=None, key="web", **entry):
        placement = {"weights": weights} if weights else {"clusters": on.split()} if on else None
        self.workloads[key] = {"manifests": list(objects), "placement": placement, **entry}
        return self.workloads[key]

    def stack(self):
        config = {
            "moorage:clusters": self.clusters,
            "moorage:controlPlane": {"kubeconfig": {"context": "karmada"}},
            "moorage:policies": self.policies,
            "moorage:workloads": self.workloads,
        }
        return stack_from_arguments(parse_documents(as_yaml(config), "stack.yaml")[0], Path())

    def plan(self):
        found = {name: ClusterFacts(unserved=self.unserved) for name in self.live}
        for name, objects in self.live.items():
            found[name].add(copy.deepcopy(list(objects.values())))
        facts = Facts(
            found, found.pop(resource_names.CONTROL_PLANE), self.pools, self.deleted_pools
        )
        return finish(draft(self.stack(), facts, LastRun(StackState(self.entries))))

    def refusal(self):
        problems = self.plan().problems
        assert problems
        assert all(each.place and each.place.line and each.fix for each in problems), problems
        return "\n".join(map(str, problems))

    def accepted(self):
        plan = self.plan()
        assert not plan.problems, "\n".join(map(str, plan.problems))
        return plan

    def allow(self):
        for key, words in words_in(self.refusal()).items():
            self.workloads[key]["allow"] = words

    def apply(self):
        plan, self.entries = self.accepted(), {}
        stored = {"format": FORMAT, "copies": plan.record.pack(Record())}
        self._enter(resource_names.RECORD, "pulumi:index:Stash", {"input": stored})
        if plan.gate:
            self._enter(
                f"{resource_names.BARRIER_PREFIX}{plan.gate.number}",
                "",
                {"objects": plan.gate.as_text()},
            )
        for step in plan.steps:
            if (
                step.action in ("create", "update", "replace", "take over", "drain")
                or step.revision
            ):
                own = (
                    {marks.KARMADA_MANAGED: "true", marks.REVISION: step.revision}
                    if step.revision
                    else {}
                )
                self.run(step.cluster, with_metadata(step.target, labels=own))
        for each in plan.resources:
            name = resource_names.tracked(each.cluster, each.ref)
            self._enter(name, resource_names.type_of(each.ref), each.body | {"__inputs": each.body})
            if not each.cluster:
                self.put(
                    "",
                    each.body | {"metadata": each.body["metadata"] | {"uid": "u", "generation": 1}},
                )
            if each.deletable:
                mark = {"cluster": each.cluster, "object": ref_as_json(each.ref)}
                self._enter(
                    resource_names.DELETION_PREFIX + name, "pulumi:index:Stash", {"input": mark}
                )
        for ref, spec in plan.placements.items():
            steps = [s for s in plan.steps if s.ref == ref and s.revision]
            targets = [{"name": s.cluster, "replicas": replicas(s.target) or 0} for s in steps]
            at = binding_of(ref)
            self.put(
                "",
                new(
                    at.api_version,
                    at.kind,
                    at.name,
                    at.namespace,
                    spec=spec | {"clusters": targets},
                ),
            )
        return plan

    def _enter(self, name, kind, outputs):
        self.entries[name] = Entry(f"urn:pulumi:dev::test::{kind}::{name}", kind, outputs)
