"""The entries of `moorage:workloads` for what discovery found."""

from collections.abc import Collection
from dataclasses import dataclass

from moorage.base.problems import CannotRun, Json, Problem
from moorage.discovery.folding import Folded, fold, override_for
from moorage.discovery.grouping import Group
from moorage.discovery.inventory import Inventory
from moorage.kube.comparing import differences
from moorage.kube.objects import Ref, replicas, with_replicas
from moorage.kube.writers import KUBECTL, Owner
from moorage.model.division import divide
from moorage.model.rendering import variant
from moorage.model.stack import Declared
from moorage.model.workload_config import WorkloadConfig


@dataclass(frozen=True)
class Found:
    """A new workload."""

    group: Group
    folded: Folded
    owners: list[Owner]
    """The tools, other than kubectl, that write it today."""

    def entry(self, manifests: object, mode: str) -> Json:
        overrides = {"overrides": self.folded.overrides} if self.folded.overrides else {}
        return {
            "manifests": manifests,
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
    found = Found(group, fold(copies, inventory.autoscaled), owners)
    _verify(found, copies)
    return found


def extension(declared: list[Declared], inventory: Inventory, cluster: str) -> Extension | str:
    """Or why it has to be done by hand."""
    config = declared[0].workload.config
    if missing := [
        each.ref for each in declared if cluster not in inventory.copies.get(each.ref, {})
    ]:
        return f"{cluster} lacks its {missing[0]}"
    if not config.placement or config.placement.cluster_labels is not None or config.scheduling:
        return "its placement or its scheduling goes by rules"
    if cluster in config.overrides:
        return f"it has overrides for {cluster} already"
    bodies = {each.ref: inventory.copies[each.ref][cluster].body for each in declared}
    templates = {each.ref: each.template for each in declared}
    scalable = [each for each in declared if replicas(each.template) is not None]
    if len(scalable) > 1:
        return "several of its objects scale"
    if (weights := config.placement.weights) is None:
        return Extension(cluster, override_for(templates, bodies, weighted=False))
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
            rendered = variant(template, config, cluster, is_main=False)
            rendered = with_replicas(rendered, shares[cluster]) if shares else rendered
            if wrong := differences(rendered, body):
                message = (
                    f"{ref} in {cluster} cannot be written as an override: {wrong[0].describe()}."
                )
                raise CannotRun(
                    Problem(
                        "cannot-fold", str(ref), None, message, f"Leave it out with --skip '{ref}'."
                    )
                )
