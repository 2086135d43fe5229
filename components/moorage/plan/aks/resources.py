"""Plan one resource in Azure: a managed cluster's own settings, or one of its pools."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from moorage.base.findings import Findings
from moorage.base.problems import Json, Problem
from moorage.model.aks.declared_cluster import AksModel
from moorage.model.aks.sdk_types import API_VERSION, POOL_LIST, pool_shape, settings_shape
from moorage.model.aks.spec import PoolSpec, Spec
from moorage.plan.aks import stored_inputs
from moorage.plan.aks.azure_owned import BOUNDS, cluster_differences, pool_differences
from moorage.plan.aks.facts import Described, LiveCluster
from moorage.plan.aks.field_classes import CLUSTER_REPLACING, POOL_REPLACING
from moorage.plan.aks.guard_drift import guard_adoption, guard_azure_drift, to_write
from moorage.plan.aks.guard_settings import guard_cluster, guard_new_pool, guard_pool
from moorage.plan.aks.node_effects import AksChange, machines, nodes, of_cluster, of_pool, size
from moorage.plan.aks.record import AksHistory
from moorage.plan.aks.subject import Subject
from moorage.plan.aks.three_way import SettingDifference, against_any, overlay

AksAction = Literal["import", "keep", "update", "create"]
_ADOPTED = "is adopted. Nothing is written to Azure."


@dataclass(frozen=True)
class AksStep:
    action: AksAction
    inputs: Json
    deleted_on_removal: bool
    ignored: tuple[str, ...] = ("*",)
    """Unless there is something to write, the provider gets back the inputs that it stored."""

    @property
    def writes(self) -> bool:
        return self.action in ("update", "create")


@dataclass(frozen=True)
class ResourcePlan:
    step: AksStep | None = None
    changes: Sequence[AksChange] = ()
    findings: Findings = field(default_factory=Findings)


def plan_settings(
    model: AksModel, spec: Spec, live: LiveCluster, history: AksHistory
) -> ResourcePlan:
    """Plan the cluster itself. Its request carries the pools as they run."""
    subject, stored, applied = Subject(model), history.cluster, history.record.cluster
    as_it_is = {**live.settings, POOL_LIST: live.pool_list}
    keep = AksStep(
        "keep" if stored else "import", as_it_is, model.config.deletion_policy == "delete"
    )
    if stored is None or applied is None:
        refusals = guard_adoption(subject, cluster_differences(spec.settings, spec.settings, live))
        return ResourcePlan(keep, [subject.change("adopts", _ADOPTED)], Findings.of(refusals))
    tried = history.failed.specs.get(subject.resource, [])
    found = against_any(cluster_differences(e, spec.settings, live) for e in (applied, *tried))
    drift = Findings.of(guard_azure_drift(subject, found))
    if not ((edits := to_write(subject, found)) or tried):
        return ResourcePlan(keep, findings=drift)
    body = overlay(as_it_is, edits)
    step, stale = _update(subject, replace(keep, inputs=body), edits, stored, live, history)
    findings = Findings.of(
        drift,
        subject.refusals(guard_cluster(edits, live, body)),
        _unknown_settings(subject, spec),
        _stale(subject, [*stored_inputs.stale_pool_list(stored, live), *stale]),
    )
    changes = [subject.change(*of_cluster(each, live), setting=each) for each in edits]
    return ResourcePlan(
        step, [*changes, *_retry(subject, history, size(*live.pool_list))], findings
    )


def plan_pool(
    subject: Subject, pool: PoolSpec, cluster: LiveCluster, history: AksHistory, upgrade: str | None
) -> ResourcePlan:
    """Plan a pool that the spec names. `upgrade` is the control plane's new version, if any."""
    name, wanted = str(subject.pool), pool.settings
    stored, applied = history.pools.get(name), history.record.pools.get(name)
    if (live := dict(cluster.pools).get(name)) is None:
        return _absent_pool(subject, pool, cluster, history, upgrade)
    keep = AksStep("keep" if stored else "import", live.settings, pool.deletes)
    tried = history.failed.specs.get(subject.resource, [])
    known = tried if applied is None else [applied, *tried]
    if stored is None or not known:
        refusals = guard_adoption(subject, pool_differences(wanted, wanted, live, cluster))
        adopted = [] if stored else [subject.change("adopts", _ADOPTED)]
        return ResourcePlan(keep, adopted, Findings.of(refusals))
    found = against_any(pool_differences(each, wanted, live, cluster) for each in known)
    drift = Findings.of(guard_azure_drift(subject, found))
    if not ((edits := to_write(subject, found)) or tried):
        return ResourcePlan(keep, findings=drift)
    body = overlay(live.settings, edits)
    if any(each.path == ("orchestratorVersion",) for each in edits):
        # Sent with a version, a snapshot is what to upgrade to. The old one is behind by now.
        body.pop("creationData", None)
    if not body.get("enableAutoScaling"):
        body = {key: value for key, value in body.items() if key not in BOUNDS or key in wanted}
    step, stale = _update(subject, replace(keep, inputs=body), edits, stored, live, history)
    refusals = subject.refusals(guard_pool(edits, live, body, upgrade or cluster.version))
    changes = [subject.change(*of_pool(each, live, body), setting=each) for each in edits]
    changes += _retry(subject, history, size(live.settings))
    return ResourcePlan(step, changes, Findings.of(drift, refusals, _stale(subject, stale)))


