"""Which line causes a difference, and what a word of `allow` for it is made from."""

from collections.abc import Sequence
from itertools import pairwise

from moorage.base.problems import Json, Place
from moorage.kube.comparing import Difference
from moorage.kube.objects import dig
from moorage.model.rendering import variant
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
    if path == ("spec", "replicas") and declared.schedule.weights is not None:
        return (
            declared.policy.at("spec", "placement")
            if declared.policy
            else entry.at("placement", "weights", cluster)
        )
    workload = declared.workload
    if path == ("spec", "replicas") and (declared.covers or declared.standby):
        return declared.placed_at
    keys = workload.override_keys(cluster) if cluster in declared.variants else []
    manifest = declared.differences.applied(declared.source.data, cluster)
    # The last layer that changes the field is the one that sets it.
    stages = [manifest]
    stages += [
        variant(manifest, workload.config, keys[:n], declared.is_main) for n in range(len(keys) + 1)
    ]
    blocks = [entry, *(entry.child("overrides", key) for key in keys)]
    for block, (before, after) in reversed([*zip(blocks, pairwise(stages), strict=True)]):
        if dig(before, *path) != dig(after, *path):
            return block.at(_key_for(difference, block.data))
    patch = declared.differences.patch(declared.ref, cluster)
    if patch and dig(manifest, *path) != dig(declared.source.data, *path):
        return patch.at()
    return declared.source.at(*path)


def _key_for(difference: Difference, written: Json) -> str:
    """Which key of an entry or an override sets such a field."""
    likely = {"image": "images", "replicas": "replicas"}.get(str(difference.path[-1]))
    likely = "scheduling" if is_about_nodes(difference) else likely
    return next((key for key in (likely, "patch") if key and key in written), "scheduling")


def is_about_nodes(difference: Difference) -> bool:
    keys = ("nodeSelector", "tolerations", "affinity", "nodeName")
    pairs = zip(difference.path, difference.path[1:], strict=False)
    return any(parent == "spec" and key in keys for parent, key in pairs)
