"""Karmada's kinds, with as much schema as catches a misspelt key and fills in the defaults."""

from sandbox.api import Object, new

CLUSTERS = "cluster.karmada.io/v1alpha1"
POLICIES = "policy.karmada.io/v1alpha1"
WORKS = "work.karmada.io/v1alpha1"
BINDINGS = "work.karmada.io/v1alpha2"

_ANY: Object = {"x-kubernetes-preserve-unknown-fields": True}
_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}


def _fields(unchecked: str = "", required: str = "", **checked: Object) -> Object:
    properties = {**dict.fromkeys(unchecked.split(), _ANY), **checked}
    return {"type": "object", "properties": properties, "required": required.split()}


def _many(item: Object, at_least: int = 0) -> Object:
    return {"type": "array", "items": item, "minItems": at_least}


def _one_of(*values: str, **more: str) -> Object:
    return {**_TEXT, "enum": list(values), **more}


_AFFINITY = _fields("labelSelector fieldSelector", clusterNames=_many(_TEXT), exclude=_many(_TEXT))
_SELECTOR = _fields(
    "labelSelector", "apiVersion kind", apiVersion=_TEXT, kind=_TEXT, name=_TEXT, namespace=_TEXT
)
_WEIGHT = _fields(
    required="targetCluster weight",
    targetCluster=_AFFINITY,
    weight={"type": "integer", "minimum": 1},
)
_PLACEMENT = _fields(
    "clusterAffinities clusterTolerations spreadConstraints workloadAffinity",
    clusterAffinity=_AFFINITY,
    replicaScheduling=_fields(
        replicaSchedulingType=_one_of("Duplicated", "Divided", default="Divided"),
        replicaDivisionPreference=_one_of("Aggregated", "Weighted"),
        weightPreference=_fields("dynamicWeight", staticWeightList=_many(_WEIGHT)),
    ),
)
_PROPAGATION = _fields(
    "association failover propagateDeps schedulePriority suspension",
    "resourceSelectors",
    resourceSelectors=_many(_SELECTOR, at_least=1),
    placement=_PLACEMENT,
    activationPreference=_one_of("Lazy"),
    conflictResolution=_one_of("Abort", "Overwrite", default="Abort"),
    dependentOverrides=_many(_TEXT),
    preemption=_one_of("Always", "Never", default="Never"),
    preserveResourcesOnDeletion=_FLAG,
    priority={"type": "integer", "default": 0},
    schedulerName={**_TEXT, "default": "default-scheduler"},
)
_PATCH = _fields("value", "operator path", operator=_one_of("add", "remove", "replace"), path=_TEXT)
_OVERRIDERS = _fields(
    "imageOverrider commandOverrider argsOverrider labelsOverrider annotationsOverrider "
    "fieldOverrider",
    plaintext=_many(_PATCH),
)
_OVERRIDE = _fields(
    resourceSelectors=_many(_SELECTOR),
    overrideRules=_many(_fields("", "overriders", targetCluster=_AFFINITY, overriders=_OVERRIDERS)),
    targetCluster=_AFFINITY,
    overriders=_OVERRIDERS,
)
_CLUSTER = _fields(
    "apiEndpoint id impersonatorSecretRef insecureSkipTLSVerification provider proxyHeader "
    "proxyURL region resourceModels secretRef taints zone zones",
    "syncMode",
    syncMode=_one_of("Push", "Pull"),
)
_KINDS = {
    "Cluster": (CLUSTERS, _CLUSTER),
    "PropagationPolicy": (POLICIES, _PROPAGATION),
    "ClusterPropagationPolicy": (POLICIES, _PROPAGATION),
    "OverridePolicy": (POLICIES, _OVERRIDE),
    "ClusterOverridePolicy": (POLICIES, _OVERRIDE),
    "Work": (WORKS, _ANY),
    "ResourceBinding": (BINDINGS, _ANY),
    "ClusterResourceBinding": (BINDINGS, _ANY),
}


def definitions() -> list[Object]:
    return [_definition(kind, *details) for kind, details in _KINDS.items()]


def _definition(kind: str, api_version: str, spec: Object) -> Object:
    group, version = api_version.split("/")
    plural = f"{kind.lower()}s".replace("policys", "policies")
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": _fields("status", "spec", spec=spec)},
    }
    definition = {
        "group": group,
        "names": {"kind": kind, "plural": plural},
        "scope": "Cluster" if kind.startswith("Cluster") else "Namespaced",
        "versions": [served],
    }
    name = f"{plural}.{group}"
    return new("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=definition)
