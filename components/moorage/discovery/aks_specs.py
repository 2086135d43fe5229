"""Writes the spec of a running cluster, from Azure or from a saved description."""

import copy
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from moorage.base.document import Document, KeyPath, read_document
from moorage.base.problems import (
    CannotRun,
    Json,
    Place,
    Problem,
    Refused,
    fingerprint,
    in_file,
    refuse_if_any,
    warning,
)
from moorage.base.yaml_output import as_yaml
from moorage.kube.objects import dig
from moorage.live.aks.read import ArmReader
from moorage.model.aks import kubernetes_versions
from moorage.model.aks.ids import ClusterId
from moorage.model.aks.sdk_types import API_VERSION, POOL_LIST
from moorage.model.aks.sensitive import credentials_in
from moorage.model.aks.shape import KIND_IN_WORDS, Leftovers, dotted
from moorage.plan.aks.facts import Described, describe_cluster, flattened, lookup

_HEADER = """\
# Names are those of the AKS API. A setting that is not named here stays as it is in Azure.
# A pool without orchestratorVersion follows kubernetesVersion.
"""
_FIRST = (
    *("location", "kubernetesVersion", "sku", "tags", "mode", "vmSize", "count"),
    *("enableAutoScaling", "minCount", "maxCount", "orchestratorVersion"),
)
_SAVE_IT = "Save one with `az aks show --resource-group GROUP --name NAME --output json`."


@dataclass(frozen=True)
class DiscoveredCluster:
    name: str
    id: str
    spec_text: str
    warnings: list[Problem]


def discover(
    sources: dict[str, str],
    subscription: str | None = None,
    resource_group: str | None = None,
    reader: ArmReader | None = None,
) -> list[DiscoveredCluster]:
    """`sources` maps a name to a resource id or a file. A scope adds every other cluster in it."""
    reader = reader or ArmReader()
    found: dict[str, DiscoveredCluster] = {}
    problems: list[Problem] = []
    for name, source in sources.items():
        try:
            cluster = from_description(name, _read(source, reader))
        except Refused as refusal:
            problems += refusal.problems
            continue
        first = found.setdefault(cluster.id.lower(), cluster)
        if first is not cluster:
            message = f"{first.name} and {name} are the same cluster, {cluster.id}."
            problems.append(Problem("same-cluster", name, None, message, "Name it once."))
    refuse_if_any(problems)
    if not (subscription or resource_group):
        return list(found.values())
    listed = [Document(body, body["id"]) for body in reader.find(subscription, resource_group)]
    if not listed:
        message = f"There is no AKS cluster in {resource_group or subscription}."
        raise CannotRun(
            Problem(
                "not-found",
                str(resource_group or subscription),
                None,
                message,
                "Check the name, and that you may read it.",
            )
        )
    others = {_id_of(document): document for document in listed}
    names = _names_for([key for key in others if key.key not in found], taken=set(sources))
    return [*found.values(), *(from_description(name, others[key]) for key, name in names.items())]


def from_description(name: str, document: Document) -> DiscoveredCluster:
    cluster_id = _id_of(document)
    _check_outline(document)
    left = Leftovers()
    live = describe_cluster(document.data, left)
    refuse_if_any(
        in_file(
            "bad-description",
            _place(document, path),
            f"{dotted(path)} is not {KIND_IN_WORDS[shape.kind]}.",
            _SAVE_IT,
        )
        for path, shape in left.mistyped
    )
    spec = _in_reading_order(copy.deepcopy(live.settings))
    warnings = []
    for path in credentials_in(spec):
        del dig(spec, *path[:-1])[path[-1]]
        message = f"{name}: {dotted(path)} holds a credential, so the spec leaves it out."
        warnings.append(
            warning(
                "credential-left-out",
                name,
                _place(document, path),
                message,
                "Azure keeps its value.",
            )
        )
    unknown = []
    for path in left.unknown:
        in_pool = path[0] == POOL_LIST
        label = dotted(("pools", live.pools[int(path[1])][0], *path[2:]) if in_pool else path)
        unknown.append(label)
        message = f"{name}: {label} is not in the provider's API version, {API_VERSION}."
        fix = "It is listed under unknownSettings; manage it with the Azure CLI."
        warnings.append(warning("unknown-aks-setting", name, _place(document, path), message, fix))
    spec["pools"] = {
        pool_name: _pool_spec(pool, spec.get("kubernetesVersion"), live.stopped)
        for pool_name, pool in live.pools
    }
    if unknown:
        spec["unknownSettings"] = unknown
    return DiscoveredCluster(name, str(cluster_id), _HEADER + as_yaml(spec), warnings)


