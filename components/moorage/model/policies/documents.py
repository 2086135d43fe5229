"""The documents of `moorage:policies`: checked, then given the defaults that the promises need."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from moorage.base.document import Document, KeyPath
from moorage.base.problems import Json, Problem, Refused, in_file, refuse_if_any, suggest
from moorage.base.section import validate
from moorage.kube.cleaning import content, without_nulls
from moorage.kube.names import is_subdomain
from moorage.kube.objects import Ref, copied, dig, maps_at
from moorage.model.policies.selection import API_VERSION, OVERRIDE_KINDS, PROPAGATION_KINDS


def checked(document: Document, members: Mapping[str, Json]) -> Document:
    """The policy with its namespace written out. Raises with all that is wrong in it."""
    # Building these models takes longer than a whole `check` of a stack without policies.
    from moorage.model.policies.policy_schema import OverrideSpec, PropagationSpec

    body, kinds = content(document.data), PROPAGATION_KINDS + OVERRIDE_KINDS
    if body["kind"] not in kinds:
        message = f"moorage:policies takes Karmada's policies, not a {body['kind']}."
        raise Refused(
            in_file("wrong-kind", document.at("kind"), message, suggest(body["kind"], kinds))
        )
    if body["apiVersion"] != API_VERSION:
        message = f"A {body['kind']} cannot have apiVersion {body['apiVersion']}."
        raise Refused(
            in_file("invalid-manifest", document.at("apiVersion"), message, f"Use {API_VERSION}.")
        )
    shape = PropagationSpec if body["kind"] in PROPAGATION_KINDS else OverrideSpec
    validate(shape, document.child("spec"), "spec")
    if body["kind"].startswith("Cluster"):
        body["metadata"].pop("namespace", None)
    else:
        body["metadata"].setdefault("namespace", "default")
    body["spec"] = without_nulls(body.get("spec") or {}, untouched="value")
    result = replace(document, data=body)
    refuse_if_any(
        [
            *_name(result),
            *_stray_keys(result),
            *_stray_selectors(result),
            *_strangers(result, members),
        ]
    )
    return result


def with_safe_defaults(policy: Json, places_ours: bool) -> Json:
    """What goes to the control plane, with the defaults that the webhook would add."""
    result: Json = copied(policy)
    spec = result["spec"]
    if namespace := result["metadata"].get("namespace"):
        for selector in maps_at(spec, "resourceSelectors"):
            selector["namespace"] = selector.get("namespace") or namespace
    if result["kind"] not in PROPAGATION_KINDS:
        return result
    spec.setdefault("preserveResourcesOnDeletion", True)
    if places_ours:
        spec["activationPreference"] = "Lazy"
        spec.setdefault("conflictResolution", "Overwrite")
    for constraint in maps_at(spec, "placement", "spreadConstraints"):
        constraint["minGroups"] = constraint.get("minGroups") or 1
        if "spreadByLabel" not in constraint:
            constraint.setdefault("spreadByField", "cluster")
    scheduling = dig(spec, "placement", "replicaScheduling")
    if (
        scheduling is not None
        and scheduling.setdefault("replicaSchedulingType", "Divided") == "Divided"
    ):
        scheduling.setdefault("replicaDivisionPreference", "Weighted")
    return result


def suspended_clusters(policy: Json | None, clusters: tuple[str, ...]) -> list[str]:
    if dig(policy, "spec", "suspension", "dispatching"):
        return list(clusters)
    return list(dig(policy, "spec", "suspension", "dispatchingOnClusters", "clusterNames") or ())


def _name(document: Document) -> Iterator[Problem]:
    if not is_subdomain(name := document.data["metadata"]["name"]):
        fix = "Use at most 253 lower-case letters, digits, dashes and dots."
        place = document.at("metadata", "name")
        yield in_file("invalid-name", place, f'"{name}" cannot name a policy.', fix)


def _stray_keys(document: Document) -> Iterator[Problem]:
    for key in document.data.keys() - {"apiVersion", "kind", "metadata", "spec"}:
        yield in_file(
            "unknown-key",
            document.at(key),
            f'A policy has no key "{key}".',
            "Indent it under spec.",
        )


def _stray_selectors(document: Document) -> Iterator[Problem]:
    own = document.data["metadata"].get("namespace")
    for index, selector in enumerate(maps_at(document.data, "spec", "resourceSelectors")):
        if own and (selector.get("namespace") or own) != own:
            place = document.at("spec", "resourceSelectors", index, "namespace")
            message = f"{Ref.of(document.data)} cannot select in {selector['namespace']}."
            yield in_file(
                "invalid-value",
                place,
                message,
                f"Use a Cluster{document.data['kind']}, or move it there.",
            )


def _strangers(document: Document, members: Mapping[str, Json]) -> Iterator[Problem]:
    """Karmada accepts any cluster name, and a placement that matches none removes every Work."""

    def walk(data: object, path: KeyPath) -> Iterator[Problem]:
        children = (
            data.items()
            if isinstance(data, dict)
            else enumerate(data)
            if isinstance(data, list)
            else ()
        )
        for key, value in children:
            if path[-1] in ("clusterNames", "exclude") and value not in members:
                message = f'{path[-1]} names "{value}", which is not a member.'
                yield Problem(
                    "not-a-member", value, document.at(*path, key), message, suggest(value, members)
                )
            elif key not in ("value", "matchLabels"):
                yield from walk(value, (*path, key))

    return walk(document.data["spec"], ("spec",))
