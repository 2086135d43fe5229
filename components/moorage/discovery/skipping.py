"""Which objects discovery leaves alone, and why."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from moorage.base.problems import Json
from moorage.discovery.finished import has_finished
from moorage.kube import karmada_api
from moorage.kube.cleaning import portable
from moorage.kube.field_managers import made_by_a_person
from moorage.kube.objects import (
    Ref,
    annotations,
    built_in_kind,
    dig,
    labels,
    system_namespace,
)
from moorage.kube.writers import Owner, Tool

SECRET = "A Secret is referenced, never copied"
MADE_BY_A_CONTROLLER = "A controller makes it from its owner"
SYSTEM = "It is in a system namespace"
MADE_BY_THE_CLUSTER = "The cluster makes it"
NOT_TAKEN = "Discovery does not take this kind"
BY_HAND = "The cluster usually makes it, but someone else wrote or edited this one"
_ASKED = "It matches --skip"
_NAMESPACE = "A namespace is made where it is missing, and is never deleted"
_ADD_ON_NAMESPACES = frozenset(
    {"aks-command", "aks-istio-egress", "aks-istio-ingress", "aks-istio-system"}
    | {"app-routing-system", "calico-system", "tigera-operator"}
)
_RUNTIME_KINDS = frozenset(
    {"ControllerRevision", "EndpointSlice", "Endpoints", "Event", "Lease", "Node", "PodMetrics"}
    | {"CertificateSigningRequest", "CSINode", "CSIStorageCapacity"}
    | {"IPAddress", "VolumeAttachment"}
)
# Kubernetes marks the objects that it makes and keeps up.
_KEPT_UP = frozenset(
    {"kubernetes.io/bootstrapping", "kube-aggregator.kubernetes.io/automanaged"}
    | {"apf.kubernetes.io/autoupdate-spec", "kubernetes.io/config.mirror"}
    | {"control-plane.alpha.kubernetes.io/leader"}
)
_GIVEN = frozenset(
    {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}
    | {("ConfigMap", "istio-ca-root-cert"), ("ConfigMap", "istio-ca-crl")}
)
# Groups that end in k8s.io are Kubernetes' own, apart from these add-ons for applications.
_APPLICATION_GROUPS = ("gateway.networking.k8s.io", "autoscaling.k8s.io")
_MACHINERY_GROUPS = (
    *(".k8s.io", ".karmada.io", ".toolkit.fluxcd.io", ".acn.azure.com", ".aks.azure.com"),
    *(".crd.projectcalico.org", ".status.gatekeeper.sh", ".operator.tigera.io"),
)
_MACHINERY_KINDS = frozenset(
    {("argoproj.io", kind) for kind in ("Application", "ApplicationSet", "AppProject")}
    | {("cilium.io", kind) for kind in ("CiliumEndpoint", "CiliumIdentity", "CiliumNode")}
)


@dataclass(frozen=True)
class Scope:
    """What `--namespace` and `--skip` ask for."""

    namespaces: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()

    def covers(self, ref: Ref) -> bool:
        name = ref.name if ref.kind == "Namespace" else ref.namespace
        return not (self.namespaces and name) or name in self.namespaces

    def takes_namespace(self, name: str) -> bool:
        return (not self.namespaces or name in self.namespaces) and not self.is_system(name)

    def skips_kind(self, kind: str) -> bool:
        return any(fnmatchcase(kind.lower(), pattern.lower()) for pattern in self.patterns)

    def skips(self, ref: Ref) -> bool:
        return self.skips_kind(ref.kind) or any(
            fnmatchcase(str(ref).lower(), pattern.lower()) for pattern in self.patterns
        )

    def is_system(self, namespace: str) -> bool:
        """Naming a system namespace asks for what is in it."""
        system = system_namespace(namespace) or namespace in _ADD_ON_NAMESPACES
        return system and namespace not in self.namespaces


def is_custom(group: str, kind: str) -> bool:
    """Whether this is a custom resource that can belong to an application."""
    machinery = f".{group}".endswith(_MACHINERY_GROUPS) or (group, kind) in _MACHINERY_KINDS
    return group in _APPLICATION_GROUPS or ("." in group and not machinery)


def reason_to_skip(ref: Ref, body: Json, owner: Owner, scope: Scope) -> str | None:
    """Why an object cannot be declared, as far as it alone tells."""
    kind = built_in_kind(body)
    if scope.is_system(ref.namespace):
        return SYSTEM
    if scope.skips(ref):
        return _ASKED
    if kind == "Secret":
        return SECRET
    if kind == "Namespace":
        return _NAMESPACE
    if owner.tool is Tool.OPERATOR:
        return MADE_BY_A_CONTROLLER
    if owner.tool is Tool.ADD_ON:
        return "An AKS add-on owns it; change it through the cluster's spec"
    if _made_by_the_cluster(ref, body):
        return BY_HAND if _edited(ref, body) else MADE_BY_THE_CLUSTER
    if karmada_api.OWNER in annotations(body) or labels(body).get("karmada.io/system") == "true":
        return "It is part of Karmada's installation"
    if kind == "StorageClass" or (ref.group, ref.kind) == ("", "PersistentVolume"):
        return "Storage belongs to its cluster"
    if not kind and not is_custom(ref.group, ref.kind):
        return NOT_TAKEN
    if kind == "ConfigMap" and labels(body).get("owner") == "helm":
        return "It is Helm's record of a release"
    return _has_ended(body)


def reason_to_skip_in_release(ref: Ref, body: Json, scope: Scope) -> str | None:
    """A release is taken whole, with kinds and namespaces that are otherwise left alone."""
    if scope.skips(ref):
        return _ASKED
    return _NAMESPACE if built_in_kind(body) == "Namespace" else _has_ended(body)


def _has_ended(body: Json) -> str | None:
    if dig(body, "metadata", "deletionTimestamp"):
        return "It is being deleted"
    if has_finished(body):
        return "It has finished, and would run again if it were declared and then cleaned up"
    return None


def _made_by_the_cluster(ref: Ref, body: Json) -> bool:
    return (
        (ref.kind in _RUNTIME_KINDS and not is_custom(ref.group, ref.kind))
        or (ref.built_in and (ref.kind, ref.name) in _GIVEN)
        or str(ref) == "Service/default/kubernetes"
        or (ref.kind == "PriorityClass" and ref.name.startswith("system-"))
        or not _KEPT_UP.isdisjoint((*labels(body), *annotations(body)))
    )


def _edited(ref: Ref, body: Json) -> bool:
    """Tell whether an object of the sort that the cluster makes is someone else's work."""
    if ref.kind == "ServiceAccount":
        own = portable(body)
        return bool(
            own.keys() - {"apiVersion", "kind", "metadata"} or annotations(own) or labels(own)
        )
    if ref.kind == "EndpointSlice" and (ref.namespace, ref.name) != ("default", "kubernetes"):
        maker = labels(body).get("endpointslice.kubernetes.io/managed-by", "")
        return not maker.endswith(".k8s.io")
    # A node is labelled by hand and is the cluster's all the same.
    return bool(ref.namespace) and ref.kind != "Event" and made_by_a_person(body)
