"""Read, judge and plan the control plane, before anything is registered. It needs no engine."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from moorage.base.document import Document
from moorage.base.problems import CannotRun, Json, Problem, Refused, fingerprint, refuse_if_any
from moorage.base.stack_state import StackState
from moorage.kube.marks import GIVE_UP
from moorage.live.client import Client
from moorage.live.control_plane import helm_history, join, read
from moorage.live.letting_go import gives_up
from moorage.model.control_plane.plane_config import ControlPlaneConfig, Membership
from moorage.plan.control_plane import certificates as certs
from moorage.plan.control_plane import guard_changes, planner
from moorage.plan.control_plane.cluster_object import health
from moorage.plan.control_plane.facts import MemberFacts, PlaneFacts
from moorage.plan.control_plane.guard_changes import Situation
from moorage.plan.control_plane.planner import ControlPlanePlan
from moorage.plan.control_plane.record import PlaneRecord, Registration, as_text, server_of


def prepare(
    config: ControlPlaneConfig | None,
    clusters: Mapping[str, Membership],
    kubeconfigs: Mapping[str, Json],
    applied: StackState,
    control_plane_doc: Document,
    clusters_doc: Document,
    base: Path,
    existing: Json | None,
) -> ControlPlanePlan:
    recorded = PlaneRecord.from_state(applied)
    if config is None:
        return _removal(recorded)
    refuse_if_any(guard_changes.moves(config, recorded, control_plane_doc))
    members = {name: cluster for name, cluster in clusters.items() if cluster.join}
    skipped = {name for name, cluster in clusters.items() if cluster.skip}
    refuse_if_any(guard_changes.skips(config, members, skipped, recorded, clusters_doc))
    time = datetime.now(UTC)
    pulling = [name for name, member in members.items() if member.join == "pull"]

    def client(name: str) -> Client:
        return Client(kubeconfigs[name], name, clusters_doc.at(name))

    reclaims = config.reclaim and config.host and not recorded.keys
    reclaimed = helm_history.keys_in_release(client(str(config.host))) if reclaims else {}
    keys = {} if existing else certs.provide(config, pulling, recorded.keys or reclaimed, time)
    final = existing or certs.admin_kubeconfig(keys, config.endpoint)

    def read_member(name: str) -> MemberFacts:
        if name in skipped:
            return MemberFacts(recorded.members[name].cluster_id, name in recorded.agents)
        return read.read_member(client(name))

    with ThreadPoolExecutor() as pool:
        reads = {name: pool.submit(read_member, name) for name in members}
        host = read.read_host(client(config.host)) if config.host else None
        found = None
        if existing or (host and host.runs_karmada and (recorded.keys or reclaimed)):
            found = read.read_control_plane(_ways_in(final, keys, recorded), control_plane_doc.at())
        facts = {name: read.result() for name, read in reads.items()}
    plane = found if isinstance(found, PlaneFacts) else None
    owner = _existing_owner(found, control_plane_doc) if existing else _own(keys)
    now = Situation(
        config,
        members,
        control_plane_doc,
        clusters_doc,
        recorded,
        host,
        plane,
        facts,
        owner,
        bool(reclaimed),
    )
    refuse_if_any(guard_changes.refusals(now))

    prepared = ControlPlanePlan(
        config,
        kubeconfig=plane.kubeconfig if plane and not plane.empty else None,
        final_kubeconfig=final,
        skipped=skipped,
        certificates={name: pair.expires for name, pair in recorded.keys.items()},
        member_health={name: health(now.joined(name)) for name in members},
    )
    if host:
        unused = {certs.agent_key(name) for name in pulling if now.is_adopted(name)}
        used = {name: pair for name, pair in keys.items() if name not in unused}
        install = planner.plan_install(now, used, kubeconfigs, base)
        prepared = replace(prepared, install=install, repair_only=_is_repair(now, install, found))
        prepared.notes.extend(planner.install_notes(now, install))
        prepared.warnings.extend(planner.install_warnings(now, install, time))
    if prepared.repair_only:
        message = "The control plane cannot be read, so this run only writes its release and stops."
        prepared.warnings.append(Problem(control_plane_doc.at(), message, "Then run again."))
    for name in members:
        if name in skipped:
            prepared.members[name] = recorded.members[name]
            continue
        member = planner.plan_member(now, name, kubeconfigs, final)
        if gaps := _gaps(now, member, prepared.kubeconfig):
            member = member.model_copy(update={"repairs": member.repairs + 1})
            prepared.notes.append(f"{name}: moorage puts back {', '.join(gaps)}.")
        prepared.members[name] = member
    prepared.notes.extend([*planner.member_notes(now), *_leavers(recorded, members)])
    return prepared


def _ways_in(final: Json, keys: certs.Keys, recorded: PlaneRecord) -> list[Json]:
    """A new endpoint works only after this run; until then the last one does."""
    if keys and recorded.kubeconfig and server_of(recorded.kubeconfig) != server_of(final):
        return [certs.admin_kubeconfig(keys, server_of(recorded.kubeconfig)), final]
    return [final]


def _own(keys: certs.Keys) -> str:
    """The CA outlives a lost etcd, and so must the owner mark."""
    return fingerprint(keys[certs.CA].certificate, 12)


def _existing_owner(found: PlaneFacts | CannotRun | None, doc: Document) -> str:
    if isinstance(found, CannotRun):
        raise found
    if found is None or found.empty:
        message = "This kubeconfig leads to a cluster that is not a Karmada control plane."
        fix = "Name Karmada's own API server, not the cluster that hosts it."
        raise Refused(Problem(doc.at("kubeconfig"), message, fix))
    return fingerprint(found.identity, 12)


def _is_repair(
    now: Situation, install: planner.Install, found: PlaneFacts | CannotRun | None
) -> bool:
    """Unreadable is never taken for empty; but the cure may be this run's change to the release."""
    if now.plane or not now.recorded.kubeconfig:
        return False
    if isinstance(found, CannotRun) and not install.release.changes:
        raise found
    return bool(now.host and (now.host.has_volume or now.config.values.get("etcd", {}).get("mode")))


