"""Apply override policies to one cluster's copy of a template."""

import copy
import re

import jsonpatch
import jsonpointer

from sandbox.api import Object, dig
from sandbox.karmada.standin.selectors import cluster_matches, specificity
from sandbox.processes import SandboxError

_IMAGE = re.compile(
    r"(?:(?P<Registry>[^/]*[.:][^/]*|localhost)/)?(?P<Repository>[^:@]+):?(?P<Tag>.*)"
)


def overridden(template: Object, cluster: Object, policies: list[Object]) -> Object:
    def order(policy: Object) -> tuple[bool, int, str]:
        namespaced = policy["kind"] == "OverridePolicy"
        return namespaced, specificity(template, policy), policy["metadata"]["name"]

    result = copy.deepcopy(template)
    for policy in sorted((p for p in policies if specificity(template, p)), key=order):
        for rule in policy["spec"].get("overrideRules") or [policy["spec"]]:
            if cluster_matches(cluster, rule.get("targetCluster")):
                try:
                    _apply(result, rule.get("overriders", {}))
                except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException) as error:
                    raise SandboxError(f"override {policy['metadata']['name']}: {error}") from None
    return result


def _apply(obj: Object, overriders: Object) -> None:
    if overriders.get("fieldOverrider"):
        raise SandboxError("the stand-in has no fieldOverrider; set KARMADA_BIN")
    containers = dig(obj, "spec", "template", "spec", "containers") or []
    for change in overriders.get("imageOverrider", []):
        _change_images(obj, containers, change)
    for field in ("command", "args"):
        for change in overriders.get(f"{field}Overrider", []):
            for container in containers:
                if container["name"] == change["containerName"]:
                    words, given = container.get(field, []), change.get("value", [])
                    kept = [word for word in words if word not in given]
                    container[field] = words + given if change["operator"] == "add" else kept
    for field in ("labels", "annotations"):
        for change in overriders.get(f"{field}Overrider", []):
            _change_map(obj["metadata"].setdefault(field, {}), change)
    patches = [
        {"op": change["operator"], "path": change["path"], "value": change.get("value")}
        for change in copy.deepcopy(overriders.get("plaintext", []))
    ]
    jsonpatch.apply_patch(obj, patches, in_place=True)


def _change_map(entries: dict[str, str], change: Object) -> None:
    for key, value in change["value"].items():
        if change["operator"] == "remove":
            entries.pop(key, None)
        elif change["operator"] == "add" or key in entries:
            entries[key] = value


def _change_images(obj: Object, containers: list[Object], change: Object) -> None:
    if pointer := dig(change, "predicate", "path"):
        containers = [jsonpointer.resolve_pointer(obj, pointer.removesuffix("/image"))]
    for container in containers:
        match = _IMAGE.fullmatch(container["image"])
        assert match
        parts, part, value = match.groupdict(""), change["component"], change.get("value", "")
        outcomes = {"add": parts[part] + value, "replace": value, "remove": ""}
        parts[part] = outcomes[change["operator"]]
        separator = ":" if parts["Tag"] and not parts["Tag"].startswith("@") else ""
        image = f"{parts['Registry']}/{parts['Repository']}{separator}{parts['Tag']}"
        container["image"] = image.lstrip("/")
