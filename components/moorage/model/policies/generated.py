"""The policies for a placement and for overrides. Their names are stored data."""

import re

from moorage.base.problems import Json, fingerprint
from moorage.kube import marks
from moorage.kube.objects import Ref, replicas
from moorage.model.policies.selection import API_VERSION
from moorage.model.stack import Declared

_LONGEST_STEM = 200

Edits = dict[str, list[Json]]
"""For each cluster, its JSON patch."""


def propagation_policy(declared: Declared) -> Json:
    """It always preserves: moorage itself drains or deletes, once the other clusters are ready."""
    ref, schedule = declared.ref, declared.schedule
    scheduling: Json = {"replicaSchedulingType": "Duplicated"}
    if schedule.weights is not None and replicas(declared.template):
        weights = [
            {"targetCluster": {"clusterNames": [name]}, "weight": weight}
            for name, weight in sorted(schedule.weights.items())
        ]
        scheduling = {
            "replicaSchedulingType": "Divided",
            "replicaDivisionPreference": "Weighted",
            "weightPreference": {"staticWeightList": weights},
        }
    spec = {
        "resourceSelectors": [_selector(ref) | {"name": ref.name}],
        "placement": {
            "clusterAffinity": {"clusterNames": sorted(schedule.clusters)},
            # A taint must not keep Karmada from a cluster that the placement names.
            "clusterTolerations": [{"operator": "Exists"}],
            "replicaScheduling": scheduling,
        },
        "activationPreference": "Lazy",
        "conflictResolution": "Overwrite",
        "preserveResourcesOnDeletion": True,
    }
    return suspended(
        _policy("PropagationPolicy", f"moorage-{_stem(ref)}", ref, spec), declared.held
    )


def suspended(policy: Json, clusters: tuple[str, ...]) -> Json:
    before = policy["spec"].get("suspension") or {}
    if not clusters or before.get("dispatching"):
        return policy
    named = {*clusters, *(before.get("dispatchingOnClusters") or {}).get("clusterNames", ())}
    suspension = {"dispatchingOnClusters": {"clusterNames": sorted(named)}}
    return {**policy, "spec": {**policy["spec"], "suspension": suspension}}


def override_policy(ref: Ref, edits: Edits) -> tuple[Json, str]:
    """Named by its content and never edited. Returns the label value that selects it, too."""
    digest = fingerprint([str(ref), edits], 12)
    return _overriding(
        f"moorage-{_stem(ref)}-{digest}", ref, {marks.OVERRIDES: digest}, edits
    ), digest


def transition_policy(ref: Ref, revision: str, edits: Edits) -> Json:
    """Holds clusters as they are while others grow. Its name sorts after that of the overrides."""
    name = f"moorage.transition-{_stem(ref)}-{revision}"
    policy = _overriding(name, ref, {marks.REVISION: revision}, edits)
    policy["metadata"]["labels"][marks.TRANSITION] = revision
    return policy


def _overriding(name: str, ref: Ref, labels: dict[str, str], edits: Edits) -> Json:
    spec = {
        "resourceSelectors": [_selector(ref) | {"labelSelector": {"matchLabels": labels}}],
        "overrideRules": [
            {"targetCluster": {"clusterNames": [cluster]}, "overriders": {"plaintext": steps}}
            for cluster, steps in sorted(edits.items())
        ],
    }
    return _policy("OverridePolicy", name, ref, spec)


def _policy(kind: str, name: str, ref: Ref, spec: Json) -> Json:
    scope = {"namespace": ref.namespace} if ref.namespace else {}
    return {
        "apiVersion": API_VERSION,
        "kind": kind if ref.namespace else f"Cluster{kind}",
        "metadata": {"name": name, **scope, "labels": {marks.GENERATED: "true"}},
        "spec": spec,
    }


def _selector(ref: Ref) -> Json:
    scope = {"namespace": ref.namespace} if ref.namespace else {}
    return {"apiVersion": ref.api_version, "kind": ref.kind, **scope}


def _stem(ref: Ref) -> str:
    written = f"{ref.kind.lower()}-{ref.name}"
    plain = re.sub(r"[^a-z0-9]+", "-", written.lower())[:_LONGEST_STEM].strip("-")
    return plain if plain == written and ref.built_in else f"{plain}-{fingerprint(str(ref))}"
