"""The kinds besides Deployments and StatefulSets whose replicas Karmada counts.

It divides such an object under a Divided policy. Under any policy it writes its count back into
most of them, and sends one that counts 0 nowhere.
"""

from moorage.base.problems import Json
from moorage.kube.objects import dig, maps_at

# For each, the field of `spec` that Karmada's interpreter writes.
_COUNTED: dict[tuple[str, str], str | None] = {
    ("batch/v1", "Job"): "parallelism",
    ("apps/v1", "ReplicaSet"): "replicas",
    ("v1", "Pod"): None,
    ("apps.kruise.io/v1alpha1", "BroadcastJob"): "parallelism",
    ("apps.kruise.io/v1alpha1", "CloneSet"): "replicas",
    ("apps.kruise.io/v1alpha1", "UnitedDeployment"): "replicas",
    ("apps.kruise.io/v1beta1", "StatefulSet"): "replicas",
    ("argoproj.io/v1alpha1", "Workflow"): "parallelism",
    ("flink.apache.org/v1beta1", "FlinkDeployment"): None,
    ("kubeflow.org/v1", "Notebook"): None,
    ("ray.io/v1", "RayService"): None,
}
# The API server gives these a count of 1 where none is written.
_DEFAULTED = ("batch/v1", "apps/v1")


def is_counted(body: Json) -> bool:
    return (body["apiVersion"], body["kind"]) in _COUNTED


def revision(body: Json) -> tuple[str, str] | None:
    """What Karmada would do to a full copy of this object, and how to avoid that."""
    version, kind = body["apiVersion"], body["kind"]
    if (version, kind) == ("ray.io/v1", "RayService"):
        groups = maps_at(body, "spec", "rayClusterConfig", "workerGroupSpecs")
        if any(group.get("replicas") is None for group in groups):
            return "write replicas into the worker groups of", "give each group `replicas`"
    if not (field := _COUNTED.get((version, kind))):
        return None
    count, completions = dig(body, "spec", field), dig(body, "spec", "completions")
    if count is None and version in _DEFAULTED:
        count = 1
    if not isinstance(count, int):
        return f"write its own number into spec.{field} of", f"set {field} to a number"
    if kind == "Job" and isinstance(completions, int) and completions < count:
        return f"cut parallelism to {completions}, the completions of", "lower parallelism first"
    if count == 0:
        return "find no replicas, and so no cluster, for", f"raise {field} first"
    return None