def _gaps(now: Situation, member: Registration, readable: Json | None) -> list[str]:
    """What has gone or changed since the last run wrote it."""
    before = now.recorded.members.get(member.name)
    if before is None:
        return []
    if readable is None:
        return ["its registration"]
    current = before.model_copy(
        update={
            "kubeconfig": member.kubeconfig,
            "control_plane_kubeconfig": as_text(readable),
            "host_kubeconfig": before.host_kubeconfig and member.host_kubeconfig,
        }
    )
    return join.gaps(join.Link(current), now.joined(member.name))


def _removal(recorded: PlaneRecord) -> ControlPlanePlan:
    prepared = ControlPlanePlan(notes=list(_leavers(recorded, {})))
    if recorded.host:
        fate = "is deleted" if recorded.host.delete_volume else "stays"
        prepared.notes.append(
            f"Karmada is uninstalled from {recorded.host.cluster}. etcd's volume {fate}."
        )
    if not recorded.kubeconfig:
        return prepared
    found = read.read_control_plane([recorded.kubeconfig], None)
    if isinstance(found, CannotRun):
        if gives_up():
            return prepared
        fix = f"If it is gone for good, run again with {GIVE_UP}=true."
        raise CannotRun(*found.problems, Problem(None, "The control plane must answer.", fix))
    return replace(prepared, kubeconfig=None if found.empty else found.kubeconfig)


def _leavers(recorded: PlaneRecord, members: Mapping[str, Membership]) -> Iterator[str]:
    for name, member in recorded.members.items():
        if name in members:
            continue
        if member.adopted:
            yield f"{name} leaves the stack and stays joined, as it was before."
        else:
            yield f"{name} is unjoined. Everything in it keeps running."
