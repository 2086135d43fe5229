"""Who writes an object today, and which of its fields."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.field_managers import (
    LAST_APPLIED,
    Manager,
    deploys,
    has_our_marks,
    made_by_a_person,
    managers_of,
    writes_all,
)
from moorage.kube.field_paths import FieldPath, Item, readable, value_at, within, without
from moorage.kube.objects import (
    SCALABLE,
    Ref,
    annotations,
    any_pod_template,
    built_in_kind,
    dig,
    labels,
    maps_at,
    pod_path,
)

_REPLICAS = ("spec", "replicas")
_MANAGED_BY = "app.kubernetes.io/managed-by"
_RANCHER_FLEET = "objectset.rio.cattle.io/id"
# What these render, a person applies.
_ONLY_RENDER = ("helm", "kustomize", "kubectl", "moorage")


def scale_target(body: Json) -> Ref | None:
    """The object whose replicas an autoscaler owns."""
    target = dig(body, "spec", "scaleTargetRef")
    if body["kind"] not in ("HorizontalPodAutoscaler", "ScaledObject") or not dig(target, "name"):
        return None
    kind, namespace = target.get("kind") or "Deployment", body["metadata"].get("namespace") or ""
    version = str(target.get("apiVersion") or "v1")
    # OpenKruise has a StatefulSet too. Only a custom resource's group has a dot.
    if kind in SCALABLE and "." not in version:
        version = "apps/v1"
    return Ref.named(kind, namespace, target["name"], version)


def scaler_of(body: Json) -> str | None:
    """The foreign manager that last set the replica count through the `scale` subresource.

    Kubernetes' own autoscaler is not one: its entry outlives the HorizontalPodAutoscaler.
    """
    return next((each.name for each in managers_of(body) if each.scales and each.foreign), None)


def count_path(body: Json) -> FieldPath:
    """Where the replica count is. A custom resource's definition may put it anywhere."""
    scaled = (each.content[-1] for each in managers_of(body) if each.scales and each.content)
    return next(scaled, _REPLICAS)


class Tool(StrEnum):
    KUBECTL = "kubectl"
    OPERATOR = "an operator"
    ADD_ON = "an AKS add-on"
    KARMADA = "Karmada"
    ARGO_CD = "Argo CD"
    FLUX = "Flux"
    HELM = "Helm"
    KUBEFLEET = "KubeFleet"
    OPEN_CLUSTER_MANAGEMENT = "Open Cluster Management"
    TERRAFORM = "Terraform"
    PULUMI = "another Pulumi program"
    KAPP = "kapp"
    SPINNAKER = "Spinnaker"
    KYVERNO = "Kyverno"
    OTHER = "another tool"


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
    """The tool that writes the whole object. Of those that nest, the outer one."""
    return _by_reference(body) or _by_marks(body) or _by_manager(body) or _by_label(body) or KUBECTL


def release_driver(body: Json) -> Owner | None:
    """The tool that runs Helm for this object, and would go on writing it."""
    if (owner := owner_of(body)).tool not in (Tool.HELM, Tool.KUBECTL):
        return owner
    if _RANCHER_FLEET in annotations(body):
        return _named("Rancher Fleet", "deploys it with Rancher Fleet")
    managers = (each.name for each in managers_of(body) if each.foreign and deploys(each))
    name = next((each for each in managers if each != "helm"), None)
    return _named(name, f"writes as the field manager {name}") if name else None


@dataclass(frozen=True)
class ControllerField:
    """A field that a controller writes in an object that is otherwise not its own."""

    path: FieldPath
    field: str
    """The path as people read it, with list items by name."""
    writer: str
    added: bool = True
    """False where it changed a value that the object cannot do without, such as an image."""


def controller_fields(body: Json) -> list[ControllerField]:
    """The fields that controllers own, apart from a count that is set through `scale`."""
    found = {
        path: ControllerField(path, readable(body, path), writer)
        for path, writer in _marked_fields(body)
        if value_at(body, path) is not None
    }
    marked = list(found)
    for path, writer in _managed_fields(body):
        # A Service's selector has one manager for all its keys. The mark says which key is meant.
        if any(within(each, path) for each in marked) or any(within(path, e) for e in found):
            continue
        value, applied = value_at(body, path), value_at(_last_applied(body), path)
        if value is not None and value != applied:
            whole = isinstance(value, dict | list) and not isinstance(path[-1], Item)
            added = applied is None and not whole and path[-1] != "image" and path != _REPLICAS
            found[path] = ControllerField(path, readable(body, path), writer, added)
    return list(found.values())


def without_controller_fields(body: Json) -> Json:
    """The body less what controllers added. A value that they only changed stays."""
    for each in controller_fields(body):
        body = without(body, each.path) if each.added else body
    return body


def _by_reference(body: Json) -> Owner | None:
    if not (parents := list(maps_at(body, "metadata", "ownerReferences"))):
        return None
    parent = next((each for each in parents if each.get("controller")), parents[0])
    if parent.get("kind") == "AppliedManifestWork":
        steps = (
            "On the hub, set deleteOption.propagationPolicy: Orphan on its ManifestWork, "
            "then delete that."
        )
        return Owner(Tool.OPEN_CLUSTER_MANAGEMENT, "", steps)
    if parent.get("kind") == "AppliedWork":
        steps = (
            "On the hub, set strategy.deleteStrategy.propagationPolicy: Abandon on its placement, "
            "then delete the placement. See that the AppliedWork is no longer among its owners."
        )
        return Owner(Tool.KUBEFLEET, parent.get("name", ""), steps)
    steps = "Declare that object instead: its controller would undo every change to this one."
    return Owner(Tool.OPERATOR, f"{parent.get('kind')}/{parent.get('name')}", steps)


