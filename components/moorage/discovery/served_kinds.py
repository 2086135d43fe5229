"""Ask a cluster which kinds it serves."""

from dataclasses import dataclass

from moorage.kube.objects import dig, maps_at
from moorage.live.client import ApiError, Client


@dataclass(frozen=True)
class ServedKind:
    api_version: str
    kind: str
    namespaced: bool

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def __str__(self) -> str:
        return f"{self.kind}.{self.group}" if self.group else self.kind


def served_kinds(client: Client) -> tuple[list[ServedKind], list[str]]:
    """List each kind that holds objects once, and the API versions that do not answer."""
    versions = ["v1"]
    for group in maps_at(client.fetch("/apis"), "groups"):
        # A kind can be missing from its group's preferred version.
        listed = (group.get("preferredVersion"), *maps_at(group, "versions"))
        versions += dict.fromkeys(filter(None, (dig(each, "groupVersion") for each in listed)))
    kinds: dict[str, ServedKind] = {}
    silent = []
    for version in versions:
        try:
            answer = client.fetch(f"/apis/{version}" if "/" in version else f"/api/{version}")
        except ApiError as error:
            # An extension server, such as the one for metrics, can be down on its own.
            if error.status == 401 or version == "v1":
                raise
            silent.append(version)
            continue
        for each in maps_at(answer, "resources"):
            # What nobody can create, such as metrics, is a view and holds no objects.
            if "/" not in each["name"] and {"create", "list"} <= set(each.get("verbs") or ()):
                found = ServedKind(version, each["kind"], bool(each["namespaced"]))
                kinds.setdefault(str(found), found)
    return list(kinds.values()), silent
