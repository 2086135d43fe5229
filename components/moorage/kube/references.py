"""What an object needs from its cluster."""

from collections.abc import Iterator
from dataclasses import dataclass

from moorage.base.problems import Json
from moorage.kube.objects import (
    Ref,
    annotations,
    any_pod_template,
    built_in_kind,
    cluster_scoped,
    containers,
    dig,
    maps_at,
)

SECRET_PROVIDER = ("secrets-store.csi.x-k8s.io/v1", "SecretProviderClass")
# The kinds outside `BUILT_IN` that an object can need.
_VERSIONS = {
    "IngressClass": "networking.k8s.io/v1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "RuntimeClass": "node.k8s.io/v1",
    SECRET_PROVIDER[1]: SECRET_PROVIDER[0],
}
# Every cluster has these.
_GIVEN = frozenset(
    {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}
    | {("PriorityClass", "system-cluster-critical"), ("PriorityClass", "system-node-critical")}
)
_DEFAULT_CLASS_MARKS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


@dataclass(frozen=True)
class Need:
    ref: Ref
    optional: bool = False


def needs(body: Json) -> list[Need]:
    """List the objects that this one names, and cannot work without unless they are optional."""
    namespace = body["metadata"].get("namespace") or ""
    found = (
        Need(
            Ref.named(
                kind, "" if cluster_scoped(kind) else namespace, name, _VERSIONS.get(kind, "")
            ),
            bool(optional),
        )
        for kind, name, optional in _named(body)
        if name and isinstance(name, str) and (kind, name) not in _GIVEN
    )
    return list(dict.fromkeys(found))


def claims_made(body: Json) -> list[Json]:
    """List the claims that an object is or makes: a StatefulSet's, and ephemeral volumes'."""
    if built_in_kind(body) == "PersistentVolumeClaim":
        return [body]
    if (template := any_pod_template(body)) is None:
        return []
    volumes = maps_at(template, "spec", "volumes")
    ephemeral = (dig(each, "ephemeral", "volumeClaimTemplate") for each in volumes)
    return [*maps_at(body, "spec", "volumeClaimTemplates"), *filter(None, ephemeral)]


def secrets_made(provider: Json) -> set[Ref]:
    """List the Secrets that a SecretProviderClass makes, once a pod mounts it."""
    names = (each.get("secretName") for each in maps_at(provider, "spec", "secretObjects"))
    namespace = provider["metadata"].get("namespace") or ""
    return {Ref.named("Secret", namespace, name) for name in names if isinstance(name, str)}


def is_default_class(storage_class: Json) -> bool:
    return any(annotations(storage_class).get(mark) == "true" for mark in _DEFAULT_CLASS_MARKS)


def _named(body: Json) -> Iterator[tuple[str, object, object]]:
    for claim in claims_made(body):
        yield "StorageClass", dig(claim, "spec", "storageClassName"), False
    if built_in_kind(body) == "Ingress":
        yield "IngressClass", dig(body, "spec", "ingressClassName"), False
        # A certificate controller often makes this Secret because of the Ingress.
        yield from (("Secret", tls.get("secretName"), True) for tls in maps_at(body, "spec", "tls"))
    if not isinstance(spec := dig(any_pod_template(body), "spec"), dict):
        return
    yield "PriorityClass", spec.get("priorityClassName"), False
    yield "RuntimeClass", spec.get("runtimeClassName"), False
    yield "ServiceAccount", spec.get("serviceAccountName") or spec.get("serviceAccount"), False
    yield from (("Secret", each.get("name"), False) for each in maps_at(spec, "imagePullSecrets"))
    sources = []
    for volume in maps_at(spec, "volumes"):
        yield "PersistentVolumeClaim", dig(volume, "persistentVolumeClaim", "claimName"), False
        yield (
            "SecretProviderClass",
            dig(volume, "csi", "volumeAttributes", "secretProviderClass"),
            False,
        )
        yield from (("Secret", name, False) for name in _driver_secrets(volume))
        sources += [volume, *maps_at(volume, "projected", "sources")]
    for container in containers(spec):
        sources += maps_at(container, "envFrom")
        sources += [variable.get("valueFrom") or {} for variable in maps_at(container, "env")]
    for source in sources:
        for kind, stem in (("ConfigMap", "configMap"), ("Secret", "secret")):
            for key in (stem, f"{stem}Ref", f"{stem}KeyRef"):
                name = dig(source, key, "name") or dig(source, key, "secretName")
                yield kind, name, dig(source, key, "optional")


def _driver_secrets(volume: Json) -> Iterator[object]:
    """Name the Secrets with which a volume's driver logs in to its storage."""
    yield dig(volume, "azureFile", "secretName")
    yield dig(volume, "csi", "nodePublishSecretRef", "name")
    yield dig(volume, "csi", "volumeAttributes", "secretName")
    yield from (dig(driver, "secretRef", "name") for driver in volume.values())
