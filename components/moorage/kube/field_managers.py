"""Read `managedFields`: which managers are foreign, and which of those write the whole object."""

import re
from dataclasses import dataclass
from functools import cached_property

from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.cleaning import bookkeeping
from moorage.kube.field_paths import FieldPath, Item, paths_in, value_at
from moorage.kube.objects import annotations, dig, labels, maps_at, pod_path

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# A manager is named after its program, or its User-Agent: a browser's is Mozilla, and Lens's
# node-fetch.
_PEOPLE = re.compile(
    r"kubectl.*|before-first-apply|ancient-changes|(oc|k9s|kubecolor|kubeadm|curl|mozilla"
    r"|dashboard(-api)?|headlamp(-server)?|(open|free)?lens|node-fetch)(\.exe)?",
    re.IGNORECASE,
)
_MAKES_OBJECTS = re.compile(
    r"kubectl(\.exe|-client-side-apply|-create|-run|-expose|-replace|-last-applied)?"
)
_NOT_FOREIGN = frozenset(
    {marks.FIELD_MANAGER, "pulumi-kubernetes", "pulumi-resource-kubernetes"}
    | {"karmada-controller-manager", "karmada-agent"}
    | {"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet"}
    | {"cloud-controller-manager", "k3s", "kubelite"}
)
# These deploy whole objects, however few of the fields are still theirs.
_DEPLOYS = re.compile(
    r"helm|helm-controller|kustomize-controller|argocd-(application-)?controller|kapp"
    r"|terraform.*|hashicorp|pulumi-kubernetes-.*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Manager:
    """One entry of an object's `managedFields`."""

    entry: Json
    body: Json

    @property
    def name(self) -> str:
        return str(self.entry.get("manager") or "unknown")

    @property
    def scales(self) -> bool:
        return self.entry.get("subresource") == "scale"

    @property
    def foreign(self) -> bool:
        """Not a person, moorage, Karmada or Kubernetes itself."""
        if self.name in _NOT_FOREIGN or _PEOPLE.fullmatch(self.name):
            return False
        return not (self.name.startswith("pulumi-kubernetes-") and has_our_marks(self.body))

    @cached_property
    def paths(self) -> list[FieldPath]:
        """Its fields, less the status and what tools note for themselves."""
        return [path for path in paths_in(self.entry.get("fieldsV1")) if self._counts(path)]

    @property
    def content(self) -> list[FieldPath]:
        return [path for path in self.paths if path[0] != "metadata"]

    def _counts(self, path: FieldPath) -> bool:
        if path[0] != "metadata":
            return path[0] != "status"
        tag = len(path) == 3 and path[1] in ("labels", "annotations")
        return tag and not bookkeeping(str(path[2]), value_at(self.body, path))


def managers_of(body: Json) -> list[Manager]:
    """Those that write the object itself, or its replica count."""
    entries = maps_at(body, "metadata", "managedFields")
    return [Manager(each, body) for each in entries if each.get("subresource") in (None, "scale")]


def made_by_a_person(body: Json) -> bool:
    """Tell whether kubectl created or applied it. A dump may have only the annotation to say so."""
    if not dig(body, "metadata", "managedFields"):
        return LAST_APPLIED in annotations(body)
    direct = (each for each in managers_of(body) if not each.scales)
    return any(_MAKES_OBJECTS.fullmatch(each.name) for each in direct)


def deploys(manager: Manager) -> bool:
    return bool(_DEPLOYS.fullmatch(manager.name))


def writes_all(manager: Manager, managers: list[Manager]) -> bool:
    """Whether a manager stands for the whole object, as one that made it does."""
    body = manager.body
    if manager.scales:
        return False
    if "fieldsV1" not in manager.entry:
        return not made_by_a_person(body)
    if deploys(manager):
        return bool(manager.content or (manager.paths and len(managers) == 1))
    if (path := pod_path(body)) is not None:
        return _made_the_pods(manager, path)
    if not manager.content or made_by_a_person(body):
        return False
    return _share(manager) == max(map(_share, managers))


def _made_the_pods(manager: Manager, pod: tuple[str, ...]) -> bool:
    """No controller sets a selector, which cannot change, or brings every container."""
    listed = (*pod, "spec", "containers")
    names = [Item.named(each.get("name")) for each in maps_at(manager.body, *listed)]
    return any(path[:2] == ("spec", "selector") for path in manager.paths) or (
        bool(names) and all((*listed, name, "name") in manager.paths for name in names)
    )


def _share(manager: Manager) -> tuple[bool, int]:
    """Whoever first wrote `spec` or `data` holds that key itself, whatever others add to it."""
    first = any(
        len(path) == 1 and isinstance(dig(manager.body, str(path[0])), dict)
        for path in manager.content
    )
    return first, len(manager.content)


def has_our_marks(body: Json) -> bool:
    """Tell whether moorage has written this object."""
    tags = labels(body) | annotations(body)
    ours = any(key.startswith(marks.PREFIX) for key in tags)
    return ours or marks.NO_PROVIDER_WAITS.items() <= tags.items()
