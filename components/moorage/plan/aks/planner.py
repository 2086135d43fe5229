"""The plan for one cluster: a pure function of the files, the last run's state and Azure."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from moorage.base.findings import Findings
from moorage.base.problems import Json, Problem
from moorage.kube.objects import dig
from moorage.model.aks import kubernetes_versions
from moorage.model.aks.declared_cluster import AksModel
from moorage.model.aks.sensitive import proxy_logins
from moorage.model.aks.spec import Spec
from moorage.plan.aks.azure_owned import cluster_differences, pool_differences
from moorage.plan.aks.facts import LiveCluster
from moorage.plan.aks.guard_drift import report_differences
from moorage.plan.aks.guard_settings import guard_condition, guard_pools_together, is_system
from moorage.plan.aks.node_effects import AksChange, size, what_goes_and_stays
from moorage.plan.aks.record import AksHistory, AksRecord, Attempt
from moorage.plan.aks.resources import AksStep, plan_pool, plan_settings, plan_unnamed_pool
from moorage.plan.aks.stored_inputs import blanks_of
from moorage.plan.aks.subject import Subject


@dataclass(frozen=True)
class ClusterPlan:
    model: AksModel = field(repr=False)
    live: LiveCluster = field(repr=False)
    findings: Findings
    changes: Sequence[AksChange] = ()
    cluster: AksStep | None = None
    """None for an observed cluster."""
    pools: Mapping[str, AksStep] = field(default_factory=dict)
    """In the order in which they are written, one after another."""
    record: AksRecord = field(default_factory=AksRecord)
    attempt: Attempt = field(default_factory=Attempt)

    @property
    def deleted_pools(self) -> list[str]:
        return [each.pool for each in self.changes if each.kind == "deletes" and each.pool]

    @property
    def pools_after(self) -> dict[str, Json]:
        """Every pool once the run is over, also those that the spec does not name."""
        kept = {n: pool.settings for n, pool in self.live.pools if n not in self.deleted_pools}
        return kept | {name: step.inputs for name, step in self.pools.items() if step.writes}

    @property
    def makes_nodes(self) -> bool:
        """Whether it makes a node for any pod that waits: node auto-provisioning."""
        settings = self.cluster.inputs if self.cluster else self.live.settings
        mode, sku = dig(settings, "nodeProvisioningProfile", "mode"), dig(settings, "sku", "name")
        return str(mode).lower() == "auto" or str(sku).lower() == "automatic"

    @property
    def drains(self) -> list[AksChange]:
        return [each for each in self.changes if each.drained or each.kind == "reimages"]


def plan_cluster(model: AksModel, live: LiveCluster, history: AksHistory) -> ClusterPlan:
    managed = model.spec if model.config.mode == "managed" else None
    if obstacle := next(_obstacles(Subject(model), live, history, bool(managed)), None):
        plan = ClusterPlan(model, live, Findings.of([obstacle]))
    else:
        plan = (
            _managed(model, managed, live, history) if managed else _observed(model, live, history)
        )
    return replace(plan, findings=Findings.of(plan.findings, _failed_operations(model, live)))


def _obstacles(
    subject: Subject, live: LiveCluster, history: AksHistory, managed: bool
) -> Iterator[Problem]:
    """Refuse a cluster that cannot be planned at all."""
    if history.cluster and history.cluster.id.lower() != subject.model.config.cluster_id.key:
        message = f"this name stands for {history.cluster.id}, and id now names another cluster."
        yield subject.refusal(
            "another-cluster", (), message, "Give the other cluster a name of its own."
        )
    if managed and (logins := proxy_logins(live.settings)):
        message = "its proxy URL holds a credential, which Pulumi would store unencrypted."
        fix = "Use `mode: observed`, or a proxy that needs no credential in its URL."
        yield subject.refusal("secret-in-clear", logins[0], message, fix)
    if not managed and subject.resource in history.deleted_on_removal:
        message = "`deletionPolicy: delete` is in force, so leaving `managed` would delete it."
        fix = "Apply `mode: managed` with `deletionPolicy: retain` first."
        yield subject.refusal("unasked-deletion", (), message, fix)


def _observed(model: AksModel, live: LiveCluster, history: AksHistory) -> ClusterPlan:
    released = Subject(model).change(
        "releases", "becomes observed. It stays as it is, with its pools."
    )
    findings = Findings.of(_observed_differences(model, model.spec, live) if model.spec else ())
    return ClusterPlan(model, live, findings, [released] if history.cluster else [])


def _observed_differences(model: AksModel, spec: Spec, live: LiveCluster) -> Iterator[Problem]:
    yield from report_differences(
        Subject(model), cluster_differences(spec.settings, spec.settings, live)
    )
    pools = dict(live.pools)
    for name in {**model.pools, **pools}:
        subject, wanted = Subject(model, name), model.pools.get(name)
        if wanted is not None and name in pools:
            yield from report_differences(
                subject, pool_differences(wanted, wanted, pools[name], live)
            )
        else:
            has, lacks = ("Azure", "the spec") if wanted is None else ("the spec", "Azure")
            yield subject.warning("observed-differs", (), f"it is in {has}, and not in {lacks}.")


def _managed(model: AksModel, spec: Spec, live: LiveCluster, history: AksHistory) -> ClusterPlan:
    own, live_pools = plan_settings(model, spec, live, history), dict(live.pools)
    edits = {each.setting.path: each.setting.wanted for each in own.changes if each.setting}
    upgrade = edits.get(("kubernetesVersion",))
    parts = {
        n: plan_pool(Subject(model, n), p, live, history, upgrade) for n, p in spec.pools.items()
    }
    for name in sorted((live_pools.keys() | history.pools.keys()) - parts.keys()):
        parts[name] = plan_unnamed_pool(Subject(model, name), live_pools.get(name), history)
    # System pools first, so that one of them exists at every moment of the run.
    order = sorted(spec.pools, key=lambda name: (not is_system(model.pools[name]), name))
    plan = ClusterPlan(
        model,
        live,
        Findings.of(own.findings, *(part.findings for part in parts.values())),
        tuple(change for part in (own, *parts.values()) for change in part.changes),
        own.step,
        {name: step for name in order if (step := parts[name].step)},
        _record(model, spec, history, {None: own.step, **{n: parts[n].step for n in spec.pools}}),
    )
    attempt = _attempt(plan, spec, history)
    return replace(
        plan,
        findings=Findings.of(plan.findings, _guard_whole(plan, history, upgrade)),
        record=replace(plan.record, attempt=attempt.number),
        attempt=attempt,
    )


def _attempt(plan: ClusterPlan, spec: Spec, history: AksHistory) -> Attempt:
    """What to store before the first write. Without a write, what is stored already."""
    specs = {}
    for pool, step in ((None, plan.cluster), *plan.pools.items()):
        if step and step.writes:
            name, own = (
                Subject(plan.model, pool).resource,
                plan.model.pools[pool] if pool else spec.settings,
            )
            specs[name] = [*(e for e in history.failed.specs.get(name, []) if e != own), own]
    if not specs:
        return history.attempt
    pools = {each.pool for each in plan.changes if each.kind == "reimages"}
    reimaging = sorted(Subject(plan.model, pool).resource for pool in pools)
    return Attempt(max(history.attempt.number, history.record.attempt) + 1, specs, reimaging)


def _record(
    model: AksModel, spec: Spec, history: AksHistory, steps: Mapping[str | None, AksStep | None]
) -> AksRecord:
    blanks = {}
    for pool, step in steps.items():
        name = Subject(model, pool).resource
        if (
            keys := blanks_of(step.inputs)
            if step and step.writes
            else history.record.blanks.get(name)
        ):
            blanks[name] = keys
    import_id = history.record.import_id if history.cluster else str(model.config.cluster_id)
    return AksRecord(spec.settings, model.pools, import_id, blanks)


def _guard_whole(plan: ClusterPlan, history: AksHistory, upgrade: str | None) -> Iterator[Problem]:
    """Judge what no single resource shows."""
    subject, live, before = Subject(plan.model), plan.live, dict(plan.live.pools)
    if (
        plan.cluster
        and plan.cluster.deleted_on_removal
        and subject.resource not in history.deleted_on_removal
    ):
        listing = what_goes_and_stays(live, sorted(before))
        message = f"from now on, removing it or `pulumi destroy` deletes it.\n{listing}"
        yield subject.warning("deletion-armed", (), message)
    yield from subject.refusals(guard_pools_together(live, plan.pools_after))
    if plan.deleted_pools or any(s and s.writes for s in (plan.cluster, *plan.pools.values())):
        yield from subject.refusals(guard_condition(live))
    for name, pool in plan.pools_after.items():
        own, version = Subject(plan.model, name), pool.get("orchestratorVersion")
        earlier = before[name].settings if name in before else {}
        if is_system(pool) and _least_nodes(pool) == 1 != _least_nodes(earlier):
            yield own.warning(
                "small-system-pool", (), "one node is below the two that AKS advises a system pool."
            )
        if kubernetes_versions.is_newer(upgrade, version):
            message = f"it stays at {version}, behind the control plane's {upgrade}."
            fix = "Raise its orchestratorVersion, or remove that line to have it follow."
            yield own.warning("pool-stays-behind", ("orchestratorVersion",), message, fix)


def _failed_operations(model: AksModel, live: LiveCluster) -> Iterator[Problem]:
    fix = "Find the reason in its activity log; `az aks update` tries again."
    for pool, each in ((None, live), *live.pools):
        if each.provisioning_state.lower() == "failed":
            yield Subject(model, pool).warning(
                "aks-failed", (), "its last operation in Azure failed.", fix
            )


def _least_nodes(pool: Json) -> int | None:
    return pool.get("minCount") if pool.get("enableAutoScaling") else size(pool)
