"""Decide whether an evacuated cluster's pods stop.

An evacuation is never refused for a harm. If stopping them would do one, the other clusters grow
and all of its pods keep running, since nobody knows which of them the others need.
"""

from collections import Counter, defaultdict

from moorage.base.findings import Allowed, Finding, Findings
from moorage.base.problems import counted, warning
from moorage.plan.audit.addresses import is_reached_from_outside
from moorage.plan.audit.audit import Audit
from moorage.plan.audit.cluster import SimulatedCluster
from moorage.plan.audit.needs import is_evacuation_stop
from moorage.plan.consent import evacuated_cause
from moorage.plan.workloads.harms import EvacuationChoice, Harm
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.moves import growth
from moorage.plan.workloads.steps import Plan


def choose_evacuation(inputs: Inputs, plan: Plan, audit: Audit) -> EvacuationChoice:
    """Decide for each cluster, from a plan in which its pods stop and from that plan's audit."""
    stopping: Counter[str] = Counter()
    for step in filter(is_evacuation_stop, plan.steps):
        stopping[step.cluster] -= growth(step)
    harms = _harms_by_cluster(inputs, plan, audit)
    findings: dict[str, Finding] = {}
    for name, pods in stopping.items():
        is_blind = "Service" in inputs.facts.clusters[name].forbidden
        if harms[name] or is_blind:
            findings[name] = _judge(inputs, name, pods, harms[name])
    allowed = {name for name, finding in findings.items() if isinstance(finding, Allowed)}
    return EvacuationChoice(
        keeps_running={name: stopping[name] for name in findings if name not in allowed},
        allowed_to_stop=frozenset(allowed),
        findings=Findings.of(findings.values()),
    )


def _harms_by_cluster(inputs: Inputs, plan: Plan, audit: Audit) -> dict[str, list[Harm]]:
    steps = {(step.cluster, step.ref): step for step in plan.steps}
    harms = defaultdict(list)
    for harm in audit.harms:
        if name := evacuated_cause(harm, steps):
            harms[name].append(harm)
    cut_off = defaultdict(list)
    for harm in audit.cut_off:
        if name := evacuated_cause(harm, steps):
            cut_off[name].append(harm)
    # While requests come in, a Service inside the cluster may be on their way.
    for name, services in cut_off.items():
        if is_reached_from_outside(SimulatedCluster(inputs.facts.clusters[name])):
            harms[name] += services
    return harms


def _judge(inputs: Inputs, cluster: str, pods: int, harms: list[Harm]) -> Finding:
    reasons = "; ".join(harm.reason for harm in harms)
    why = f"If they stop, {reasons}." if harms else "Its Services cannot all be listed."
    message = f"{cluster} is evacuated, and keeps {counted(pods, 'pod')} running. {why}"
    fix = "Take its traffic away, and then let them stop."
    place = inputs.stack.at("clusters", cluster, "evacuate")
    problem = warning("keeps-running", cluster, place, message, fix)
    # Counts stay out, so that an autoscaler does not void the entry.
    covered = sorted([harm.kind, *map(str, harm.objects)] for harm in harms)
    loses_data = any(harm.kind == "data" for harm in harms)
    allow = inputs.stack.cluster_allow(cluster)
    return allow.judge("data-loss" if loses_data else "outage", [cluster, covered], problem)