def plan_unnamed_pool(
    subject: Subject, live: Described | None, history: AksHistory
) -> ResourcePlan:
    """Plan a pool that Azure or the state has, and the spec does not."""
    if live is None:
        text = "is gone from Azure, and leaves the stack."
    elif subject.pool not in history.pools:
        message = "it is in Azure and not in the spec, and is left alone."
        fix = "To manage it, add it to the spec as it is."
        return ResourcePlan(
            findings=Findings.of([subject.warning("pool-not-in-spec", (), message, fix)])
        )
    elif subject.resource in history.deleted_on_removal:
        count = size(live.settings)
        text = f"is DELETED with its {nodes(count)}, and their pods restart elsewhere."
        return ResourcePlan(changes=[subject.change("deletes", text, count)])
    else:
        text = (
            "leaves the stack and keeps running. To delete it, apply `deletionPolicy: delete` "
            "to it before you remove it."
        )
    return ResourcePlan(changes=[subject.change("releases", text)])


def _absent_pool(
    subject: Subject, pool: PoolSpec, cluster: LiveCluster, history: AksHistory, upgrade: str | None
) -> ResourcePlan:
    name = str(subject.pool)
    if history.record.cluster is None:
        message, fix = (
            "it is not in Azure, and adopting changes nothing.",
            "Add the pool after the import.",
        )
        return ResourcePlan(
            findings=Findings.of([subject.refusal("aks-adoption-differs", (), message, fix)])
        )
    if name in history.record.pools or name in history.pools:
        message = "it was deleted outside Pulumi, and stays deleted."
        fix = "Remove it from the spec, or run `pulumi refresh` and have it created again."
        gone = subject.warning("deleted-outside", (), message, fix)
        if isinstance(judged := subject.judge("overwrite", [name, pool.settings], gone), Problem):
            return ResourcePlan(findings=Findings.of([judged]))
    body = dict(pool.settings)
    if pool.follows_control_plane and not upgrade:
        body["orchestratorVersion"] = cluster.settings["kubernetesVersion"]
    findings = Findings.of(
        _stale(subject, ["the pool"] if name in history.pools else []),
        subject.refusals(guard_new_pool(name, body, cluster, upgrade or cluster.version)),
    )
    if body.get("enableAutoScaling"):
        body["count"] = body.get("minCount", 0)
    sizes = body.get("vmSize") or " and ".join(machines(body))
    created = subject.change("creates", f"is created with {nodes(size(body))} of {sizes}.")
    return ResourcePlan(AksStep("create", body, pool.deletes, ignored=()), [created], findings)


def _update(
    subject: Subject,
    wanted: AksStep,
    edits: Sequence[SettingDifference],
    stored: Described,
    live: Described,
    history: AksHistory,
) -> tuple[AksStep, list[str]]:
    """The step that makes the provider send `wanted`, and the fields too stale for that."""
    replacing = POOL_REPLACING if subject.pool else CLUSTER_REPLACING
    shape = pool_shape() if subject.pool else settings_shape()
    blanks = history.record.blanks.get(subject.resource, [])
    # Without an edit, a request is needed only to get Azure out of a failed operation.
    needed = edits or live.provisioning_state.lower() != "succeeded"
    request = (
        stored_inputs.noticeable(wanted.inputs, edits, stored.settings, blanks, shape)
        if needed
        else wanted.inputs
    )
    stale = stored_inputs.stale_fields(replacing, stored.settings, live.settings)
    pinned = stored_inputs.pinned(replacing, stored.settings, live.settings)
    step = replace(wanted, action="update", inputs=request or wanted.inputs, ignored=pinned)
    return step, stale if request else [*stale, *(each.field for each in edits)]


def _retry(subject: Subject, history: AksHistory, count: int) -> list[AksChange]:
    """Announce the request that follows a failed one."""
    if subject.resource not in history.failed.specs:
        return []
    text = "is sent again, as it runs and with the spec, since the last run did not finish"
    if subject.resource in history.failed.reimaging:
        return [subject.change("reimages", f"{text}. That may go on REIMAGING its nodes.", count)]
    return [subject.change("updates", f"{text}.")]


def _stale(subject: Subject, stale: list[str]) -> Iterator[Problem]:
    if stale:
        message = f"{', '.join(stale)} changed in Azure since Pulumi last read it."
        yield subject.refusal(
            "stale-state", (), message, "Run `pulumi refresh` on its own, then run again."
        )


def _unknown_settings(subject: Subject, spec: Spec) -> Iterator[Problem]:
    for setting in spec.unknown_settings:
        message = f"this write uses API version {API_VERSION}, which lacks {setting}."
        fix = "Check afterwards that it was kept."
        yield subject.warning("unknown-aks-setting", ("unknownSettings",), message, fix)
