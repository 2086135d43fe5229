"""Find the objects that a custom resource names, without knowing its schema."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from moorage.base.problems import Json
from moorage.kube.objects import Ref

# The kind that a key stands for without spelling it, as Gateway API and Istio have it.
_IMPLIED = {"backendref": "Service", "host": "Service", "claim": "PersistentVolumeClaim"}
# A route attaches to its parent. It is there for its backends.
_NOT_ITS_PURPOSE = ("parentRefs", "metadata")


class Mentions:
    def __init__(self, refs: Iterable[Ref]) -> None:
        self._by_name: dict[tuple[str, str], list[Ref]] = defaultdict(list)
        for ref in refs:
            self._by_name[ref.namespace, ref.name].append(ref)

    def of(self, ref: Ref, body: Json) -> set[Ref]:
        """Find the objects of its namespace that it names together with their kind."""
        return {
            other
            for name, key, kind in _names(body.get("spec"), "", ref.namespace)
            for other in self._by_name.get((ref.namespace, name), ())
            if other != ref and (other.kind == kind if kind else _stands_for(key, other.kind))
        }


def _names(value: Any, key: str, namespace: str) -> Iterator[tuple[str, str, object]]:
    """Yield each text that may be a name, with the key above it and the kind beside it."""
    if isinstance(value, str):
        name, _, domain = value.partition(".")
        is_address = domain == namespace or f"{domain}.".startswith(f"{namespace}.svc.")
        yield name if is_address else value, key, None
    elif isinstance(value, list):
        for item in value:
            yield from _names(item, key, namespace)
    elif isinstance(value, dict) and value.get("namespace") in (None, "", namespace):
        for own, item in value.items():
            if own == "name" and isinstance(item, str):
                yield item, key, value.get("kind")
            elif own not in _NOT_ITS_PURPOSE:
                yield from _names(item, own, namespace)


def _stands_for(key: str, kind: str) -> bool:
    """Whether a key such as `activeService`, `serviceName` or `configMapRefs` means this kind."""
    word = key.lower().removesuffix("s").removesuffix("name")
    spelled = word.removesuffix("ref").endswith(kind.lower().removesuffix("s"))
    return spelled or _IMPLIED.get(word) == kind
