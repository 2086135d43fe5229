"""Which objects are there for the sake of which: a Service for the pods that it selects, say."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from moorage.base.problems import Json
from moorage.kube.objects import Ref, dig, labels, maps_at, pod_path, pod_template
from moorage.kube.references import needs
from moorage.kube.selectors import matches
from moorage.kube.writers import scale_target

Users = dict[Ref, set[Ref]]
"""For an object, those that it serves."""


def users_of(objects: Mapping[Ref, Iterable[Json]]) -> Users:
    """`objects` holds each object's copies. What is so in one cluster counts for all."""
    pods = _Pods(objects)
    definitions = {
        (str(dig(body, "spec", "group")), str(dig(body, "spec", "names", "kind"))): ref
        for ref, bodies in objects.items()
        if ref.built_in and ref.kind == "CustomResourceDefinition"
        for body in bodies
    }
    users: Users = defaultdict(set)
    for ref, bodies in objects.items():
        if definition := definitions.get((ref.group, ref.kind)):
            users[definition].add(ref)
        for body in bodies:
            for used in _uses(ref, body):
                users[used].add(ref)
            users[ref].update(other for other in _serves(ref, body, pods) if other in objects)
    return {ref: found - {ref} for ref, found in users.items() if found - {ref}}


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


def _serves(ref: Ref, body: Json, pods: "_Pods") -> Iterator[Ref]:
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


class _Pods:
    """Pod templates by label, so that a namespace of thousands is not searched for each Service."""

    def __init__(self, objects: Mapping[Ref, Iterable[Json]]) -> None:
        self._index: dict[tuple[str, ...], list[tuple[Ref, dict[str, str]]]] = defaultdict(list)
        for ref, bodies in objects.items():
            seen = []
            for own in (
                labels(pod_template(body)) for body in bodies if pod_path(body) is not None
            ):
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
