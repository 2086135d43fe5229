"""The changes to a control plane or its members that are refused, given state and live facts."""

import shlex
from collections.abc import Collection, Iterator

from moorage.base.document import Document
from moorage.base.problems import Problem, warning
from moorage.base.stack_state import StackState
from moorage.kube import karmada_api
from moorage.kube.marks import GIVE_UP
from moorage.model.control_plane import karmada_versions
from moorage.model.control_plane.plane_config import ControlPlaneConfig
from moorage.plan.control_plane import member_rbac
from moorage.plan.control_plane.cluster_object import adoption_differences
from moorage.plan.control_plane.facts import HostFacts, Situation, owner_mark
from moorage.plan.control_plane.helm_values import volume_claim
from moorage.plan.control_plane.record import PlaneRecord, server_of
from moorage.plan.resource_names import CONTROL_PLANE, RELEASE_RESOURCE

_TWO_RUNS = "Remove `join`, run `pulumi up`, then join again. Its workloads keep running."
_MOVE = (
    "Set the federated workloads to `managed`, remove the control plane and run `pulumi up`; "
    "then add the new one. No pod restarts."
)


def moves(config: ControlPlaneConfig, recorded: PlaneRecord, doc: Document) -> Iterator[Problem]:
    """Refuse to move a control plane. This needs no live facts, and comes before any read."""
    if recorded.host and config.kubeconfig:
        message = (
            f"This stack installed Karmada on {recorded.host.cluster}, and would uninstall it."
        )
        yield Problem("control-plane-moved", CONTROL_PLANE, doc.at("kubeconfig"), message, _MOVE)
    elif recorded.host and recorded.host.cluster != config.host:
        message = f"The control plane runs on {recorded.host.cluster}, and cannot move."
        yield Problem("control-plane-moved", CONTROL_PLANE, doc.at("host"), message, _MOVE)
    elif recorded.kubeconfig and not recorded.host and not config.kubeconfig:
        message = "This stack uses a Karmada that exists, and would leave its objects there."
        yield Problem("control-plane-moved", CONTROL_PLANE, doc.at("host"), message, _MOVE)


def lost_host(recorded: PlaneRecord, state: StackState) -> Iterator[Problem]:
    """Say how to finish removing a control plane that does not answer, if its host is gone too."""
    release = state.entries.get(RELEASE_RESOURCE)
    if release and recorded.host:
        message = (
            f"If {recorded.host.cluster} is gone for good, this run fails at its end, "
            "since Pulumi cannot delete a Helm release there."
        )
        fix = f"Then run `pulumi state delete {shlex.quote(release.urn)}`, and `up` once more."
        yield warning("unreachable", CONTROL_PLANE, None, message, fix)


def skips(
    config: ControlPlaneConfig,
    members: Collection[str],
    skipped: Collection[str],
    recorded: PlaneRecord,
    doc: Document,
) -> Iterator[Problem]:
    for name in skipped:
        if name == config.host:
            message = f"{name} hosts the control plane, and cannot be skipped."
            fix = (
                "Restore the route to it. Until then the members keep running: raise their counts "
                "with `kubectl scale`, which Karmada undoes when it returns."
            )
            yield Problem("skipped-cluster", name, doc.at(name, "skip"), message, fix)
        elif name in members and name not in recorded.members:
            message = f"{name} cannot join while it is skipped."
            yield Problem(
                "skipped-cluster",
                name,
                doc.at(name, "skip"),
                message,
                "Remove `join` until it can be reached.",
            )


