"""Decide what the control plane and each member are to hold. Nothing here reads or writes."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from moorage.base.findings import Findings
from moorage.base.problems import Json
from moorage.base.stack_state import as_json_text
from moorage.model.control_plane.chart import chart_source
from moorage.plan.control_plane import certificates as certs
from moorage.plan.control_plane import member_rbac
from moorage.plan.control_plane.cluster_object import health, new_evicting_taints, traits_of
from moorage.plan.control_plane.facts import PlaneFacts, Situation
from moorage.plan.control_plane.helm_values import agent_values, host_values, is_tuned
from moorage.plan.control_plane.notes import (
    install_notes,
    install_warnings,
    leaver_notes,
    member_notes,
)
from moorage.plan.control_plane.record import (
    AppliedRelease,
    Footprint,
    PlaneRecord,
    Registration,
    server_of,
)
from moorage.plan.control_plane.route import with_route
from moorage.plan.control_plane.steps import ControlPlanePlan, EvictingTaint, Install, Release


def plan_control_plane(
    now: Situation,
    keys: certs.Keys,
    final: Json,
    kubeconfigs: Mapping[str, Json],
    gaps: Mapping[str, list[str]],
    base: Path,
    time: datetime,
) -> ControlPlanePlan:
    """Plan the releases and the members.

    `final` is the admin's kubeconfig after this run; `gaps` is what each member has lost.
    """
    skipped = {name for name, member in now.members.items() if member.skip}
    unused = {certs.agent_key(name) for name in now.members if now.is_adopted(name)}
    used = {name: pair for name, pair in keys.items() if name not in unused}
    install = plan_install(now, used, kubeconfigs, base) if now.host else None
    members = {
        name: now.recorded.members[name]
        if name in skipped
        else plan_member(now, name, kubeconfigs, final, bool(gaps.get(name)))
        for name in now.members
    }
    return ControlPlanePlan(
        now.config,
        kubeconfig=now.readable,
        final_kubeconfig=final,
        install=install,
        members=members,
        skipped=skipped,
        repair_only=now.hides_its_data,
        notes=(
            *(install_notes(now, install) if install else ()),
            *member_notes(now, gaps),
            *leaver_notes(now.recorded, now.members),
        ),
        evicting_taints=tuple(
            EvictingTaint(name, key)
            for name, member in members.items()
            if name not in skipped
            for key in new_evicting_taints(member.traits, now.joined(name))
        ),
        findings=Findings.of(install_warnings(now, install, time) if install else ()),
        certificates={name: pair.expires for name, pair in now.recorded.keys.items()},
        member_health={name: health(now.joined(name)) for name in now.members},
    )


def plan_uninstall(recorded: PlaneRecord, plane: PlaneFacts | None) -> ControlPlanePlan:
    """Plan a stack without a control plane, which may have had one."""
    notes = list(leaver_notes(recorded, {}))
    if recorded.host:
        fate = "is deleted" if recorded.host.delete_volume else "stays"
        notes.append(f"Karmada is uninstalled from {recorded.host.cluster}. etcd's volume {fate}.")
    return ControlPlanePlan(
        kubeconfig=plane.kubeconfig if plane and not plane.empty else None, notes=notes
    )


def plan_install(
    now: Situation, keys: certs.Keys, kubeconfigs: Mapping[str, Json], base: Path
) -> Install:
    config, recorded = now.config, now.recorded
    assert config.host and now.host
    rebuilds = recorded.release.rebuilds if recorded.release else 0
    unloaded = now.plane is not None and now.plane.version is None
    if recorded.release and (unloaded or not now.host.runs_karmada):
        # Any upgrade makes Helm put back what is missing, the Job that loads the CRDs included.
        rebuilds += 1

    def release(cluster: str, values: Json, before: AppliedRelease | None) -> Release:
        hosts = cluster == config.host
        footprint = Footprint(
            cluster=cluster,
            role="host" if hosts else "agent",
            owner=now.owner,
            delete_volume=hosts and config.storage.deletion_policy == "delete",
            timeout_seconds=config.timeout_seconds,
            kubeconfig=as_json_text(kubeconfigs[cluster]),
        )
        rejoins = None if hosts else rejoins_of(now, cluster)
        return Release(footprint, chart_source(config, base), values, before, rejoins)

    # The scheduler would keep dialling the estimators that other members lack.
    estimated = bool(now.members) and all(has_estimator(now, name) for name in now.members)
    tuned = is_tuned(recorded.release.values) if recorded.release else not now.host.runs_karmada
    values = host_values(config, keys, rebuilds, estimated, tuned)
    host = release(config.host, values, recorded.release)
    agents = {
        name: release(name, agent_values(config, name, keys, rebuilds), recorded.agents.get(name))
        for name in own_agents(now)
    }
    return Install(keys, rebuilds, host, agents)


def own_agents(now: Situation) -> list[str]:
    return [n for n, m in now.members.items() if m.join == "pull" and not now.is_adopted(n)]


def rejoins_of(now: Situation, name: str) -> int | None:
    """Count the rebuilt clusters that have joined under this name, this run's included."""
    before = now.recorded.members.get(name)
    earlier = before.rejoins if before else None
    return (earlier or 0) + 1 if now.is_rebuilt(name) else earlier


def has_estimator(now: Situation, name: str) -> bool:
    pushed = now.members[name].join == "push" and not now.is_adopted(name)
    return pushed and "descheduler" in now.config.components


def plan_member(
    now: Situation, name: str, kubeconfigs: Mapping[str, Json], control_plane: Json, repairs: bool
) -> Registration:
    member, before = now.members[name], now.recorded.members.get(name)
    adopted, estimated = now.is_adopted(name), has_estimator(now, name)
    pushed, pulls = member.join == "push" and not adopted, member.join == "pull" and not adopted
    registration = Registration(
        name=name,
        sync_mode="Push" if member.join == "push" else "Pull",
        cluster_id=now.facts[name].cluster_id,
        owner=now.owner,
        adopted=adopted,
        api_endpoint=(member.api_endpoint or server_of(kubeconfigs[name])) if pushed else None,
        traits=traits_of(member),
        in_member=[
            *(member_rbac.push_access(name) if pushed else ()),
            *(member_rbac.estimator_access() if estimated else ()),
        ],
        in_control_plane=member_rbac.agent_rights(name) if pulls else [],
        # A repair also restarts the estimator, which reads the member's token only at its start.
        repairs=before.repairs + int(repairs or now.is_rebuilt(name)) if before else 0,
        rejoins=rejoins_of(now, name),
        timeout_seconds=now.config.timeout_seconds,
        kubeconfig=as_json_text(kubeconfigs[name]),
        control_plane_kubeconfig=as_json_text(control_plane),
        host_kubeconfig=as_json_text(kubeconfigs[str(now.config.host)]) if estimated else None,
    )
    return with_route(registration, before)
