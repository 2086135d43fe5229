"""A document among the manifests that says what one cluster's rendering has of its own."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import Field

from moorage.base.document import Document
from moorage.base.problems import Json
from moorage.base.section import Section, validate
from moorage.kube.objects import Ref
from moorage.kube.patching import merge
from moorage.kube.relocating import relocated

API_VERSION, KIND = "moorage.dev/v1", "ClusterDifferences"


class _Fields(Section):
    api_version: str
    kind: str
    metadata: dict[str, str]
    only: list[str] = Field(default_factory=list)
    patch: dict[str, dict[str, Any]] = Field(default_factory=dict)


def is_differences(body: Json) -> bool:
    return (body["apiVersion"], body["kind"]) == (API_VERSION, KIND)


def differences_document(cluster: str, only: list[str], patch: Json) -> Json:
    """`only` lists the objects that not every cluster has. Both name objects as `str(Ref)`."""
    own = {key: value for key, value in (("only", only), ("patch", patch)) if value}
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": cluster}, **own}


@dataclass(frozen=True)
class ClusterDifferences:
    by_cluster: dict[str, Document] = field(default_factory=dict)

    @classmethod
    def among(cls, documents: Iterable[Document]) -> "ClusterDifferences":
        own = [each for each in documents if is_differences(each.data)]
        for each in own:
            validate(_Fields, each, KIND)
        return cls({each.data["metadata"]["name"]: each for each in own})

    def relocated(self, own: list[Ref], target: str) -> "ClusterDifferences":
        """The same for objects that `targetNamespace` has moved."""
        names = {str(ref): str(replace(ref, namespace=target)) for ref in own if ref.namespace}

        def moved(document: Document) -> Document:
            data = relocated(document.data, own, target)
            only = [names.get(each, each) for each in data.get("only", ())]
            patch = {names.get(key, key): each for key, each in data.get("patch", {}).items()}
            return replace(document, data=data | {"only": only, "patch": patch})

        return ClusterDifferences({name: moved(each) for name, each in self.by_cluster.items()})

    def reaches(self, ref: Ref, cluster: str) -> bool:
        named = [n for n, d in self.by_cluster.items() if str(ref) in d.data.get("only", ())]
        return not named or cluster in named

    def patch(self, ref: Ref, cluster: str) -> Document | None:
        found = (
            self.by_cluster[cluster].child("patch", str(ref))
            if cluster in self.by_cluster
            else None
        )
        return found if found and found.data else None

    def applied(self, body: Json, cluster: str) -> Json:
        patch = self.patch(Ref.of(body), cluster)
        return merge(body, patch.data) if patch else body