def refusals(now: Situation) -> Iterator[Problem]:
    if now.config.kubeconfig and not now.readable:
        message = "This kubeconfig leads to a cluster that is not a Karmada control plane."
        fix = "Name Karmada's own API server, not the cluster that hosts it."
        yield Problem("not-karmada", CONTROL_PLANE, now.doc.at("kubeconfig"), message, fix)
        return
    if now.host:
        yield from _install(now, now.host)
        yield from _upgrade(now)
        yield from _storage(now)
        yield from _endpoint(now)
    yield from _joined_twice(now)
    for name in now.members:
        if name in now.recorded.members:
            yield from _stays(now, name)
        if now.is_adopted(name):
            yield from _adoption(now, name)
        elif (
            name not in now.recorded.members
            or now.recorded.members[name].adopted
            or (now.is_rebuilt(name) and now.may_rejoin)
        ):
            yield from _newcomer(now, name)


def _install(now: Situation, host: HostFacts) -> Iterator[Problem]:
    place, name = now.doc.at("host"), now.config.host
    # With its footprint in state, the release is ours, from a run that was cut short.
    if host.has_release and not (now.recorded.release or now.recorded.host or now.reclaimed):
        message = f"{name} runs a Karmada that this stack has no record of."
        fix = (
            "Use it with `controlPlane: {kubeconfig: ...}`, or choose another host. If this stack "
            "installed it and its state was lost, set `reclaim: true` for one run."
        )
        yield Problem("unknown-karmada", CONTROL_PLANE, place, message, fix)
    elif now.recorded.release and not host.has_release:
        message = f"The release {karmada_api.RELEASE} is in the state, but no longer on {name}."
        fix = f"Run `{GIVE_UP}=true pulumi refresh`; `pulumi up` then installs it again."
        yield Problem("release-missing", CONTROL_PLANE, place, message, fix)


def _upgrade(now: Situation) -> Iterator[Problem]:
    wanted, recorded = now.config.version, now.recorded
    # What runs counts, not what was last tried: a failed upgrade can be taken back.
    running = now.plane and now.plane.version
    if not running and recorded.release and recorded.release.deployed:
        running = recorded.release.version
    parts = {
        "The control plane": running or "",
        **{f"The agent of {n}": a.version for n, a in recorded.agents.items() if n in now.members},
    }
    for part, version in parts.items():
        if step := karmada_versions.next_step(version, wanted):
            message = (
                f"{part} runs {version}. Karmada moves up one minor release at a time and never "
                f"back, so it cannot go to {wanted}."
            )
            yield Problem(
                "karmada-upgrade",
                CONTROL_PLANE,
                now.doc.at("version"),
                message,
                f"Use a {step} release.",
            )
            return


def _storage(now: Situation) -> Iterator[Problem]:
    if not now.recorded.release:
        return
    etcd = now.recorded.release.values.get("etcd", {})
    before, wanted = etcd.get("internal", {}).get("pvc", {}), volume_claim(now.config)
    for key, value_key in (("size", "size"), ("className", "storageClass")):
        if (was := before.get(value_key, "")) != wanted[value_key]:
            message = f"etcd's StatefulSet cannot change its {key}, which is {was or 'unset'}."
            fix = "Put it back. For more room, expand the claim etcd-data-etcd-0 itself."
            yield Problem(
                "etcd-storage-fixed", CONTROL_PLANE, now.doc.at("storage", key), message, fix
            )
    if etcd.get("mode", "internal") != now.config.values.get("etcd", {}).get("mode", "internal"):
        message = "Changing etcd.mode would leave the control plane's data behind."
        yield Problem(
            "etcd-storage-fixed",
            CONTROL_PLANE,
            now.doc.at("values", "etcd", "mode"),
            message,
            _MOVE,
        )


def _endpoint(now: Situation) -> Iterator[Problem]:
    before = now.recorded.kubeconfig
    leavers = ", ".join(sorted(now.recorded.members.keys() - now.members.keys()))
    if leavers and before and server_of(before) != now.config.endpoint:
        message = f"{leavers} would leave through {server_of(before)}, which this run gives up."
        yield Problem(
            "two-runs",
            CONTROL_PLANE,
            now.doc.at("endpoint"),
            message,
            "Make the two changes in two runs.",
        )


