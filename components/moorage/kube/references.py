"""What an object needs from its cluster."""

from collections.abc import Iterator
from dataclasses import dataclass

from moorage.base.problems import Json
from moorage.kube.objects import (
    Ref,
    annotations,
    built_in_kind,
    containers,
    dig,
    maps_at,
    pod_spec,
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
    namespace = body["metadata"].get("namespace") or ""
    found = (
        Need(Ref.named(kind, "" if kind == "StorageClass" else namespace, name), bool(optional))
        for kind, name, optional in _named(body)
        if name and isinstance(name, str)
    )
    # Every namespace gets these two from its cluster.
    given = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))
    return [need for need in dict.fromkeys(found) if (need.ref.kind, need.ref.name) not in given]


def is_default_class(storage_class: Json) -> bool:
    return any(annotations(storage_class).get(mark) == "true" for mark in _DEFAULT_CLASS_MARKS)


def _named(body: Json) -> Iterator[tuple[str, object, object]]:
    if built_in_kind(body) == "PersistentVolumeClaim":
        yield "StorageClass", dig(body, "spec", "storageClassName"), False
    if built_in_kind(body) == "Ingress":
        # A certificate controller often makes this Secret because of the Ingress.
        yield from (("Secret", tls.get("secretName"), True) for tls in maps_at(body, "spec", "tls"))
    if (spec := pod_spec(body)) is None:
        return
    for claim in maps_at(body, "spec", "volumeClaimTemplates"):
        yield "StorageClass", dig(claim, "spec", "storageClassName"), False
    yield "ServiceAccount", spec.get("serviceAccountName") or spec.get("serviceAccount"), False
    yield from (("Secret", each.get("name"), False) for each in maps_at(spec, "imagePullSecrets"))
    sources = []
    for volume in maps_at(spec, "volumes"):
        yield "PersistentVolumeClaim", dig(volume, "persistentVolumeClaim", "claimName"), False
        sources += [volume, *maps_at(volume, "projected", "sources")]
    for container in containers(spec):
        sources += maps_at(container, "envFrom")
        sources += [variable.get("valueFrom") or {} for variable in maps_at(container, "env")]
    for source in sources:
        for kind, stem in (("ConfigMap", "configMap"), ("Secret", "secret")):
            for key in (stem, f"{stem}Ref", f"{stem}KeyRef"):
                name = dig(source, key, "name") or dig(source, key, "secretName")
                yield kind, name, dig(source, key, "optional")


def keeps_data(body: Json) -> bool:
    mounts_claim = any(need.ref.kind == "PersistentVolumeClaim" for need in needs(body))
    return mounts_claim or bool(pod_spec(body) and dig(body, "spec", "volumeClaimTemplates"))
