"""`promote`: edit the files so that a workload, with what it needs, is federated where it runs."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from moorage.base.problems import Json, Problem, Refused, refuse_if_any, suggest, warning
from moorage.discovery.discover import Outcome, relate, warnings_about
from moorage.discovery.editing import put
from moorage.discovery.entries import Extension, Found, extension, found_in, unplaced
from moorage.discovery.grouping import groups_of, runs_pods
from moorage.discovery.inventory import Inventory
from moorage.discovery.leftovers import made_by_hand
from moorage.discovery.relations import Users
from moorage.discovery.skipping import Scope
from moorage.discovery.sources import Progress, Source, take_stock
from moorage.discovery.stack_files import StackFiles
from moorage.kube.objects import Ref, system_namespace
from moorage.load.stack_reader import stack_from_arguments

_SHORT_NAMES = {
    "deploy": "deployment",
    "sts": "statefulset",
    "ds": "daemonset",
    "cj": "cronjob",
    "po": "pod",
    "svc": "service",
    "ing": "ingress",
    "netpol": "networkpolicy",
    "ns": "namespace",
    "hpa": "horizontalpodautoscaler",
    "pdb": "poddisruptionbudget",
    "cm": "configmap",
    "pvc": "persistentvolumeclaim",
    "sa": "serviceaccount",
    "crd": "customresourcedefinition",
}


def is_kind(typed: str, kind: str, api_version: str) -> bool:
    """As kubectl reads it: `deployment`, `deployments`, `deploy`, `deployment.v1.apps`."""
    word, _, rest = typed.lower().partition(".")
    group, _, version = api_version.rpartition("/")
    own = kind.lower()
    spellings = (own, f"{own}s", f"{own}es", f"{own[:-1]}ies")
    return _SHORT_NAMES.get(word, word) in spellings and rest in (
        "",
        group,
        f"{version}.{group}",
        version,
    )


def promote(
    files: StackFiles,
    kind: str,
    name: str,
    namespace: str,
    sources: Mapping[str, Source],
    progress: Progress,
) -> Outcome:
    stack = files.stack
    assert stack
    whole = is_kind(kind, "Namespace", "v1")
    namespace = name if whole else namespace
    if system_namespace(namespace):
        message = f"Karmada ignores the namespace {namespace}, so nothing in it can be federated."
        raise Refused(
            Problem(
                "cannot-federate",
                namespace,
                None,
                message,
                "Adopt it as `managed`, with `moorage discover -n`.",
            )
        )
    inventory = take_stock(sources, Scope((namespace,)), files.project.base, progress)
    users = relate(files, inventory)
    asked = (
        [ref for ref in inventory.copies if ref.namespace == namespace]
        if whole
        else [_find(inventory, kind, name, list(sources))]
    )
    if not asked:
        raise Refused(
            Problem(
                "not-found",
                namespace,
                None,
                f"The namespace {namespace} holds nothing to promote.",
                "Check its name.",
            )
        )
    groups = groups_of(inventory, users, stack.objects)
    declared = files.declared()
    refs = _with_needs(
        asked, users, [*groups, *([each.ref for each in own] for own in declared.values())]
    )
    found = [found_in(inventory, group) for group in groups if group[0] in refs]
    outcome, changes = Outcome(), {}
    for key, own in declared.items():
        if any(each.ref in refs for each in own):
            added = [
                _extension(files, key, inventory, cluster)
                for cluster in unplaced(own, inventory, sources)
            ]
            if added or own[0].mode != "federated":
                changes[key] = _federating(files.extended(own, added))
    files.edit_workloads(changes)
    outcome.edited, outcome.workloads = (
        list(changes),
        files.add_workloads(found, lambda _: "federated"),
    )
    _validate(files, outcome)
    outcome.files = files.files()
    outcome.warnings += [*warnings_about(inventory, found), *_other_owners(outcome.workloads)]
    outcome.skipped = {
        key: names
        for key, names in inventory.skipped.items()
        if (whole and key[0].namespace) or users.get(key[0], set()) & refs
    }
    named = {str(ref) for ref, _ in outcome.skipped}
    outcome.warnings += [each for each in made_by_hand(inventory) if each.subject in named]
    return outcome


def _find(inventory: Inventory, kind: str, name: str, clusters: list[str]) -> Ref:
    def named(ref: Ref) -> bool:
        return ref.name == name and is_kind(kind, ref.kind, ref.api_version)

    if kind.lower().removesuffix("s") == "secret":
        fix = f"Name it in a workload's entry: `secrets: {{{name}: {{from: live}}}}`."
        raise Refused(
            Problem("cannot-promote", name, None, "A Secret is never copied into the files.", fix)
        )
    ref = min(filter(named, inventory.copies), key=lambda each: not each.built_in, default=None)
    if ref is None and (skipped := next((key for key in inventory.skipped if named(key[0])), None)):
        message = f"{skipped[0]} cannot be promoted. {skipped[1]}."
        raise Refused(Problem("cannot-promote", name, None, message))
    if lacking := [
        cluster for cluster in clusters if not ref or cluster not in inventory.copies[ref]
    ]:
        alike = [
            each.name
            for each in inventory.copies
            if is_kind(kind, each.kind, each.api_version) and each != ref
        ]
        fix = suggest(name, alike) or "Check the kind, the name and -n."
        raise Refused(
            Problem(
                "not-found",
                name,
                None,
                f'There is no {kind} "{name}" in {", ".join(lacking)}.',
                fix,
            )
        )
    assert ref
    return ref


def _with_needs(asked: list[Ref], users: Users, groups: list[list[Ref]]) -> set[Ref]:
    """Whole workloads, and what serves them. Another one that runs pods comes only if asked for."""
    group_of = {ref: group for group in groups for ref in group}
    chosen = {member for ref in asked for member in group_of.get(ref, ())}
    while more := {
        member
        for ref, served in users.items()
        if ref not in chosen and served & chosen and not any(map(runs_pods, group_of.get(ref, ())))
        for member in group_of.get(ref, ())
    }:
        chosen |= more
    return chosen


def _extension(files: StackFiles, key: str, inventory: Inventory, cluster: str) -> Extension:
    declared = files.declared()[key]
    if isinstance(result := extension(declared, inventory, cluster), Extension):
        return result
    message = f"{cluster} cannot be added to {key} as it runs there, since {result}."
    raise Refused(
        Problem(
            "cannot-promote",
            key,
            declared[0].workload.entry.at("placement"),
            message,
            "Add it by hand.",
        )
    )


def _federating(extend: Callable[[Any], None]) -> Callable[[Any], None]:
    def change(entry: Any) -> None:
        extend(entry)
        put(entry, mode="federated")

    return change


def _validate(files: StackFiles, outcome: Outcome) -> None:
    """What `check` would refuse is refused before a file is written."""
    stack = files.stack
    assert stack
    entries: Json = {key: each.entry.data for key, each in stack.workloads.items()}
    entries |= {key: entries[key] | {"mode": "federated"} for key in outcome.edited}
    for key, each in outcome.workloads.items():
        entries[key] = each.entry(list(each.folded.templates.values()), "federated")
    try:
        stack_from_arguments(
            replace(stack.config, data=stack.config.data | {"moorage:workloads": entries}),
            stack.base,
            files.project.root,
        )
    except Refused as refusal:
        refuse_if_any(replace(problem, place=None) for problem in refusal.problems)


def _other_owners(workloads: Mapping[str, Found]) -> list[Problem]:
    return [
        warning(
            "other-owner",
            key,
            None,
            f"{owner} writes {key}, so `pulumi up` refuses it until you allow that.",
            owner.letting_go,
        )
        for key, each in workloads.items()
        for owner in each.owners
    ]
