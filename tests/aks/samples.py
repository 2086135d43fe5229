"""Real cluster descriptions, from the folder of shared input."""

import json

import yaml

from sandbox.azure import schema
from tests.aks.bodies import cluster_id

ENVELOPE = ("id", "name", "type", "location", "tags", "sku", "identity")


def sample_files(shared):
    return sorted((shared / "data/aks").glob("a*.json"))


def arm_body(path, arm_schema):
    """What ARM would answer for the cluster in this file."""
    data = json.loads(path.read_text())
    if "properties" in data:
        return data
    flat = _respelt(data, arm_schema[schema.CLUSTER]["outputs"])
    return {**{key: flat.pop(key) for key in ENVELOPE if key in flat}, "properties": flat}


def source_example(shared, arm_schema):
    """The example cluster of the conversion procedure, as an ARM body."""
    text = (shared / "data/aks/rafay-cluster-spec.yaml").read_text()
    config = yaml.safe_load(text)["spec"]["clusterConfig"]["spec"]
    body = {key: value for key, value in config["managedCluster"].items() if key != "apiVersion"}
    pools = [{"name": pool["name"], **pool["properties"]} for pool in config["nodePools"]]
    body["properties"]["agentPoolProfiles"] = pools
    # It spells some names its own way, such as nodeOsUpgradeChannel.
    body["properties"] = _respelt(body["properties"], arm_schema[schema.CLUSTER]["outputs"])
    return {**body, "id": cluster_id("example"), "name": "example"}


def derived(shared):
    """No recording has a stopped cluster, or a spot or a stopped pool within a cluster."""
    folder = shared / "data/aks"
    stopped, mixed = (json.loads((folder / "arm-service-principal.json").read_text()) for _ in "ab")
    stopped["properties"]["powerState"]["code"] = "Stopped"
    pools = json.loads((folder / "pools-list-stopped.json").read_text())["value"]
    pools.append(json.loads((folder / "pool-spot.json").read_text()))
    mixed["properties"]["agentPoolProfiles"] = [
        {"name": p["name"], **p["properties"]} for p in pools
    ]
    return {"derived-stopped": stopped, "derived-spot-and-stopped-pools": mixed}


def _respelt(value, tree):
    if isinstance(value, list):
        return [_respelt(item, tree.get("list", {})) for item in value]
    if not isinstance(value, dict):
        return value
    if "fields" not in tree:
        return {key: _respelt(item, tree.get("map", {})) for key, item in value.items()}
    names = {name.lower(): name for name in tree["fields"]}
    return {
        names[key.lower()]: _respelt(item, tree["fields"][names[key.lower()]])
        for key, item in value.items()
        if item is not None and key.lower() in names
    }
