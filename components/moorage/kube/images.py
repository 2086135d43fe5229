"""The images of an object, by container name."""

import re
from collections.abc import Mapping

from moorage.base.problems import Json
from moorage.kube.objects import any_pod_template, containers, copied, dig


def is_image(text: str) -> bool:
    """An empty variable in a script leaves a name that ends in its colon."""
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._:/@+-]*(?<![:/@])", text))


def images_of(body: Json) -> dict[str, str]:
    return {str(each.get("name")): each.get("image") or "" for each in _containers(body)}


def with_images(body: Json, images: Mapping[str, str]) -> Json:
    """The same object, if it has none of these containers."""
    if not images or images.keys().isdisjoint(images_of(body)):
        return body
    result: Json = copied(body)
    for each in _containers(result):
        if each.get("name") in images:
            each["image"] = images[each["name"]]
    return result


def _containers(body: Json) -> list[Json]:
    return containers(dig(any_pod_template(body), "spec"))
