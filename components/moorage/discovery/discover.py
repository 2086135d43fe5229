"""`discover`: from what runs to a stack's files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from moorage.base.problems import CannotRun, Json, Problem, warning
from moorage.discovery.aks_specs import discover as discover_aks
from moorage.discovery.entries import Extension, Found, extension, found_in, unplaced
from moorage.discovery.grouping import drop_misplaced, drop_unused, groups_of, set_aside
from moorage.discovery.inventory import Inventory
from moorage.discovery.leftovers import left_to_controllers, made_by_hand
from moorage.discovery.relations import Users, users_of
from moorage.discovery.releases import new_releases, warnings_about_release
from moorage.discovery.skipping import Scope
from moorage.discovery.sources import Progress, Source, take_stock
from moorage.discovery.stack_files import StackFiles
from moorage.kube.credentials import passwords_in
from moorage.kube.objects import Ref
from moorage.live.aks.read import ArmReader
from moorage.live.pulumi_cli import engine_config
from moorage.load.stack_reader import load_with_engine
from moorage.model.access import KubeconfigSource


@dataclass(frozen=True)
class Request:
    aks: Mapping[str, str] = field(default_factory=dict)
    contexts: Mapping[str, str] = field(default_factory=dict)
    dumps: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    subscription: str | None = None
    resource_group: str | None = None
    scope: Scope = field(default_factory=Scope)

    @property
    def asks_azure(self) -> bool:
        return bool(self.aks or self.subscription or self.resource_group)


@dataclass
class Outcome:
    files: dict[Path, str | bytes] = field(default_factory=dict)
    clusters: list[str] = field(default_factory=list)
    workloads: dict[str, Found] = field(default_factory=dict)
    releases: list[str] = field(default_factory=list)
    """The workloads that are Helm releases."""
    edited: list[str] = field(default_factory=list)
    skipped: dict[tuple[Ref, str], list[str]] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)


def discover(files: StackFiles, request: Request, progress: Progress) -> Outcome:
    """Reads everything before it decides anything. The caller writes the outcome's files."""
    outcome, known = Outcome(), files.stack.clusters if files.stack else {}
    sources = _sources(files, request)
    entries = _aks_entries(files, request, outcome) if request.asks_azure else {}
    inventory = take_stock(sources, request.scope, files.project.base, progress)
    for name in sources:
        if name in request.contexts or not (name in entries or name in known):
            entries.setdefault(name, {})["kubeconfig"] = {
                "context": request.contexts.get(name, name)
            }
    outcome.clusters = [name for name in entries if name not in known]
    files.add_clusters(entries)
    declared = files.stack.objects if files.stack else {}
    users = relate(files, inventory)
    releases = list(new_releases(inventory, declared))
    taken = {*declared, *(ref for each in releases for ref in each.group)}
    found = [found_in(inventory, group) for group in groups_of(inventory, users, taken)]
    _extend(files, inventory, outcome, list(sources))
    outcome.workloads |= files.add_releases(releases)
    outcome.releases = list(outcome.workloads)
    outcome.workloads |= files.add_workloads(found, lambda each: each.mode)
    outcome.skipped, outcome.files = inventory.skipped, files.files()
    outcome.warnings += [
        *inventory.warnings,
        *made_by_hand(inventory),
        *warnings_about(inventory, [*releases, *found]),
        *(one for each in releases for one in warnings_about_release(inventory, each)),
    ]
    for name in sorted(set(request.scope.namespaces) - inventory.namespaces) if sources else ():
        outcome.warnings.append(
            warning(
                "empty-namespace",
                name,
                None,
                f"Nothing was found in the namespace {name}.",
                "Check its name.",
            )
        )
    return outcome


def relate(files: StackFiles, inventory: Inventory) -> Users:
    """Also takes out of the inventory what belongs to no workload."""
    declared = files.stack.objects if files.stack else {}
    set_aside(inventory)
    drop_misplaced(inventory, declared)
    bodies = {ref: [each.template] for ref, each in declared.items()}
    users = users_of(
        bodies | {ref: list(inventory.bodies(ref).values()) for ref in inventory.copies}
    )
    releases = [one for each in inventory.releases.values() for one in each.values()]
    crds = (Ref.named("CustomResourceDefinition", "", name) for e in releases for name in e.crds)
    drop_unused(inventory, users, {*declared, *crds, *(r for e in releases for r in e.objects)})
    return users


