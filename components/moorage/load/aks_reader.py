"""Read the spec of an AKS cluster."""

from pathlib import Path

from moorage.base.document import Document, read_document
from moorage.base.problems import warning
from moorage.model.aks.aks_config import AksConfig
from moorage.model.aks.declared_cluster import AksModel
from moorage.model.aks.spec import parse_spec


def load_aks(
    name: str, config: AksConfig, where: Document, base: Path, label_prefix: str
) -> AksModel:
    """Reads the spec that `config` names, relative to `base`."""
    if config.spec is None:
        return AksModel(name, config, where)
    document = read_document(base / config.spec, label_prefix + config.spec, where.at("spec"))
    spec = parse_spec(document)
    warnings = [
        warning(
            "count-ignored",
            name,
            document.at("pools", pool_name, "count"),
            f"{name}: the count of pool {pool_name} is ignored, since the autoscaler owns it.",
            "Remove the line.",
        )
        for pool_name, pool in spec.pools.items()
        if pool.settings.get("enableAutoScaling") and "count" in pool.settings
    ]
    return AksModel(name, config, where, spec, warnings)
