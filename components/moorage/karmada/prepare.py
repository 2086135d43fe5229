"""Read, judge and plan the control plane, before anything is registered. It needs no engine."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from moorage.applied import LastApplied
from moorage.files.reading import Document
from moorage.karmada import certificates as certs
from moorage.karmada import guards, helm_history, joining, leaving, plan, survey
from moorage.karmada.cluster_object import health
from moorage.karmada.config import ControlPlaneConfig, Membership
from moorage.karmada.guards import Situation
from moorage.karmada.records import Recorded, Registration, as_text, server_of
from moorage.live.client import Client
from moorage.problems import CannotRun, Json, Problem, Refused, fingerprint, refuse_if_any


@dataclass(frozen=True)
class PreparedControlPlane:
    config: ControlPlaneConfig | None = None
    kubeconfig: Json | None = field(default=None, repr=False)
    """How to read the control plane right now. None if it is not installed, or holds no data."""
    final_kubeconfig: Json | None = field(default=None, repr=False)
    """How to reach it once this run has written its release."""
    install: plan.Install | None = None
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


def prepare(
    config: ControlPlaneConfig | None,
    clusters: Mapping[str, Membership],
    kubeconfigs: Mapping[str, Json],
    applied: LastApplied,
    control_plane_doc: Document,
    clusters_doc: Document,
    base: Path,
    existing: Json | None,
) -> PreparedControlPlane:
    recorded = Recorded.from_state(applied)
    if config is None:
        return _removal(recorded)
    refuse_if_any(guards.moves(config, recorded, control_plane_doc))
    members = {name: cluster for name, cluster in clusters.items() if cluster.join}
    skipped = {name for name, cluster in clusters.items() if cluster.skip}
    refuse_if_any(guards.skips(config, members, skipped, recorded, clusters_doc))
    time = datetime.now(UTC)
    pulling = [name for name, member in members.items() if member.join == "pull"]

    def client(name: str) -> Client:
        return Client(kubeconfigs[name], name, clusters_doc.at(name))

    reclaims = config.reclaim and config.host and not recorded.keys
    reclaimed = helm_history.keys_in_release(client(str(config.host))) if reclaims else {}
    keys = {} if existing else certs.provide(config, pulling, recorded.keys or reclaimed, time)
    final = existing or certs.admin_kubeconfig(keys, config.endpoint)

    def read_member(name: str) -> survey.MemberFacts:
        if name in skipped:
            return survey.MemberFacts(recorded.members[name].cluster_id, name in recorded.agents)
        return survey.read_member(client(name))

    with ThreadPoolExecutor() as pool:
        reads = {name: pool.submit(read_member, name) for name in members}
        host = survey.read_host(client(config.host)) if config.host else None
        found = None
        if existing or (host and host.runs_karmada and (recorded.keys or reclaimed)):
            found = survey.read_control_plane(
                _ways_in(final, keys, recorded), control_plane_doc.at()
            )
        facts = {name: read.result() for name, read in reads.items()}
    plane = found if isinstance(found, survey.PlaneFacts) else None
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
    refuse_if_any(guards.refusals(now))

    prepared = PreparedControlPlane(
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
        install = plan.plan_install(now, used, kubeconfigs, base)
        prepared = replace(prepared, install=install, repair_only=_is_repair(now, install, found))
        prepared.notes.extend(plan.install_notes(now, install))
        prepared.warnings.extend(plan.install_warnings(now, install, time))
    if prepared.repair_only:
        message = "The control plane cannot be read, so this run only writes its release and stops."
        prepared.warnings.append(Problem(control_plane_doc.at(), message, "Then run again."))
    for name in members:
        if name in skipped:
            prepared.members[name] = recorded.members[name]
            continue
        member = plan.plan_member(now, name, kubeconfigs, final)
        if gaps := _gaps(now, member, prepared.kubeconfig):
            member = member.model_copy(update={"repairs": member.repairs + 1})
            prepared.notes.append(f"{name}: moorage puts back {', '.join(gaps)}.")
        prepared.members[name] = member
    prepared.notes.extend([*plan.member_notes(now), *_leavers(recorded, members)])
    return prepared


def _ways_in(final: Json, keys: certs.Keys, recorded: Recorded) -> list[Json]:
    """A new endpoint works only after this run; until then the last one does."""
    if keys and recorded.kubeconfig and server_of(recorded.kubeconfig) != server_of(final):
        return [certs.admin_kubeconfig(keys, server_of(recorded.kubeconfig)), final]
    return [final]


def _own(keys: certs.Keys) -> str:
    """The CA outlives a lost etcd, and so must the owner mark."""
    return fingerprint(keys[certs.CA].certificate, 12)


def _existing_owner(found: survey.PlaneFacts | CannotRun | None, doc: Document) -> str:
    if isinstance(found, CannotRun):
        raise found
    if found is None or found.empty:
        message = "This kubeconfig leads to a cluster that is not a Karmada control plane."
        fix = "Name Karmada's own API server, not the cluster that hosts it."
        raise Refused(Problem(doc.at("kubeconfig"), message, fix))
    return fingerprint(found.identity, 12)


def _is_repair(
    now: Situation, install: plan.Install, found: survey.PlaneFacts | CannotRun | None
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
    return joining.gaps(joining.Link(current), now.joined(member.name))


def _removal(recorded: Recorded) -> PreparedControlPlane:
    prepared = PreparedControlPlane(notes=list(_leavers(recorded, {})))
    if recorded.host:
        fate = "is deleted" if recorded.host.delete_volume else "stays"
        prepared.notes.append(
            f"Karmada is uninstalled from {recorded.host.cluster}. etcd's volume {fate}."
        )
    if not recorded.kubeconfig:
        return prepared
    found = survey.read_control_plane([recorded.kubeconfig], None)
    if isinstance(found, CannotRun):
        if leaving.gives_up():
            return prepared
        fix = f"If it is gone for good, run again with {leaving.GIVE_UP}=true."
        raise CannotRun(*found.problems, Problem(None, "The control plane must answer.", fix))
    return replace(prepared, kubeconfig=None if found.empty else found.kubeconfig)


def _leavers(recorded: Recorded, members: Mapping[str, Membership]) -> Iterator[str]:
    for name, member in recorded.members.items():
        if name in members:
            continue
        if member.adopted:
            yield f"{name} leaves the stack and stays joined, as it was before."
        else:
            yield f"{name} is unjoined. Everything in it keeps running."