def warnings_about(inventory: Inventory, found: list[Found]) -> list[Problem]:
    """Warn of the credentials and the controllers' fields in new workloads."""
    refs = [ref for each in found for ref in each.group]
    passwords = (passwords_in(ref, inventory.bodies(ref).values(), None) for ref in refs)
    return [*filter(None, passwords), *left_to_controllers(inventory, refs)]


def _sources(files: StackFiles, request: Request) -> dict[str, Source]:
    sources = {
        name: Source(access=KubeconfigSource(context=context))
        for name, context in request.contexts.items()
    }
    sources |= {name: Source(paths) for name, paths in request.dumps.items()}
    if sources or request.asks_azure:
        return sources
    if files.stack and (
        readable := [name for name, each in files.stack.clusters.items() if not each.skip]
    ):
        return {name: source_in_stack(files, name) for name in readable}
    fix = "Name one with --context NAME=CONTEXT, --objects NAME=FILE or --aks NAME=ID."
    raise CannotRun(
        Problem("wrong-flag", "discover", None, "There is no cluster to discover.", fix)
    )


def source_in_stack(files: StackFiles, name: str) -> Source:
    stack = files.stack
    assert stack
    place, own = stack.at("clusters", name), stack.clusters[name].kubeconfig
    who = stack.aks[name].config.credentials if own is None else None
    if own.content if own else who and (who.client_secret or who.client_certificate_password):
        stack = load_with_engine(
            files.project, files.name, engine_config(files.project.root, files.name).get
        )
    if access := stack.clusters[name].kubeconfig:
        return Source(access=access, place=place)

    return Source(
        access=KubeconfigSource(content=ArmReader().kubeconfig(stack.aks[name])), place=place
    )


def _aks_entries(files: StackFiles, request: Request, outcome: Outcome) -> dict[str, Json]:

    known = (
        {model.config.cluster_id.key: name for name, model in files.stack.aks.items()}
        if files.stack
        else {}
    )
    entries: dict[str, Json] = {}
    for cluster in discover_aks(dict(request.aks), request.subscription, request.resource_group):
        if name := known.get(cluster.id.lower()):
            outcome.warnings.append(
                warning(
                    "already-declared",
                    name,
                    None,
                    f"{name} is in the stack already, and stays as it is.",
                )
            )
        elif cluster.name in known.values():
            message = f"The stack has another AKS cluster named {cluster.name}."
            raise CannotRun(
                Problem(
                    "name-taken",
                    cluster.name,
                    None,
                    message,
                    f"Name this one with --aks OTHER={cluster.id}.",
                )
            )
        else:
            spec = files.add_spec(cluster.name, cluster.spec_text)
            entries[cluster.name] = {"aks": {"id": cluster.id, "mode": "managed", "spec": spec}}
            outcome.warnings += cluster.warnings
    return entries


def _extend(files: StackFiles, inventory: Inventory, outcome: Outcome, read: list[str]) -> None:
    """A cluster that is new to the stack joins the workloads that run in it."""
    changes = {}
    for key, declared in files.declared().items():
        added: list[Extension] = []
        for cluster in unplaced(declared, inventory, read):
            result: Extension | str = "the stack had that cluster already, so this may be meant"
            if declared[0].mode == "federated" and cluster in outcome.clusters:
                result = "it is federated, and that cluster has yet to join"
            elif cluster in outcome.clusters:
                result = extension(declared, inventory, cluster)
            if isinstance(result, Extension):
                added.append(result)
            else:
                message = f"{key} also runs in {cluster}. Its placement stays, since {result}."
                outcome.warnings.append(
                    warning(
                        "runs-elsewhere", key, declared[0].workload.entry.at("placement"), message
                    )
                )
        if added:
            changes[key] = files.extended(declared, added)
            outcome.edited.append(key)
    files.edit_workloads(changes)
