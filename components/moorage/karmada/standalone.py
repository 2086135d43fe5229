"""Validate and prepare the arguments of a ControlPlane that is used without a Fleet."""

from dataclasses import replace
from pathlib import Path

from moorage.applied import LastApplied, whole_numbers
from moorage.files.reading import Document
from moorage.files.validation import validate
from moorage.karmada.checks import check
from moorage.karmada.config import ControlPlaneConfig, Membership
from moorage.karmada.prepare import PreparedControlPlane, prepare
from moorage.live.kubeconfig import resolve
from moorage.model.access import KubeconfigSource
from moorage.problems import Json, refuse_if_any


class ReachableCluster(Membership):
    kubeconfig: KubeconfigSource


def prepare_alone(
    settings: Json, clusters: Json, base: Path, applied: LastApplied
) -> tuple[PreparedControlPlane, dict[str, Json]]:
    """Also returns the kubeconfig of each cluster."""
    doc = Document(whole_numbers(settings), "ControlPlane")
    clusters_doc = Document(clusters, "ControlPlane")
    config = validate(ControlPlaneConfig, doc, "settings")
    known = {
        n: validate(ReachableCluster, clusters_doc.child(n), f"clusters.{n}") for n in clusters
    }
    errors, warnings = check(config, known, doc, clusters_doc, base)
    refuse_if_any(errors)
    kubeconfigs = {n: resolve(c.kubeconfig, base, clusters_doc.at(n)) for n, c in known.items()}
    existing = resolve(config.kubeconfig, base, doc.at()) if config.kubeconfig else None
    prepared = prepare(config, known, kubeconfigs, applied, doc, clusters_doc, base, existing)
    return replace(prepared, warnings=[*warnings, *prepared.warnings]), kubeconfigs
