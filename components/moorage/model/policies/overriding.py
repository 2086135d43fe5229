"""What Karmada sends to a cluster once every override policy has had its turn."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import jsonpatch
import jsonpointer
import yaml

from moorage.base.problems import Json
from moorage.kube import go_text
from moorage.kube.objects import Ref, copied, maps_at, pod_path, pod_spec
from moorage.model.policies.selection import OVERRIDE_KINDS, cluster_matches, specificity

_FAILURES = (
    jsonpatch.JsonPatchException,
    jsonpointer.JsonPointerException,
    yaml.YAMLError,
    *(AttributeError, LookupError, RecursionError, TypeError, ValueError),
)


class OverrideFails(Exception):
    """Karmada would fail in the same way, and leave the cluster as it is."""

    def __init__(self, policy: Json) -> None:
        super().__init__(f"{Ref.of(policy)} names a path that the object lacks")
        self.policy = policy


def matching(policies: Iterable[Json], template: Json) -> list[Json]:
    """The override policies that select a template, in the order in which they apply."""
    ranked = [
        (policy["kind"] == "OverridePolicy", closeness, policy["metadata"]["name"], policy)
        for policy in policies
        if policy["kind"] in OVERRIDE_KINDS and (closeness := specificity(policy, template))
    ]
    return [rank[3] for rank in sorted(ranked, key=lambda rank: rank[:3])]


def applied(template: Json, policies: Iterable[Json], cluster: Json) -> Iterator[tuple[Json, Json]]:
    """The overriders that a template meets on its way to a cluster, each with its policy."""
    for policy in matching(policies, template):
        for rule in list(maps_at(policy, "spec", "overrideRules")) or [policy["spec"]]:
            if cluster_matches(rule.get("targetCluster"), cluster):
                yield policy, rule.get("overriders") or {}


def overridden(template: Json, policies: Iterable[Json], cluster: Json) -> Json:
    result: Json = copied(template)
    for policy, overriders in applied(template, policies, cluster):
        try:
            _apply(result, overriders)
        except _FAILURES:
            raise OverrideFails(policy) from None
    return result


def _apply(body: Json, overriders: Json) -> None:
    # Karmada's built-in knowledge of pod specs stops short of CronJobs.
    spec = pod_spec(body) if pod_path(body) in ((), ("spec", "template")) else None
    for rule in maps_at(overriders, "imageOverrider"):
        if path := (rule.get("predicate") or {}).get("path"):
            jsonpointer.set_pointer(
                body, path, _image(jsonpointer.resolve_pointer(body, path), rule)
            )
        else:
            for container in maps_at(spec, "containers"):
                container["image"] = _image(container["image"], rule)
    for key in ("command", "args"):
        for rule in maps_at(overriders, f"{key}Overrider"):
            for container in maps_at(spec, "containers"):
                if container["name"] == rule["containerName"]:
                    container[key] = _words(container.get(key) or [], rule)
    for key in ("labels", "annotations"):
        for rule in maps_at(overriders, f"{key}Overrider"):
            _edit_map(body["metadata"].setdefault(key, {}), rule)
    for rule in maps_at(overriders, "fieldOverrider"):
        text = jsonpointer.resolve_pointer(body, rule["fieldPath"])
        if rule.get("yaml"):
            text = go_text.write_yaml(_patched(go_text.read_yaml(text), rule["yaml"], "subPath"))
        else:
            text = _patched_json(text, rule["json"])
        jsonpointer.set_pointer(body, rule["fieldPath"], text)
    _patched(body, overriders.get("plaintext") or [], "path")


def _patched_json(text: str, steps: list[Json]) -> str:
    data = go_text.read_json(text)
    # The control plane stores a policy's values with sorted keys.
    for step in json.loads(json.dumps(steps, sort_keys=True)):
        parents = jsonpointer.JsonPointer(step["subPath"]).parts[:-1]
        data = _patched(go_text.opened(data, parents), [step], "subPath")
    return go_text.write_json(data)


def _patched(data: Any, steps: list[Json], path_key: str) -> Any:
    patch = [
        {"op": step["operator"], "path": step[path_key], "value": copied(step.get("value"))}
        for step in steps
    ]
    return jsonpatch.apply_patch(data, patch, in_place=True)


def _words(current: list[str], rule: Json) -> list[str]:
    given = rule.get("value") or []
    if rule["operator"] == "add":
        return [*current, *given]
    return [word for word in current if word not in given]


def _edit_map(entries: dict[str, str], rule: Json) -> None:
    for key, value in rule["value"].items():
        if rule["operator"] == "remove":
            entries.pop(key, None)
        elif rule["operator"] == "add" or key in entries:
            entries[key] = value


def _image(image: str, rule: Json) -> str:
    name, _, digest = image.partition("@")
    first, slash, rest = name.partition("/")
    hosted = bool(slash) and ("." in first or ":" in first or first == "localhost")
    repository, _, tag = (rest if hosted else name).partition(":")
    parts = {"Registry": first if hosted else "", "Repository": repository, "Tag": tag or digest}
    value = rule.get("value") or ""
    edits = {"add": parts[rule["component"]] + value, "replace": value, "remove": ""}
    parts[rule["component"]] = edits[rule["operator"]]
    path = "/".join(part for part in (parts["Registry"], parts["Repository"]) if part)
    if not parts["Tag"]:
        return path
    return f"{path}{'@' if ':' in parts['Tag'] else ':'}{parts['Tag']}"
