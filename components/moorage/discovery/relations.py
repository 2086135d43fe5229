"""Which objects are there for the sake of which: a Service for the pods that it selects, say."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from moorage.base.problems import Json
from moorage.discovery.mentions import Mentions
from moorage.kube.objects import (
    Ref,
    any_pod_template,
    built_in_kind,
    defined_kind,
    dig,
    labels,
    maps_at,
)
from moorage.kube.references import needs
from moorage.kube.selectors import matches
from moorage.kube.writers import scale_target

Users = dict[Ref, set[Ref]]
"""For an object, those that it serves."""
_SELECTORS = ("selector", "podSelector", "endpointSelector", "workloadSelector")


def users_of(objects: Mapping[Ref, Iterable[Json]]) -> Users:
    """`objects` holds each object's copies. What is so in one cluster counts for all."""
    pods = _ByLabel(objects, any_pod_template)
    definitions = {
        kind: ref
        for ref, bodies in objects.items()
        for body in bodies
        if (kind := defined_kind(body))
    }
    users: Users = defaultdict(set)
    for ref, bodies in objects.items():
        if definition := definitions.get((ref.group, ref.kind)):
            users[definition].add(ref)
        for body in bodies:
            for used in _uses(ref, body):
                users[used].add(ref)
            users[ref].update(other for other in _serves(ref, body, pods) if other in objects)
    _add_custom(objects, users, pods)
    return {ref: found - {ref} for ref, found in users.items() if found - {ref}}


def _add_custom(objects: Mapping[Ref, Iterable[Json]], users: Users, pods: "_ByLabel") -> None:
    """Relate each custom resource to the objects that it names, selects or makes a Secret for."""
    services = _ByLabel(objects, lambda body: body if built_in_kind(body) == "Service" else None)
    mentions = Mentions(objects)
    running = {ref for ref, bodies in objects.items() if any(map(any_pod_template, bodies))}
    in_use = running | {ref for ref, found in users.items() if found}
    for ref, bodies in objects.items():
        if ref.built_in or not ref.namespace or ref in running:
            continue
        for body in bodies:
            users[ref].update(_selected_by(ref, body, pods, services))
            for secret in _secrets_made(ref, body):
                users[ref].update(users.get(secret, ()))
        for other in {each for body in bodies for each in mentions.of(ref, body)}:
            if other in in_use or (other.built_in and other.kind == "Service"):
                users[ref].add(other)
            elif other.built_in:
                # Nothing else needs this ConfigMap, say, so it is there for the custom resource.
                users[other].add(ref)


def _selected_by(ref: Ref, body: Json, pods: "_ByLabel", services: "_ByLabel") -> Iterator[Ref]:
    """Find what a monitor or a mesh's policy selects by exact labels."""
    spec = body.get("spec")
    for key, selector in spec.items() if isinstance(spec, dict) else ():
        exact = dig(selector, "matchLabels") or dig(selector, "labels")
        if (
            key in _SELECTORS
            and isinstance(exact, dict)
            and all(isinstance(v, str) for v in exact.values())
        ):
            among = services if ref.kind.startswith("Service") else pods
            yield from among.selected(ref.namespace, {"matchLabels": exact})


def _secrets_made(ref: Ref, body: Json) -> list[Ref]:
    """Name the Secret that a Certificate, an ExternalSecret or the like is there to make."""
    name = dig(body, "spec", "secretName")
    if ref.kind.endswith("Secret"):
        name = name or dig(body, "spec", "target", "name") or ref.name
    return _named("Secret", ref.namespace, name)


def _uses(ref: Ref, body: Json) -> Iterator[Ref]:
    yield from (need.ref for need in needs(body))
    if not ref.built_in:
        return
    if ref.kind == "StatefulSet":
        yield from _named("Service", ref.namespace, dig(body, "spec", "serviceName"))
    elif ref.kind in ("RoleBinding", "ClusterRoleBinding"):
        kind = "Role" if dig(body, "roleRef", "kind") == "Role" else "ClusterRole"
        yield from _named(
            kind, ref.namespace if kind == "Role" else "", dig(body, "roleRef", "name")
        )


def _serves(ref: Ref, body: Json, pods: "_ByLabel") -> Iterator[Ref]:
    if target := scale_target(body):
        yield target
    match ref.kind if ref.built_in else "":
        case "Service":
            yield from pods.selected(ref.namespace, {"matchLabels": dig(body, "spec", "selector")})
        case "PodDisruptionBudget":
            yield from pods.selected(ref.namespace, dig(body, "spec", "selector"))
        case "NetworkPolicy":
            yield from pods.selected(ref.namespace, dig(body, "spec", "podSelector"))
        case "Ingress":
            rules = maps_at(body, "spec", "rules")
            backends = [each.get("backend") for r in rules for each in maps_at(r, "http", "paths")]
            for backend in (dig(body, "spec", "defaultBackend"), *backends):
                yield from _named("Service", ref.namespace, dig(backend, "service", "name"))
        case "RoleBinding" | "ClusterRoleBinding":
            for subject in maps_at(body, "subjects"):
                if subject.get("kind") == "ServiceAccount":
                    namespace = str(subject.get("namespace") or ref.namespace)
                    yield from _named("ServiceAccount", namespace, subject.get("name"))


def _named(kind: str, namespace: str, name: object) -> list[Ref]:
    return [Ref.named(kind, namespace, name)] if isinstance(name, str) else []


class _ByLabel:
    """Objects by the labels of one part, so that no selector searches a namespace of thousands."""

    def __init__(
        self, objects: Mapping[Ref, Iterable[Json]], part: Callable[[Json], Json | None]
    ) -> None:
        self._index: dict[tuple[str, ...], list[tuple[Ref, dict[str, str]]]] = defaultdict(list)
        for ref, bodies in objects.items():
            seen = []
            for own in map(labels, filter(None, map(part, bodies))):
                if own not in seen:
                    seen.append(own)
                    for key in ((), *own.items()):
                        self._index[ref.namespace, *key].append((ref, own))

    def selected(self, namespace: str, selector: Json | None) -> list[Ref]:
        """A selector without terms is about the namespace, not about a workload."""
        exact = dig(selector, "matchLabels") or {}
        if not selector or not (exact or selector.get("matchExpressions")):
            return []
        lists = [self._index.get((namespace, *key), []) for key in ((), *exact.items())]
        return [ref for ref, own in min(lists, key=len) if matches(selector, own)]
