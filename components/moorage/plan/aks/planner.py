"""The plan for one cluster: a pure function of the files, the last applied state and Azure."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from moorage.base.problems import Json
from moorage.model.aks import kubernetes_versions
from moorage.model.aks.declared_cluster import AksModel
from moorage.model.aks.sdk_types import API_VERSION, POOL_LIST, pool_shape, settings_shape
from moorage.model.aks.sensitive import proxy_logins
from moorage.model.aks.spec import PoolSpec, Spec
from moorage.plan.aks import guard_settings, immutable_fields, node_effects, stored_inputs
from moorage.plan.aks.azure_owned import BOUNDS, cluster_differences, pool_differences
from moorage.plan.aks.differences import Findings
from moorage.plan.aks.facts import Described, LiveCluster
from moorage.plan.aks.guard_settings import Objection
from moorage.plan.aks.record import AksHistory, AksRecord, cluster_name, pool_name
from moorage.plan.aks.three_way import SettingDifference, overlay

AksAction = Literal["import", "keep", "update", "create"]


@dataclass(frozen=True)
class AksStep:
    action: AksAction
    inputs: Json
    deleted_on_removal: bool
    ignored: tuple[str, ...] = ("*",)
    """Unless there is something to write, the provider gets back the inputs that it stored."""


@dataclass
class ClusterPlan:
    live: LiveCluster = field(repr=False)
    findings: Findings
    pools_after: dict[str, Json]
    """Every pool once the run is over, also those that the spec does not name."""
    cluster: AksStep | None = None
    """None for an observed cluster."""
    pools: dict[str, AksStep] = field(default_factory=dict)
    """In the order in which they are written, one after another."""
    record: AksRecord = field(default_factory=AksRecord)


def plan_cluster(model: AksModel, live: LiveCluster, history: AksHistory) -> ClusterPlan:
    """Refusals are returned, under `findings.problems`."""
    findings = Findings(model)
    plan = ClusterPlan(live, findings, {name: pool.settings for name, pool in live.pools})
    if history.cluster and history.cluster.id.lower() != model.config.cluster_id.key:
        message = f"this name stands for {history.cluster.id}, and id now names another cluster."
        findings.refuse(None, Objection((), message, "Give the other cluster a name of its own."))
    elif model.config.mode == "observed" or model.spec is None:
        _observe(plan, model, history)
    elif logins := proxy_logins(live.settings):
        message = "its proxy URL holds a credential, which Pulumi would store unencrypted."
        fix = "Use `mode: observed`, or a proxy that needs no credential in its URL."
        findings.refuse(None, Objection(logins[0], message, fix))
    else:
        _Manager(plan, model, model.spec, history).run()
    affected = {effect.pool for effect in findings.effects}
    for pool in (None, *plan.pools):
        if pool not in affected:
            findings.note(pool, "unchanged", "stays as it is.")
    for pool, each in ((None, live), *live.pools):
        if each.provisioning_state.lower() == "failed":
            fix = "Find the reason in its activity log; `az aks update` tries again."
            findings.warn(pool, (), "its last operation in Azure failed.", fix)
    return plan


def _observe(plan: ClusterPlan, model: AksModel, history: AksHistory) -> None:
    findings, live = plan.findings, plan.live
    if cluster_name(model.name) in history.deleted_on_removal:
        message = "`deletionPolicy: delete` is in force, so leaving `managed` would delete it."
        fix = "Apply `mode: managed` with `deletionPolicy: retain` first."
        findings.refuse(None, Objection((), message, fix))
    elif history.cluster:
        findings.note(None, "releases", "becomes observed. It stays as it is, with its pools.")
    if model.spec is None:
        return
    findings.report(None, cluster_differences(model.spec.settings, model.spec.settings, live))
    live_pools = dict(live.pools)
    for name, pool in model.pools.items():
        if name in live_pools:
            findings.report(name, pool_differences(pool, pool, live_pools[name], live))
        else:
            findings.drifted(name, (), "it is in the spec, and not in Azure.")
    for name in sorted(live_pools.keys() - model.pools.keys()):
        findings.drifted(name, (), "it is in Azure, and not in the spec.")


class _Manager:
    """Fills in the plan of a managed cluster."""

    def __init__(
        self,
        plan: ClusterPlan,
        model: AksModel,
        spec: Spec,
        history: AksHistory,
    ) -> None:
        self.plan, self.model, self.spec, self.history = plan, model, spec, history
        self.findings, self.live = plan.findings, plan.live
        self.live_pools = dict(plan.live.pools)
        self.blanks = dict(history.record.blanks)
        self.control_plane = plan.live.version
        self.upgrading = False
        self.writes = False

    def run(self) -> None:
        self.plan.cluster = self.cluster_step()
        steps = {name: self.pool_step(name, pool) for name, pool in self.spec.pools.items()}
        # System pools first, so that one of them exists at every moment of the run.
        for name in sorted(
            steps, key=lambda n: (not guard_settings.is_system(self.spec.pools[n].settings), n)
        ):
            if step := steps[name]:
                self.plan.pools[name] = step
        for name in sorted((self.live_pools.keys() | self.history.pools.keys()) - steps.keys()):
            self.unnamed_pool(name)
        self.judge_pools_together()
        if self.writes:
            self.findings.refuse(None, *guard_settings.judge_condition(self.live))
        record = self.history.record
        resources = {cluster_name(self.model.name), *(pool_name(self.model.name, n) for n in steps)}
        self.plan.record = AksRecord(
            self.spec.settings,
            self.model.pools,
            record.import_id if self.history.cluster else str(self.model.config.cluster_id),
            {name: keys for name, keys in self.blanks.items() if keys and name in resources},
        )

    def cluster_step(self) -> AksStep:
        findings, live, wanted = self.findings, self.live, self.spec.settings
        stored, applied = self.history.cluster, self.history.record.cluster
        deletes = self.model.config.deletion_policy == "delete"
        if deletes and cluster_name(self.model.name) not in self.history.deleted_on_removal:
            listing = node_effects.what_goes_and_stays(live, sorted(self.live_pools))
            message = f"from now on, removing it or `pulumi destroy` deletes it.\n{listing}"
            findings.warn(None, (), message)
        as_it_is = {**live.settings, POOL_LIST: live.pool_list}
        if stored is None or applied is None:
            findings.require_none(None, cluster_differences(wanted, wanted, live))
            findings.note(None, "adopts", "is adopted. Nothing is written to Azure.")
            return AksStep("keep" if stored else "import", as_it_is, deletes)
        changes = findings.accept(None, cluster_differences(applied, wanted, live))
        if not changes:
            return AksStep("keep", as_it_is, deletes)
        body = overlay(as_it_is, changes)
        findings.refuse(None, *guard_settings.judge_cluster(changes, live, body))
        findings.note_changes(None, node_effects.of_cluster(changes, live))
        if any(each.path == ("kubernetesVersion",) for each in changes):
            self.control_plane, self.upgrading = body["kubernetesVersion"], True
        for setting in self.spec.unknown_settings:
            message = f"this write uses API version {API_VERSION}, which lacks {setting}."
            findings.warn(None, ("unknownSettings",), message, "Check afterwards that it was kept.")
        self.refuse_stale(None, stored_inputs.stale_pool_list(stored, live))
        return self.update(None, body, changes, stored, live, deletes)

    def pool_step(self, name: str, pool: PoolSpec) -> AksStep | None:
        findings, wanted = self.findings, pool.settings
        live, stored = self.live_pools.get(name), self.history.pools.get(name)
        applied = self.history.record.pools.get(name)
        if live is None:
            return self.absent_pool(name, pool)
        if stored is None or applied is None:
            findings.require_none(name, pool_differences(wanted, wanted, live, self.live))
            if stored is None:
                findings.note(name, "adopts", "is adopted. Nothing is written to Azure.")
            return AksStep("keep" if stored else "import", live.settings, pool.deletes)
        changes = findings.accept(name, pool_differences(applied, wanted, live, self.live))
        if not changes:
            return AksStep("keep", live.settings, pool.deletes)
        body = overlay(live.settings, changes)
        if not body.get("enableAutoScaling"):
            body = {key: value for key, value in body.items() if key not in BOUNDS or key in wanted}
        findings.refuse(name, *guard_settings.judge_pool(changes, live, body, self.control_plane))
        findings.note_changes(name, node_effects.of_pool(changes, live))
        self.plan.pools_after[name] = body
        return self.update(name, body, changes, stored, live, pool.deletes)

    def absent_pool(self, name: str, pool: PoolSpec) -> AksStep | None:
        findings, record = self.findings, self.history.record
        if record.cluster is None:
            message = "it is not in Azure, and adopting changes nothing."
            findings.refuse(name, Objection((), message, "Add the pool after the import."))
            return None
        if name in record.pools or name in self.history.pools:
            word = findings.word("overwrite", name, pool.settings)
            if not findings.allows(word):
                fix = (
                    "Remove it from the spec. To create it again, run `pulumi refresh` and add "
                    f"{word} to the cluster's allow list."
                )
                findings.drifted(name, (), "it was deleted outside Pulumi, and stays deleted.", fix)
                return None
            if name in self.history.pools:
                self.refuse_stale(name, ["the pool"])
        body = dict(pool.settings)
        if pool.follows_control_plane and not self.upgrading:
            body["orchestratorVersion"] = self.live.settings["kubernetesVersion"]
        findings.refuse(
            name, *guard_settings.judge_new_pool(name, body, self.live, self.control_plane)
        )
        if body.get("enableAutoScaling"):
            body["count"] = body.get("minCount", 0)
        count = node_effects.nodes(node_effects.size(body))
        findings.note(name, "creates", f"is created with {count} of {body.get('vmSize')}.")
        self.plan.pools_after[name] = body
        self.writes = True
        self.blanks[pool_name(self.model.name, name)] = stored_inputs.blanks_of(body)
        return AksStep("create", body, pool.deletes, ignored=())

    def unnamed_pool(self, name: str) -> None:
        findings, live = self.findings, self.live_pools.get(name)
        if live is None:
            findings.note(name, "releases", "is gone from Azure, and leaves the stack.")
        elif name not in self.history.pools:
            fix = "To manage it, add it to the spec as it is."
            findings.warn(name, (), "it is in Azure and not in the spec, and is left alone.", fix)
        elif pool_name(self.model.name, name) in self.history.deleted_on_removal:
            count = node_effects.size(live.settings)
            nodes = node_effects.nodes(count)
            text = f"is DELETED with its {nodes}, and their pods restart elsewhere."
            findings.note(name, "deletes", text, count)
            del self.plan.pools_after[name]
            self.writes = True
        else:
            findings.note(
                name,
                "releases",
                "leaves the stack and keeps running. To delete it, apply `deletionPolicy: delete` "
                "to it before you remove it.",
            )

    def judge_pools_together(self) -> None:
        findings, after = self.findings, self.plan.pools_after
        had_system = any(
            guard_settings.is_system(pool.settings) for pool in self.live_pools.values()
        )
        if had_system and not any(map(guard_settings.is_system, after.values())):
            fix = "Add another pool with `mode: System`."
            findings.refuse(None, Objection(("pools",), "no system pool would remain.", fix))
        created = after.keys() - self.live_pools.keys()
        if created and len(created) + len(self.live_pools) > self.live.max_pools:
            message = f"Azure allows this cluster {self.live.max_pools} pools."
            findings.refuse(None, Objection(("pools",), message, "Delete one in an earlier run."))
        for name, pool in after.items():
            before = self.live_pools[name].settings if name in self.live_pools else {}
            if guard_settings.is_system(pool) and _least_nodes(pool) == 1 != _least_nodes(before):
                findings.warn(name, (), "one node is below the two that AKS advises a system pool.")
            version = pool.get("orchestratorVersion")
            if self.upgrading and kubernetes_versions.is_newer(self.control_plane, version):
                message = f"it stays at {version}, behind the control plane's {self.control_plane}."
                fix = "Raise its orchestratorVersion, or remove that line to have it follow."
                findings.warn(name, ("orchestratorVersion",), message, fix)

    def update(
        self,
        pool: str | None,
        body: Json,
        changes: Sequence[SettingDifference],
        stored: Described,
        live: Described,
        deletes: bool,
    ) -> AksStep:
        self.writes = True
        resource = pool_name(self.model.name, pool) if pool else cluster_name(self.model.name)
        replacing = immutable_fields.POOL_REPLACING if pool else immutable_fields.CLUSTER_REPLACING
        shape = pool_shape() if pool else settings_shape()
        self.refuse_stale(
            pool, stored_inputs.stale_fields(replacing, stored.settings, live.settings)
        )
        last_blanks = self.blanks.get(resource, [])
        request = stored_inputs.noticeable(body, changes, stored.settings, last_blanks, shape)
        if request is None:
            self.refuse_stale(pool, [change.field for change in changes])
        self.blanks[resource] = stored_inputs.blanks_of(request or body)
        pinned = stored_inputs.pinned(replacing, stored.settings, live.settings)
        return AksStep("update", request or body, deletes, pinned)

    def refuse_stale(self, pool: str | None, stale: list[str]) -> None:
        if stale:
            message = f"{', '.join(stale)} changed in Azure since Pulumi last read it."
            fix = "Run `pulumi refresh` on its own, then run again."
            self.findings.refuse(pool, Objection((), message, fix))


def _least_nodes(pool: Json) -> int | None:
    return pool.get("minCount" if pool.get("enableAutoScaling") else "count")