def _read(source: str, reader: ArmReader) -> Document:
    if source.lower().lstrip("/ ").startswith("subscriptions/") and not Path(source).is_file():
        try:
            cluster_id = ClusterId.parse(source)
        except ValueError as error:
            raise Refused(Problem("invalid-value", source, None, f"{source}: {error}")) from None
        return Document(reader.get(cluster_id), str(cluster_id))
    document = read_document(Path(source), source)
    if isinstance(document.data, dict) and isinstance(document.data.get("value"), list):
        document = document.child("value")
    if not isinstance(document.data, list):
        return document
    if len(document.data) != 1:
        message = f"This is a list of {len(document.data)}, not the description of one cluster."
        raise Refused(in_file("bad-description", document.at(), message, _SAVE_IT))
    return document.child(0)


def _id_of(document: Document) -> ClusterId:
    try:
        return ClusterId.parse(str(lookup(document.data, "id")))
    except ValueError:
        message = 'This does not describe an AKS cluster: it has no cluster\'s "id".'
        raise Refused(in_file("bad-description", document.at("id"), message, _SAVE_IT)) from None


def _check_outline(document: Document) -> None:
    flat = flattened(document.data)
    pools = lookup(flat, POOL_LIST)
    if not lookup(flat, "location") or not lookup(flat, "kubernetesVersion"):
        message = "This is only part of a description: location or kubernetesVersion is missing."
        raise Refused(in_file("bad-description", document.at(), message, _SAVE_IT))
    if pools is None:
        # AKS Automatic can run without any pool of the user's.
        pools = []
    names = [lookup(pool, "name") for pool in pools] if isinstance(pools, list) else [None]
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        message = f"{POOL_LIST} is not a list of pools with a name each."
        raise Refused(in_file("bad-description", _place(document, (POOL_LIST,)), message, _SAVE_IT))
    written: dict[KeyPath, object] = {
        (POOL_LIST, index, "orchestratorVersion"): lookup(pool, "orchestratorVersion")
        for index, pool in enumerate(pools)
    }
    written["kubernetesVersion",] = lookup(flat, "kubernetesVersion")
    refuse_if_any(
        in_file(
            "bad-description", _place(document, path), f"{dotted(path)} is not a version.", _SAVE_IT
        )
        for path, version in written.items()
        if isinstance(version, str) and not kubernetes_versions.is_version(version)
    )


def _place(document: Document, path: KeyPath) -> Place:
    nested = path[0] not in document.data and "properties" in document.data
    return document.at("properties", *path) if nested else document.at(*path)


def _pool_spec(pool: Described, control_plane_version: str | None, cluster_stopped: bool) -> Json:
    left_to_azure = {"powerState", "virtualMachineNodesStatus"}
    if pool.settings.get("enableAutoScaling") or pool.stopped or cluster_stopped:
        left_to_azure.add("count")
    if pool.settings.get("orchestratorVersion") == control_plane_version:
        left_to_azure.add("orchestratorVersion")
    return _in_reading_order({k: v for k, v in pool.settings.items() if k not in left_to_azure})


def _in_reading_order(settings: Json) -> Json:
    rest = sorted(settings.keys() - set(_FIRST), key=str.lower)
    return {key: settings[key] for key in (*_FIRST, *rest) if key in settings}


def _names_for(clusters: list[ClusterId], taken: set[str]) -> dict[ClusterId, str]:
    """Azure's own name where it is free, else with the resource group, else with a digest."""
    names = {cluster: _label(cluster.name) for cluster in sorted(clusters, key=str)}
    for longer in (
        {each: _label(f"{each.resource_group}-{each.name}") for each in clusters},
        {each: f"{_label(each.name)}-{fingerprint(each.key)}" for each in clusters},
    ):
        uses = Counter([*names.values(), *taken])
        names = {key: name if uses[name] == 1 else longer[key] for key, name in names.items()}
    return names


def _label(text: str) -> str:
    """Short enough for a Karmada member's name, with room for a digest."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-")
