"""Who writes an object today, and which of its fields."""

from dataclasses import dataclass
from enum import StrEnum

from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.objects import Ref, annotations, dig, labels, maps_at


def scale_target(body: Json) -> Ref | None:
    """The object whose replicas an autoscaler owns."""
    target = dig(body, "spec", "scaleTargetRef")
    if body["kind"] not in ("HorizontalPodAutoscaler", "ScaledObject") or not dig(target, "name"):
        return None
    kind, namespace = target.get("kind") or "Deployment", body["metadata"].get("namespace") or ""
    version = "apps/v1" if kind in ("Deployment", "StatefulSet") else target.get("apiVersion")
    return Ref.named(kind, namespace, target["name"], version or "v1")


class Tool(StrEnum):
    KUBECTL = "kubectl"
    OPERATOR = "an operator"
    ADD_ON = "an AKS add-on"
    KARMADA = "Karmada"
    ARGO_CD = "Argo CD"
    FLUX = "Flux"
    HELM = "Helm"


@dataclass(frozen=True)
class Owner:
    tool: Tool
    name: str = ""
    letting_go: str = ""
    """The steps that make the tool let go without deleting anything."""

    def __str__(self) -> str:
        return f"{self.tool} ({self.name})" if self.name else self.tool


KUBECTL = Owner(Tool.KUBECTL)


def owner_of(body: Json) -> Owner:
    """Of tools that nest, such as Flux and Helm, the outer one."""
    tags = labels(body) | annotations(body)
    namespace = body["metadata"].get("namespace") or "default"
    managers = {entry.get("manager") for entry in maps_at(body, "metadata", "managedFields")}
    if parent := next(maps_at(body, "metadata", "ownerReferences"), None):
        steps = "Declare that object instead: its controller would undo every change to this one."
        return Owner(Tool.OPERATOR, f"{parent.get('kind')}/{parent.get('name')}", steps)
    if (
        "addonmanager.kubernetes.io/mode" in tags
        or tags.get("kubernetes.azure.com/managedby") == "aks"
    ):
        return Owner(Tool.ADD_ON, "", "Change it through the cluster's spec: AKS rewrites it.")
    if tags.get(marks.KARMADA_MANAGED) == "true":
        steps = (
            "Point moorage:controlPlane.kubeconfig at that Karmada and use mode: federated; or set "
            "preserveResourcesOnDeletion on its policy, wait for the Works to show it, and delete "
            "its template."
        )
        return Owner(Tool.KARMADA, tags.get("propagationpolicy.karmada.io/name", ""), steps)
    tracked = tags.get("argocd.argoproj.io/tracking-id", "").partition(":")[0]
    app = tracked or tags.get("argocd.argoproj.io/instance")
    if app or managers & {"argocd-controller", "argocd-application-controller"}:
        app = app or tags.get("app.kubernetes.io/instance", "")
        steps = (
            f"Run `argocd app delete {app or 'APPLICATION'} --cascade=false`. If an ApplicationSet "
            "made it, first set preserveResourcesOnDeletion there and take it out of the generator."
        )
        return Owner(Tool.ARGO_CD, app, steps)
    for group, kind in (("helm", "helmrelease"), ("kustomize", "kustomization")):
        if name := tags.get(f"{group}.toolkit.fluxcd.io/name"):
            home = tags.get(f"{group}.toolkit.fluxcd.io/namespace", "flux-system")
            steps = (
                f"Run `flux suspend {kind} {name} -n {home}`, then remove that {kind} from git: "
                "Flux deletes nothing for one that is suspended."
            )
            return Owner(Tool.FLUX, name, steps)
    if release := tags.get("meta.helm.sh/release-name"):
        home = tags.get("meta.helm.sh/release-namespace", namespace)
        steps = (
            f"Never run `helm uninstall`. Stop upgrading the release, then make Helm forget it: "
            f"`kubectl delete secret -n {home} -l owner=helm,name={release}`."
        )
        return Owner(Tool.HELM, release, steps)
    return KUBECTL
