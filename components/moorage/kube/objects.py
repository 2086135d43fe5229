"""The identity of a Kubernetes object, and what its kind implies."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from moorage.base.problems import Json

# In the order in which a workload's file lists them.
BUILT_IN = {
    "Deployment": "apps/v1",
    "StatefulSet": "apps/v1",
    "DaemonSet": "apps/v1",
    "CronJob": "batch/v1",
    "Job": "batch/v1",
    "Pod": "v1",
    "Service": "v1",
    "Ingress": "networking.k8s.io/v1",
    "NetworkPolicy": "networking.k8s.io/v1",
    "HorizontalPodAutoscaler": "autoscaling/v2",
    "PodDisruptionBudget": "policy/v1",
    "ConfigMap": "v1",
    "Secret": "v1",
    "PersistentVolumeClaim": "v1",
    "ServiceAccount": "v1",
    "Role": "rbac.authorization.k8s.io/v1",
    "RoleBinding": "rbac.authorization.k8s.io/v1",
    "ClusterRole": "rbac.authorization.k8s.io/v1",
    "ClusterRoleBinding": "rbac.authorization.k8s.io/v1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
    "StorageClass": "storage.k8s.io/v1",
    "Namespace": "v1",
}
SCALABLE = ("Deployment", "StatefulSet")
MAX_REPLICAS = 100_000
_CLUSTER_SCOPED = frozenset(
    {
        *("APIService", "CSIDriver", "CustomResourceDefinition", "GatewayClass", "IngressClass"),
        *("MutatingWebhookConfiguration", "Namespace", "Node", "PersistentVolume"),
        *("PriorityClass", "RuntimeClass", "StorageClass", "ValidatingWebhookConfiguration"),
    }
)
_POD_PATHS: dict[str | None, tuple[str, ...]] = {
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "Job"), ("spec", "template")),
    "CronJob": ("spec", "jobTemplate", "spec", "template"),
    "Pod": (),
}


@dataclass(frozen=True, order=True)
class Ref:
    """Which object this is. Another version of the same group names the same object."""

    namespace: str
    name: str
    kind: str
    group: str
    api_version: str = field(compare=False)

    @classmethod
    def of(cls, body: Json) -> "Ref":
        meta = body["metadata"]
        return cls.named(
            body["kind"], meta.get("namespace") or "", meta["name"], body["apiVersion"]
        )

    @classmethod
    def named(cls, kind: str, namespace: str, name: str, api_version: str = "") -> "Ref":
        version = api_version or BUILT_IN[kind]
        return cls(namespace, name, kind, version.rpartition("/")[0], version)

    @property
    def built_in(self) -> bool:
        return self.kind in BUILT_IN and BUILT_IN[self.kind].rpartition("/")[0] == self.group

    @property
    def typed(self) -> str:
        """The kind, with its group unless it is built in."""
        return self.kind if self.built_in or not self.group else f"{self.kind}.{self.group}"

    @property
    def short(self) -> str:
        """How a workload's entry names one of its objects."""
        return f"{self.kind}/{self.name}"

    def __str__(self) -> str:
        """Part of resource names, so stored data."""
        return "/".join(part for part in (self.typed, self.namespace, self.name) if part)


def dig(data: Any, *path: str | int) -> Any:
    """The value at a path, or None."""
    for key in path:
        if isinstance(data, dict):
            data = data.get(key)
        elif isinstance(data, list) and isinstance(key, int) and key < len(data):
            data = data[key]
        else:
            return None
    return data


def maps_at(data: Any, *path: str) -> Iterator[Json]:
    """The maps in the list at a path. Anything else there is for the API server to reject."""
    items = dig(data, *path)
    return (
        (item for item in items if isinstance(item, dict)) if isinstance(items, list) else iter(())
    )


def built_in_kind(body: Json) -> str | None:
    """The kind, or nothing for a custom resource: Knative has a Service too."""
    kind: str = body["kind"]
    group = body["apiVersion"].rpartition("/")[0]
    return kind if kind in BUILT_IN and BUILT_IN[kind].rpartition("/")[0] == group else None


def defined_kind(body: Json) -> tuple[str, str] | None:
    """The group and the kind that a CRD brings, or nothing for any other object."""
    if built_in_kind(body) != "CustomResourceDefinition":
        return None
    return str(dig(body, "spec", "group")), str(dig(body, "spec", "names", "kind"))


def cluster_scoped(kind: str) -> bool:
    """The best guess that files alone allow."""
    return kind in _CLUSTER_SCOPED or (kind.startswith("Cluster") and kind != "Cluster")


def pod_path(body: Json) -> tuple[str, ...] | None:
    """Where the pod's `metadata` and `spec` are."""
    return _POD_PATHS.get(built_in_kind(body))


def pod_template(body: Json) -> Json | None:
    path = pod_path(body)
    template = None if path is None else dig(body, *path)
    return template if isinstance(template, dict) else None


def pod_spec(body: Json) -> Json | None:
    spec = dig(pod_template(body), "spec")
    return spec if isinstance(spec, dict) else None


def any_pod_template(body: Json) -> Json | None:
    """The pod template, also of a custom resource that has one where a Deployment does."""
    if built_in_kind(body):
        return pod_template(body)
    template = dig(body, "spec", "template")
    return template if isinstance(dig(template, "spec", "containers"), list) else None


def containers(spec: Json | None) -> list[Json]:
    return [*maps_at(spec, "initContainers"), *maps_at(spec, "containers")]


def replicas(body: Json) -> int | None:
    """None for a kind that does not scale."""
    if built_in_kind(body) not in SCALABLE:
        return None
    count = dig(body, "spec", "replicas")
    return 1 if count is None else int(count)


def with_replicas(body: Json, count: int) -> Json:
    return {**body, "spec": {**body["spec"], "replicas": count}}


def with_replicas_of(body: Json, other: Json) -> Json:
    """`body` with the count of `other`, if that is of a kind that scales."""
    return body if (count := replicas(other)) is None else with_replicas(body, count)


def labels(body: Json | None) -> dict[str, str]:
    return dig(body, "metadata", "labels") or {}


def annotations(body: Json | None) -> dict[str, str]:
    return dig(body, "metadata", "annotations") or {}


def with_metadata(body: Json, **added: dict[str, str]) -> Json:
    """A copy with more `labels` or `annotations`."""
    meta = body["metadata"]
    merged = {key: {**(meta.get(key) or {}), **more} for key, more in added.items() if more}
    return {**body, "metadata": {**meta, **merged}}


def copied(data: Any) -> Any:
    """A deep copy that also parts what YAML aliases share, and is faster than `deepcopy`."""
    if isinstance(data, dict):
        return {key: copied(value) for key, value in data.items()}
    return [copied(item) for item in data] if isinstance(data, list) else data


def system_namespace(name: str) -> bool:
    """Karmada ignores what is in these, and reports no error."""
    own = name in ("karmada-system", "karmada-cluster")
    return own or name.startswith(("kube-", "karmada-es-"))


def node_ports(body: Json | None) -> set[int]:
    if body is None or built_in_kind(body) != "Service":
        return set()
    ports = [port.get("nodePort") for port in maps_at(body, "spec", "ports")]
    return {n for n in (*ports, dig(body, "spec", "healthCheckNodePort")) if n and type(n) is int}
