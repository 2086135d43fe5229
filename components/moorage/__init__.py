"""Adopt running clusters and workloads with Pulumi, and federate them without restarting a pod."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from moorage.resources.aks_cluster import AksCluster, AksClusterArgs
    from moorage.resources.control_plane import ControlPlane, ControlPlaneArgs
    from moorage.resources.fleet import Fleet, FleetArgs

__all__ = ["AksCluster", "AksClusterArgs", "ControlPlane", "ControlPlaneArgs", "Fleet", "FleetArgs"]

_HOMES = {
    "AksCluster": "resources.aks_cluster",
    "ControlPlane": "resources.control_plane",
    "Fleet": "resources.fleet",
}


def __getattr__(name: str) -> Any:
    """Pulumi takes a second to import, which the command line must not pay."""
    if name not in __all__:
        raise AttributeError(f"module 'moorage' has no attribute '{name}'")
    return getattr(import_module(f"moorage.{_HOMES[name.removesuffix('Args')]}"), name)