def _joined_twice(now: Situation) -> Iterator[Problem]:
    live = now.plane.clusters if now.plane else {}
    known = {member.cluster_id: name for name, member in now.recorded.members.items()}
    known |= {cluster["spec"].get("id"): name for name, cluster in live.items()}
    for name, facts in now.facts.items():
        if (first := known.setdefault(facts.cluster_id, name)) == name:
            continue
        if first in now.members:
            fix = "Point one of them at another cluster, or remove its `join`."
        else:
            fix = f'Call it "{first}". To rename it, unjoin {first} in a run of its own first.'
        message = f"{name} is the same cluster as the member {first}, and cannot join twice."
        yield Problem("same-cluster", name, now.clusters_doc.at(name, "join"), message, fix)


def _stays(now: Situation, name: str) -> Iterator[Problem]:
    before, place = now.recorded.members[name], now.clusters_doc.at(name, "join")
    if now.is_rebuilt(name) and not now.may_rejoin:
        message = f"{name} now leads to another cluster than the one that joined under this name."
        yield Problem(
            "another-cluster",
            name,
            place,
            message,
            f"Check its kubeconfig. If it was replaced: {_TWO_RUNS}",
        )
    if before.sync_mode.lower() != now.members[name].join:
        message = f"{name} joined by {before.sync_mode.lower()}, and cannot switch in place."
        yield Problem("join-mode-fixed", name, place, message, _TWO_RUNS)


def _adoption(now: Situation, name: str) -> Iterator[Problem]:
    live = now.joined(name)
    if live is None or (name in now.recorded.members and not now.is_rebuilt(name)):
        return
    if live["spec"].get("id", now.facts[name].cluster_id) != now.facts[name].cluster_id:
        message = f"The control plane has a member {name} already, which is another cluster."
        fix = "Check its kubeconfig, or rename it."
        if now.is_rebuilt(name):
            fix = "moorage did not join it. Unjoin it and join the new cluster with `karmadactl`."
        yield Problem("another-cluster", name, now.clusters_doc.at(name), message, fix)
    for key, declared, found in adoption_differences(now.members[name], live):
        message = (
            f"{name} has joined already, and its {key} is {_shown(found)} in the control plane "
            f"but {_shown(declared)} here. Adoption changes nothing."
        )
        fix = "Write what is live, run `pulumi up`, then make the change."
        yield Problem(
            "member-differs", name, now.clusters_doc.at(name, *key.split(".", 1)), message, fix
        )


def _newcomer(now: Situation, name: str) -> Iterator[Problem]:
    facts, place = now.facts[name], now.clusters_doc.at(name, "join")
    ours = (member_rbac.push_account(name), member_rbac.IMPERSONATOR)
    signs = [
        f"ServiceAccount {karmada_api.CLUSTER_NAMESPACE}/{account}"
        for account, owner in facts.accounts.items()
        if owner != now.owner or account not in ours
    ]
    rejoins = (live := now.joined(name)) is not None and owner_mark(live) == now.owner
    if facts.runs_agent and name not in now.recorded.agents and not rejoins:
        signs.append(f"Deployment {karmada_api.SYSTEM_NAMESPACE}/{karmada_api.AGENT_RELEASE}")
    if signs:
        message = f"{name} belongs to another Karmada: it holds {', '.join(signs)}."
        fix = "Unjoin it there, or delete these if that control plane is gone."
        yield Problem("other-karmada", name, place, message, fix)
    elif now.host is None and now.members[name].join == "pull":
        message = f"moorage cannot sign a certificate for {name}: this Karmada's CA is not ours."
        fix = "Join it with `karmadactl register`, and it is adopted; or use `join: push`."
        yield Problem("cannot-sign", name, place, message, fix)


def _shown(value: object) -> str:
    return "unset" if value is None else f'"{value}"' if isinstance(value, str) else str(value)