def _by_marks(body: Json) -> Owner | None:
    tags = labels(body) | annotations(body)
    namespace = body["metadata"].get("namespace") or "default"
    managers = {entry.get("manager") for entry in maps_at(body, "metadata", "managedFields")}
    if (
        "addonmanager.kubernetes.io/mode" in tags
        or tags.get("kubernetes.azure.com/managedby") == "aks"
        or tags.get("managed-by") == "azure-policy-addon"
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
            f"Never run `helm uninstall`. Give its workload `namespace: {home}` and "
            f"`helm: {{release: {release}}}`, which parks the release. If no Secret there holds "
            "it, stop what runs Helm."
        )
        return Owner(Tool.HELM, release, steps)
    # `helm template | kubectl apply` leaves the annotation too.
    if "helm.sh/hook" in tags and not (LAST_APPLIED in tags or made_by_a_person(body)):
        steps = "Take the hook out of its chart, or stop upgrading the release: Helm recreates it."
        return Owner(Tool.HELM, "a hook", steps)
    if app := tags.get("kapp.k14s.io/app"):
        steps = (
            "Annotate it with kapp.k14s.io/delete-strategy=orphan, then deploy the app without it."
        )
        return Owner(Tool.KAPP, app, steps)
    if tags.get(_MANAGED_BY) == "spinnaker":
        steps = "Take it out of the pipeline's Deploy stage, or disable the pipeline."
        return Owner(Tool.SPINNAKER, tags.get("moniker.spinnaker.io/application", ""), steps)
    if policy := tags.get("generate.kyverno.io/policy-name"):
        steps = "Set `synchronize: false` on the rule that generates it, then exclude it there."
        return Owner(Tool.KYVERNO, policy, steps)
    return None


def _by_manager(body: Json) -> Owner | None:
    managers = managers_of(body)
    name = next((m.name for m in managers if m.foreign and writes_all(m, managers)), None)
    return _named(name, f"writes as the field manager {name}") if name else None


def _by_label(body: Json) -> Owner | None:
    """Believe the `managed-by` label, in a dump that says nothing else about its writers."""
    name = str(labels(body).get(_MANAGED_BY) or "")
    if not name or name.lower().startswith(_ONLY_RENDER) or has_our_marks(body):
        return None
    if managers_of(body) or made_by_a_person(body):
        return None
    return _named(name, f"labels it as managed by {name}")


def _named(name: str, clue: str) -> Owner:
    if name.lower().startswith(("terraform", "hashicorp")):
        steps = "Run `terraform state rm` for it, and take it out of the configuration."
        return Owner(Tool.TERRAFORM, "", steps)
    if name.startswith("pulumi"):
        steps = "Run `pulumi state delete` for it in that stack, and take it out of that program."
        return Owner(Tool.PULUMI, "", steps)
    steps = f"Find what {clue}, and stop it without deleting anything."
    return Owner(Tool.OTHER, name, steps)


def _marked_fields(body: Json) -> Iterator[tuple[FieldPath, str]]:
    """Where well-known controllers write. A dump often has no `managedFields` to say so."""
    if built_in_kind(body) == "Service":
        rollouts = "argo-rollouts.argoproj.io/managed-by-rollouts"
        yield ("spec", "selector", "rollouts-pod-template-hash"), "Argo Rollouts"
        yield ("metadata", "annotations", rollouts), "Argo Rollouts"
    if any_pod_template(body) and (pod := pod_path(body)) != ():
        pod = pod or ("spec", "template")
        reloaded = "reloader.stakater.com/last-reloaded-from"
        yield (*pod, "metadata", "annotations", reloaded), "Reloader"
        for container in maps_at(body, *pod, "spec", "containers"):
            for name in (each.get("name") for each in maps_at(container, "env")):
                if str(name).startswith("STAKATER_"):
                    own = Item.named(container.get("name"))
                    yield (*pod, "spec", "containers", own, "env", Item.named(name)), "Reloader"
    if any(key.startswith("cert-manager.io/inject-") for key in annotations(body)):
        hooks: list[FieldPath] = [
            ("webhooks", Item.named(each.get("name"))) for each in maps_at(body, "webhooks")
        ]
        for hook in [*hooks, ("spec", "conversion", "webhook")]:
            yield (*hook, "clientConfig", "caBundle"), "cert-manager"
        yield ("spec", "caBundle"), "cert-manager"


def _managed_fields(body: Json) -> Iterator[tuple[FieldPath, str]]:
    """What foreign managers hold alone: whole list items, and otherwise single values."""
    managers = managers_of(body)

    def controls(each: Manager) -> bool:
        return each.foreign and not each.scales and not writes_all(each, managers)

    if not (controllers := list(filter(controls, managers))):
        return
    others = [path for each in managers if not controls(each) for path in each.paths]
    for each in controllers:
        for path in each.paths:
            parent = any(below != path and within(below, path) for below in each.paths)
            shared = any(within(other, path) for other in others)
            if not (shared or _is_key(path) or (parent and not isinstance(path[-1], Item))):
                yield path, each.name


def _is_key(path: FieldPath) -> bool:
    """Whether this is what identifies a list item. It goes with the item, never alone."""
    item = path[-2] if len(path) > 1 else None
    return isinstance(item, Item) and f'"{path[-1]}":' in item.identity


def _last_applied(body: Json) -> object:
    try:
        return json.loads(annotations(body).get(LAST_APPLIED) or "{}")
    except ValueError:
        return {}
