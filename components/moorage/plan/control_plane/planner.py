"""Decide what the control plane and each member are to hold. Nothing here reads or writes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from moorage.base.problems import Json, Problem, fingerprint, suggest
from moorage.model.control_plane.chart import ChartSource, chart_source
from moorage.model.control_plane.plane_config import ControlPlaneConfig
from moorage.plan.control_plane import certificates as certs
from moorage.plan.control_plane import member_rbac
from moorage.plan.control_plane.cluster_object import traits_of
from moorage.plan.control_plane.guard_changes import Situation
from moorage.plan.control_plane.helm_values import agent_values, host_values
from moorage.plan.control_plane.record import (
    AppliedRelease,
    Footprint,
    Registration,
    as_text,
    server_of,
)


@dataclass(frozen=True)
class Release:
    footprint: Footprint
    source: ChartSource
    values: Json = field(repr=False)
    before: AppliedRelease | None

    @property
    def description(self) -> str:
        """Shows in `helm history`, and tells the next run whether anything changed."""
        return f"moorage {fingerprint([self.source, self.values], 12)}"

    @property
    def changes(self) -> bool:
        before = self.before
        return not (before and before.deployed and before.description == self.description)


@dataclass(frozen=True)
class Install:
    keys: certs.Keys
    rebuilds: int
    release: Release
    agents: dict[str, Release]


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
            kubeconfig=as_text(kubeconfigs[cluster]),
        )
        return Release(footprint, chart_source(config, base), values, before)

    # The scheduler would keep dialling the estimators that other members lack.
    estimated = bool(now.members) and all(has_estimator(now, name) for name in now.members)
    host = release(config.host, host_values(config, keys, rebuilds, estimated), recorded.release)
    agents = {
        name: release(name, agent_values(config, name, keys, rebuilds), recorded.agents.get(name))
        for name in own_agents(now)
    }
    return Install(keys, rebuilds, host, agents)


def own_agents(now: Situation) -> list[str]:
    return [n for n, m in now.members.items() if m.join == "pull" and not now.is_adopted(n)]


def has_estimator(now: Situation, name: str) -> bool:
    pushed = now.members[name].join == "push" and not now.is_adopted(name)
    return pushed and "descheduler" in now.config.components


def plan_member(
    now: Situation, name: str, kubeconfigs: Mapping[str, Json], control_plane: Json
) -> Registration:
    member, before = now.members[name], now.recorded.members.get(name)
    adopted, estimated = now.is_adopted(name), has_estimator(now, name)
    pushed, pulls = member.join == "push" and not adopted, member.join == "pull" and not adopted
    return Registration(
        name=name,
        sync_mode="Push" if member.join == "push" else "Pull",
        cluster_id=now.facts[name].cluster_id,
        owner=now.owner,
        adopted=adopted,
        api_endpoint=(member.api_endpoint or server_of(kubeconfigs[name])) if pushed else None,
        traits=traits_of(member),
        in_member=member_rbac.push_access(name) * pushed
        + member_rbac.estimator_access() * estimated,
        in_control_plane=member_rbac.agent_rights(name) * pulls,
        repairs=before.repairs if before else 0,
        timeout_seconds=now.config.timeout_seconds,
        kubeconfig=as_text(kubeconfigs[name]),
        control_plane_kubeconfig=as_text(control_plane),
        host_kubeconfig=as_text(kubeconfigs[str(now.config.host)]) if estimated else None,
    )


def install_notes(now: Situation, install: Install) -> Iterator[str]:
    config, recorded, before = now.config, now.recorded, now.recorded.release
    if now.reclaimed:
        yield f"The Karmada on {config.host} is reclaimed. Its parts restart; no workload does."
        return
    if before is None:
        yield f"Karmada {config.version} is installed on {config.host}."
        return
    if now.plane and now.plane.empty and recorded.kubeconfig:
        yield (
            "The control plane has lost its data. It is rebuilt, its members join again, and "
            "their workloads are taken over as they run."
        )
    elif install.rebuilds != before.rebuilds:
        yield "Part of Karmada's release is missing. Helm puts it back, and Karmada restarts."
    if before.version != config.version:
        yield f"Karmada goes from {before.version} to {config.version}, its agents last."
    renewed = [n for n, pair in install.keys.items() if recorded.keys.get(n, pair) != pair]
    if renewed:
        yield (
            f"New certificates under the same CA: {', '.join(renewed)}. The parts of Karmada "
            "that use them restart; no workload does."
        )


def member_notes(now: Situation) -> Iterator[str]:
    for name, member in now.members.items():
        if name not in now.recorded.members:
            adopted = now.is_adopted(name)
            yield (
                f"{name} is adopted as it joined." if adopted else f"{name} joins by {member.join}."
            )


def install_warnings(now: Situation, install: Install, time: datetime) -> Iterator[Problem]:
    config, host = now.config, now.host
    assert host
    if certs.is_due(authority := install.keys[certs.CA], config, time):
        message = f"The control plane's CA expires on {authority.expires:%Y-%m-%d}."
        yield Problem(now.doc.at(), message, "Move to a new control plane before then.")
    for name, agent in install.agents.items():
        if agent.before and not now.facts[name].runs_agent:
            fix = "Run `pulumi refresh`; `pulumi up` then installs it again."
            yield Problem(now.clusters_doc.at(name), f"The agent of {name} is gone.", fix)
    if host.has_release or config.values.get("etcd", {}).get("mode") == "external":
        return
    wanted = config.storage.class_name
    if host.has_volume:
        message = f"{config.host} holds etcd's volume from an earlier Karmada, which is used again."
        fix = "For an empty start, delete the claim karmada-system/etcd-data-etcd-0 first."
        yield Problem(now.doc.at("storage"), message, fix)
    elif wanted and wanted not in host.storage_classes:
        message = f'{config.host} has no StorageClass "{wanted}", so etcd may never start.'
        yield Problem(
            now.doc.at("storage", "className"), message, suggest(wanted, host.storage_classes)
        )
    elif not wanted and not any(host.storage_classes.values()):
        message = f"{config.host} has no default StorageClass, so etcd may never start."
        yield Problem(now.doc.at("storage"), message, "Set `storage.className`.")


@dataclass(frozen=True)
class ControlPlanePlan:
    config: ControlPlaneConfig | None = None
    kubeconfig: Json | None = field(default=None, repr=False)
    """How to read the control plane right now. None if it is not installed, or holds no data."""
    final_kubeconfig: Json | None = field(default=None, repr=False)
    """How to reach it once this run has written its release."""
    install: Install | None = None
    members: dict[str, Registration] = field(default_factory=dict)
    skipped: set[str] = field(default_factory=set)
    """The members that this run neither writes to nor waits for."""
    repair_only: bool = False
    """What it holds cannot be read until its release is written, so the run stops after that."""
    notes: list[str] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    certificates: dict[str, datetime] = field(default_factory=dict)
    """When each certificate that is in use expires."""
    member_health: dict[str, str] = field(default_factory=dict)
    """ "Ready", or why not."""
