"""Read the control plane and its members, and plan them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from moorage.base.document import Document
from moorage.base.findings import Findings
from moorage.base.problems import CannotRun, Json, Problem, fingerprint
from moorage.base.stack_state import StackState
from moorage.kube.marks import GIVE_UP
from moorage.live.client import Client
from moorage.live.control_plane import helm_history, join
from moorage.live.control_plane.read import read_control_plane, read_host, read_member
from moorage.live.kubeconfig import resolve_kubeconfig
from moorage.live.letting_go import gives_up
from moorage.live.parallel import in_parallel
from moorage.model.control_plane.plane_config import ControlPlaneConfig, Membership
from moorage.plan.control_plane import certificates as certs
from moorage.plan.control_plane import guard_changes
from moorage.plan.control_plane.facts import MemberFacts, PlaneFacts, Situation
from moorage.plan.control_plane.planner import plan_control_plane, plan_member, plan_uninstall
from moorage.plan.control_plane.record import PlaneRecord, server_of
from moorage.plan.control_plane.steps import ControlPlanePlan
from moorage.plan.resource_names import CONTROL_PLANE


@dataclass(frozen=True)
class PlaneFiles:
    """What a stack, or a standalone component, says about its control plane."""

    config: ControlPlaneConfig | None
    clusters: Mapping[str, Membership]
    doc: Document
    clusters_doc: Document
    base: Path


def prepare_control_plane(
    files: PlaneFiles,
    kubeconfigs: Mapping[str, Json],
    state: StackState,
    identities_checked: bool = False,
) -> ControlPlanePlan:
    """Return the plan. If it has refusals, it has nothing else.

    With `identities_checked`, the caller has refused each member that leads to another cluster
    without an `allow` entry. Those that are left join again.
    """
    config, doc, recorded = files.config, files.doc, PlaneRecord.from_state(state)
    if config is None:
        last_seen = _read_before_removal(recorded)
        uninstall = plan_uninstall(recorded, last_seen)
        lost = () if last_seen else guard_changes.lost_host(recorded, state)
        return replace(uninstall, findings=Findings.of(lost))
    members = {name: cluster for name, cluster in files.clusters.items() if cluster.join}
    skipped = {name for name, cluster in files.clusters.items() if cluster.skip}
    early = Findings.of(
        guard_changes.moves(config, recorded, doc),
        guard_changes.skips(config, members, skipped, recorded, files.clusters_doc),
    )
    if early.refusals:
        return ControlPlanePlan(findings=early)

    def client(name: str) -> Client:
        return Client(kubeconfigs[name], name, files.clusters_doc.at(name))

    def member_facts(name: str) -> MemberFacts:
        if name in skipped:
            return MemberFacts(recorded.members[name].cluster_id, name in recorded.agents)
        return read_member(client(name))

    time, host_client = datetime.now(UTC), client(config.host) if config.host else None
    pulling = [name for name, member in members.items() if member.join == "pull"]
    reclaims = host_client if config.reclaim and not recorded.keys else None
    kept = helm_history.keys_in_release(reclaims) if reclaims else recorded.keys
    existing = config.kubeconfig and resolve_kubeconfig(
        config.kubeconfig, files.base, doc.at("kubeconfig")
    )
    keys = {} if existing else certs.provide(config, pulling, kept, time)
    final = existing or certs.admin_kubeconfig(keys, config.endpoint)
    host, facts = (
        read_host(host_client) if host_client else None,
        in_parallel(members, member_facts),
    )
    answers = existing or (host and host.runs_karmada and kept)
    found = read_control_plane(_ways_in(final, keys, recorded), doc.at()) if answers else None
    if existing and isinstance(found, CannotRun):
        raise found
    plane = found if isinstance(found, PlaneFacts) else None
    # The CA outlives a lost etcd, and so must the owner mark.
    owner = fingerprint(plane.identity if existing and plane else keys[certs.CA].certificate, 12)
    reclaimed = bool(reclaims and kept)
    now = Situation(
        config, members, doc, files.clusters_doc, recorded, host, plane, facts, owner, reclaimed
    )
    now = replace(now, may_rejoin=identities_checked)
    if (refused := Findings.of(guard_changes.refusals(now))).refusals:
        return ControlPlanePlan(findings=refused)
    known = (name for name in members if name in recorded.members and name not in skipped)
    staying = (name for name in known if not now.is_rebuilt(name))
    gaps = in_parallel(staying, lambda name: _gaps(now, name, kubeconfigs))
    plan = plan_control_plane(now, keys, final, kubeconfigs, gaps, files.base, time)
    # This run's change to the release may be the cure for a control plane that does not answer.
    if (
        isinstance(found, CannotRun)
        and recorded.kubeconfig
        and plan.install
        and not plan.install.release.changes
    ):
        raise found
    return plan


def _ways_in(final: Json, keys: certs.Keys, recorded: PlaneRecord) -> list[Json]:
    """A new endpoint works only after this run; until then the last one does."""
    if keys and recorded.kubeconfig and server_of(recorded.kubeconfig) != server_of(final):
        return [certs.admin_kubeconfig(keys, server_of(recorded.kubeconfig)), final]
    return [final]


def _gaps(now: Situation, name: str, kubeconfigs: Mapping[str, Json]) -> list[str]:
    """What a member has lost, or what has changed, since the last run wrote it."""
    if now.readable is None:
        return ["its registration"]
    before, current = (
        now.recorded.members[name],
        plan_member(now, name, kubeconfigs, now.readable, False),
    )
    access = {
        "kubeconfig": current.kubeconfig,
        "control_plane_kubeconfig": current.control_plane_kubeconfig,
        "host_kubeconfig": before.host_kubeconfig and current.host_kubeconfig,
    }
    return join.gaps(join.Link(before.model_copy(update=access)), now.joined(name))


def _read_before_removal(recorded: PlaneRecord) -> PlaneFacts | None:
    found = read_control_plane([recorded.kubeconfig], None) if recorded.kubeconfig else None
    if isinstance(found, CannotRun) and not gives_up():
        fix = f"If it is gone for good, run again with {GIVE_UP}=true."
        needed = Problem("unreachable", CONTROL_PLANE, None, "The control plane must answer.", fix)
        raise CannotRun(*found.problems, needed)
    return found if isinstance(found, PlaneFacts) else None
