"""The entries of `moorage:workloads` for what discovery found."""

from collections.abc import Collection
from dataclasses import dataclass

from moorage.base.problems import CannotRun, Json, Problem
from moorage.discovery.folding import Folded, can_become, fold, override_for
from moorage.discovery.grouping import Group
from moorage.discovery.inventory import Inventory
from moorage.kube.comparing import differences
from moorage.kube.objects import Ref, cluster_scoped, replicas, with_replicas
from moorage.kube.patching import same
from moorage.kube.retention import retained
from moorage.kube.writers import KUBECTL, Owner
from moorage.model.division import divide
from moorage.model.rendering import variant
from moorage.model.stack import Declared
from moorage.model.workload_config import Mode, WorkloadConfig


@dataclass(frozen=True)
class Found:
    """A new workload."""

    group: Group
    folded: Folded
    owners: list[Owner]
    """The tools, other than kubectl, that write it today."""
    controllers: list[str]
    """Those that write fields of it which Karmada would erase."""

    @property
    def mode(self) -> Mode:
        return "observed" if self.owners or self.controllers else "managed"

    @property
    def writers(self) -> list[str]:
        return [*map(str, self.owners or [KUBECTL]), *self.controllers]

    @property
    def differing(self) -> list[str]:
        """The clusters whose copies are not the template."""
        return list(self.folded.overrides)

    def entry(self, manifests: object, mode: str) -> Json:
        overrides = {"overrides": self.folded.overrides} if self.folded.overrides else {}
        whole = {r.typed for r in self.group if not (r.namespace or cluster_scoped(r.kind))}
        return {
            "manifests": manifests,
            **({"clusterScoped": sorted(whole)} if whole else {}),
            "mode": mode,
            "placement": self.folded.placement,
            **overrides,
        }


@dataclass(frozen=True)
class Extension:
    """What adds a cluster to a declared workload as it runs there."""

    cluster: str
    override: Json
    weight: int | None = None
    """Also what the total grows by."""


def found_in(inventory: Inventory, group: Group) -> Found:
    copies = {ref: inventory.bodies(ref) for ref in group}
    owners = sorted({o for ref in group for o in inventory.owners(ref)} - {KUBECTL}, key=str)
    controllers = {
        each.writer
        for ref in group
        for copy in inventory.copies[ref].values()
        for each in copy.controlled
        if not retained(copy.body, each.path)
    }
    found = Found(group, fold(copies, inventory.autoscaled), owners, sorted(controllers))
    _verify(found, copies)
    return found


def extension(declared: list[Declared], inventory: Inventory, cluster: str) -> Extension | str:
    """Or why it has to be done by hand."""
    config = declared[0].workload.config
    if config.helm or config.kustomize:
        return "its objects come from a chart or an overlay"
    if missing := [
        each.ref for each in declared if cluster not in inventory.copies.get(each.ref, {})
    ]:
        return f"{cluster} lacks its {missing[0]}"
    if not config.placement or config.placement.cluster_labels is not None or config.scheduling:
        return "its placement or its scheduling goes by rules"
    if declared[0].workload.override_keys(cluster):
        return f"it has overrides for {cluster} already"
    bodies = {each.ref: inventory.copies[each.ref][cluster].body for each in declared}
    templates = {each.ref: each.template for each in declared}
    for ref, template in templates.items():
        if not (ref.built_in or can_become(template, bodies[ref])):
            return f"no override can say what {ref} holds there"
    scalable = [each for each in declared if replicas(each.template) is not None]
    if len(scalable) > 1:
        return "several of its objects scale"
    if (weights := config.placement.weights) is None:
        return Extension(cluster, override_for(templates, bodies, weighted=False))
    if config.replicas is not None or config.target_namespace:
        return "its total is this environment's own"
    count = replicas(bodies[scalable[0].ref])
    if (
        not count
        or sum(weights.values()) != replicas(scalable[0].template)
        or "=" in "".join(weights)
    ):
        return "its weights are not its replica counts"
    return Extension(cluster, override_for(templates, bodies, weighted=True), count)


def unplaced(declared: list[Declared], inventory: Inventory, among: Collection[str]) -> list[str]:
    """The clusters in which a declared workload runs, and which its placement does not name."""
    head = next((each for each in declared if replicas(each.template) is not None), declared[0])
    placed = {name for each in declared for name in each.variants}
    return [
        name for name in inventory.copies.get(head.ref, {}) if name in among and name not in placed
    ]


def _verify(found: Found, copies: dict[Ref, dict[str, Json]]) -> None:
    """Rendering has to give each live copy back, or a takeover would change it."""
    config = WorkloadConfig.model_validate(found.entry("-", "managed"))
    weights = found.folded.placement.get("weights")
    for ref, bodies in copies.items():
        template = found.folded.templates[ref]
        total = replicas(template)
        shares = divide(total, weights)[0] if weights and total is not None else {}
        for cluster, body in bodies.items():
            rendered = variant(template, config, [cluster] * (cluster in config.overrides), False)
            rendered = with_replicas(rendered, shares[cluster]) if shares else rendered
            wrong = [each.describe() for each in differences(rendered, body)]
            if not (wrong or ref.built_in or same(rendered, body)):
                wrong = ["it has a null that another copy lacks, and in a patch null removes"]
            if wrong:
                message = f"{ref} in {cluster} cannot be written as an override: {wrong[0]}."
                fix = f"Make the copies alike there, or leave it out with --skip '{ref}'."
                raise CannotRun(Problem("cannot-fold", str(ref), None, message, fix))
