"""Validate and prepare the arguments of a ControlPlane that is used without a Fleet."""

from dataclasses import replace
from pathlib import Path

from moorage.base.document import Document
from moorage.base.findings import Findings
from moorage.base.problems import Json, refuse_if_any
from moorage.base.section import validate
from moorage.base.stack_state import StackState, whole_numbers
from moorage.live.kubeconfig import resolve_kubeconfig
from moorage.load.check_control_plane import check
from moorage.model.access import KubeconfigSource
from moorage.model.control_plane.plane_config import ControlPlaneConfig, Membership
from moorage.plan.control_plane.steps import ControlPlanePlan
from moorage.prepare.control_plane import PlaneFiles, prepare_control_plane


class ReachableCluster(Membership):
    kubeconfig: KubeconfigSource


def prepare_alone(
    settings: Json, clusters: Json, base: Path, applied: StackState
) -> tuple[ControlPlanePlan, dict[str, Json]]:
    """Validate the arguments, and return the plan and each cluster's kubeconfig."""
    doc = Document(whole_numbers(settings), "ControlPlane")
    clusters_doc = Document(clusters, "ControlPlane")
    config = validate(ControlPlaneConfig, doc, "settings")
    known = {
        n: validate(ReachableCluster, clusters_doc.child(n), f"clusters.{n}") for n in clusters
    }
    errors, warnings = check(config, known, doc, clusters_doc, base)
    refuse_if_any(errors)
    kubeconfigs = {
        n: resolve_kubeconfig(c.kubeconfig, base, clusters_doc.at(n)) for n, c in known.items()
    }
    plan = prepare_control_plane(
        PlaneFiles(config, known, doc, clusters_doc, base), kubeconfigs, applied
    )
    return replace(plan, findings=Findings.of(warnings, plan.findings)), kubeconfigs
