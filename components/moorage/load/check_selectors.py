"""Warn of policy documents that select nothing, which Karmada takes without a word."""

from collections.abc import Iterator

from moorage.base.document import Document
from moorage.base.problems import Json, Problem, closest, warning
from moorage.kube.objects import Ref, maps_at
from moorage.model.policies.selection import OVERRIDE_KINDS, specificity
from moorage.model.stack import Declared, Stack


def idle_selectors(stack: Stack) -> Iterator[Problem]:
    """Each selector that just misses an object, and each override that applies to none."""
    federated = [each for each in stack.objects.values() if each.mode == "federated"]
    for policy in stack.policies:
        ref, misses = Ref.of(policy.data), []
        selectors = list(maps_at(policy.data, "spec", "resourceSelectors"))
        idle = [s for s in selectors if not any(_selects(policy, s, each) for each in federated)]
        for index, selector in enumerate(selectors):
            if selector in idle and (miss := _near_miss(policy, selector, federated)):
                declared, key, value = miss
                message = (
                    f"This selector of {ref} matches no federated object: "
                    f"{declared.ref} has the {key} {value}."
                )
                place = policy.at("spec", "resourceSelectors", index, key)
                fix = f"Correct the {key}, unless it is for an object outside this stack."
                misses.append(warning("selects-nothing", str(ref), place, message, fix))
        yield from misses
        if ref.kind in OVERRIDE_KINDS and selectors and idle == selectors and not misses:
            message = f"{ref} selects no federated object of this stack, so it overrides nothing."
            fix = "Correct its selectors, or federate the object. Other modes use `overrides`."
            place = policy.at("spec", "resourceSelectors")
            yield warning("selects-nothing", str(ref), place, message, fix)


def _selects(policy: Document, selector: Json, declared: Declared) -> bool:
    # A policy's own namespace counts as its selectors', so that it can be the near miss.
    scope = {"namespace": policy.data["metadata"].get("namespace")}
    spec = {"resourceSelectors": [selector if selector.get("namespace") else selector | scope]}
    return bool(specificity({"kind": "ClusterOverridePolicy", "spec": spec}, declared.template))


def _near_miss(
    policy: Document, selector: Json, objects: list[Declared]
) -> tuple[Declared, str, str] | None:
    """An object that the selector would match if one of its keys had another value."""
    for key in ("apiVersion", "kind", "namespace", "name"):
        for declared in objects:
            value = {**declared.template["metadata"], **declared.template}.get(key)
            if not (value and _selects(policy, selector | {key: value}, declared)):
                continue
            if key == "namespace":
                is_near = bool(selector.get("name"))
            else:
                # Most objects are one name or kind away, so these have to look alike.
                is_near = key == "apiVersion" or bool(closest(selector.get(key) or "", [value]))
            if is_near:
                return declared, key, value
    return None
