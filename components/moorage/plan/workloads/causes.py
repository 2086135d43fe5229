"""Which line causes a difference, and what a word of `allow` for it is made from."""

from collections.abc import Sequence

from moorage.base.problems import Json, Place
from moorage.kube.comparing import Difference
from moorage.kube.objects import dig
from moorage.model.stack import Declared


def for_fingerprint(differences: Sequence[Difference], live: Json | None) -> list[object]:
    """The part of differences that goes into a word.

    Words are printed, and a weak password could be guessed from one. So a Secret's values stay
    out, and any other value that is not shown is salted with the object's UID.
    """
    salt = [dig(live, "metadata", "uid")]
    return [
        e.field if e.secret else (e.field, e.wanted, e.found, *salt * e.is_private)
        for e in differences
    ]


def place_of(declared: Declared, cluster: str, difference: Difference | None) -> Place:
    """The line that sets a field for a cluster."""
    entry = declared.workload.entry
    if difference is None:
        return declared.place
    path = difference.path
    own, common = dig(declared.variants.get(cluster), *path), dig(declared.template, *path)
    if path == ("spec", "replicas") and declared.schedule.weights is not None:
        return (
            declared.policy.at("spec", "placement")
            if declared.policy
            else entry.at("placement", "weights", cluster)
        )
    override = declared.workload.config.overrides.get(cluster)
    rendered = dig(declared.differences.applied(declared.source.data, cluster), *path)
    if (patch := declared.differences.patch(declared.ref, cluster)) and own == rendered != common:
        return patch.at()
    if override and cluster in declared.variants and own != common:
        by_rule = override.scheduling and is_about_nodes(difference)
        by_count = path == ("spec", "replicas") and override.replicas is not None
        return entry.at(
            "overrides", cluster, "scheduling" if by_rule else "replicas" if by_count else "patch"
        )
    if common != dig(declared.source.data, *path):
        return entry.at("scheduling")
    return declared.source.at(*path)


def is_about_nodes(difference: Difference) -> bool:
    keys = ("nodeSelector", "tolerations", "affinity", "nodeName")
    pairs = zip(difference.path, difference.path[1:], strict=False)
    return any(parent == "spec" and key in keys for parent, key in pairs)
