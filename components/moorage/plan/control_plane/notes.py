"""What the plan for a control plane says: its changes in words, and its warnings."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from moorage.base.problems import Problem, suggest, warning
from moorage.model.control_plane.plane_config import Membership
from moorage.plan.control_plane import certificates as certs
from moorage.plan.control_plane.facts import Situation
from moorage.plan.control_plane.record import PlaneRecord
from moorage.plan.control_plane.steps import Install
from moorage.plan.resource_names import CONTROL_PLANE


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


def member_notes(now: Situation, gaps: Mapping[str, list[str]]) -> Iterator[str]:
    yield from (
        f"{name}: moorage puts back {', '.join(gaps[name])}." for name in gaps if gaps[name]
    )
    for name, member in now.members.items():
        if name not in now.recorded.members:
            adopted = now.is_adopted(name)
            yield (
                f"{name} is adopted as it joined." if adopted else f"{name} joins by {member.join}."
            )
        elif now.is_rebuilt(name):
            yield _rejoin_note(now, name)


def _rejoin_note(now: Situation, name: str) -> str:
    if now.is_adopted(name):
        return f"{name} was rebuilt, and is adopted as it joined again."
    note = f"{name} was rebuilt, and joins again. The old cluster's workloads stay as they are."
    if name in now.recorded.agents:
        return f"{note} Its agent is scaled to 0, if that cluster answers."
    return note


def install_warnings(now: Situation, install: Install, time: datetime) -> Iterator[Problem]:
    config, host = now.config, now.host
    assert host
    if now.hides_its_data:
        message = "The control plane cannot be read, so this run only writes its release and stops."
        yield warning("repair-only", CONTROL_PLANE, now.doc.at(), message, "Then run again.")
    if certs.is_due(authority := install.keys[certs.CA], config, time):
        message = f"The control plane's CA expires on {authority.expires:%Y-%m-%d}."
        yield warning(
            "ca-expires",
            CONTROL_PLANE,
            now.doc.at(),
            message,
            "Move to a new control plane before then.",
        )
    for name, agent in install.agents.items():
        if agent.before and not (now.facts[name].runs_agent or now.is_rebuilt(name)):
            fix = "Run `pulumi refresh`; `pulumi up` then installs it again."
            yield warning(
                "release-missing",
                name,
                now.clusters_doc.at(name),
                f"The agent of {name} is gone.",
                fix,
            )
    if host.has_release or config.values.get("etcd", {}).get("mode") == "external":
        return
    wanted = config.storage.class_name
    if host.has_volume:
        message = f"{config.host} holds etcd's volume from an earlier Karmada, which is used again."
        fix = "For an empty start, delete the claim karmada-system/etcd-data-etcd-0 first."
        yield warning("etcd-volume", CONTROL_PLANE, now.doc.at("storage"), message, fix)
    elif wanted and wanted not in host.storage_classes:
        message = f'{config.host} has no StorageClass "{wanted}", so etcd may never start.'
        yield warning(
            "etcd-volume",
            CONTROL_PLANE,
            now.doc.at("storage", "className"),
            message,
            suggest(wanted, host.storage_classes),
        )
    elif not wanted and not any(host.storage_classes.values()):
        message = f"{config.host} has no default StorageClass, so etcd may never start."
        yield warning(
            "etcd-volume", CONTROL_PLANE, now.doc.at("storage"), message, "Set `storage.className`."
        )


def leaver_notes(recorded: PlaneRecord, members: Mapping[str, Membership]) -> Iterator[str]:
    for name, member in recorded.members.items():
        if name in members:
            continue
        if member.adopted:
            yield f"{name} leaves the stack and stays joined, as it was before."
        else:
            yield f"{name} is unjoined. Everything in it keeps running."
