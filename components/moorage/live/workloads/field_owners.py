"""Server-side apply keeps a field that leaves the files for as long as another manager owns it."""

from functools import reduce

from moorage.base.problems import Json
from moorage.kube import marks
from moorage.kube.objects import Ref, maps_at
from moorage.kube.patching import merge
from moorage.live.client import Client

_OURS = (marks.FIELD_MANAGER, "Apply")
# Since 4.29 the provider creates under this name, and hands over only in an update of its own.
_PROVIDERS = ("pulumi-kubernetes", "Update")


def made_by_provider(live: Json | None) -> bool:
    return any(_manager(entry) == _PROVIDERS for entry in _entries(live))


def take_providers(client: Client, ref: Ref) -> None:
    entries = _entries(client.read(ref))
    taken = [each for each in entries if _manager(each) in (_OURS, _PROVIDERS)]
    others = [each for each in entries if each not in taken]
    _assign(client, ref, [each.get("fieldsV1", {}) for each in taken], others)


def take_all(client: Client, ref: Ref) -> None:
    """Others' labels and annotations stay, since they are not taken."""
    field_sets = [
        {key: value for key, value in entry.get("fieldsV1", {}).items() if key != "f:metadata"}
        for entry in _entries(client.read(ref))
        if not entry.get("subresource")
    ]
    _assign(client, ref, field_sets, [])


def _assign(client: Client, ref: Ref, field_sets: list[Json], others: list[Json]) -> None:
    owned: Json = reduce(merge, field_sets, {})
    if owned:
        manager, operation = _OURS
        entry = {
            "manager": manager,
            "operation": operation,
            "apiVersion": ref.api_version,
            "fieldsType": "FieldsV1",
            "fieldsV1": owned,
        }
        client.amend(ref, {"metadata": {"managedFields": [*others, entry]}})


def _entries(live: Json | None) -> list[Json]:
    return list(maps_at(live, "metadata", "managedFields"))


def _manager(entry: Json) -> tuple[str, str]:
    return entry.get("manager", ""), entry.get("operation", "")
