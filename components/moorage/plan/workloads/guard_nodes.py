"""Check where pods are sent against each cluster's real nodes and pools."""

from collections.abc import Iterator
from dataclasses import replace

from moorage.base.findings import Finding, NotChecked
from moorage.base.problems import Json, Problem, suggest, warning
from moorage.kube import node_filters as filters
from moorage.kube.comparing import listed
from moorage.kube.health import wanted_pods
from moorage.kube.node_filters import POOL_LABEL, REQUIRED
from moorage.kube.objects import Ref, dig, labels, maps_at, pod_spec, pod_template, replicas
from moorage.kube.references import needs
from moorage.kube.selectors import matches
from moorage.model.rendering import rule_for
from moorage.plan.workloads.causes import for_fingerprint, is_about_nodes, place_of
from moorage.plan.workloads.steps import CopyStep
from moorage.plan.workloads.surroundings import Surroundings


def guard_nodes(step: CopyStep, around: Surroundings) -> Iterator[Finding]:
    """Refuse pods that no node could take, and a pool's deletion that would strand them."""
    spec, declared = pod_spec(step.target), step.declared
    if not spec or (step.action == "observe" and not step.live):
        return
    for need in needs(step.target) if spec.get("runtimeClassName") else ():
        if need.ref.kind == "RuntimeClass":
            spec = filters.under_runtime(spec, around.facts.objects.get(need.ref))
    moved = [each for each in step.changes if is_about_nodes(each)] if step.action != "hold" else []
    if around.deleted:
        yield from _deleted_pools(step, spec, around)
    if not (moved or step.action == "create") or replicas(step.target) == 0:
        return
    if not around.known:
        yield NotChecked(f"the nodes of {step.cluster}: listing is forbidden")
        return
    rule = rule_for(declared.workload.config, declared.workload.override_keys(step.cluster))
    place = place_of(declared, step.cluster, moved[0] if moved else None)
    if rule and not moved:
        place = declared.workload.entry.at("scheduling")
    if found := next(_obstacles(step, spec, around), None):
        edits = f", where {listed(moved)}" if moved else ""
        message = f"{step.ref} could not start in {step.cluster}{edits}: {found[0]}."
        change = [step.cluster, str(step.ref), "nodes", for_fingerprint(moved, step.live)]
        problem = step.refusal("no-node", place, message, found[1])
        # No new node has a given name, or joins a pool of Azure's.
        is_pinned = spec.get("nodeName") or dig(spec, "nodeSelector", POOL_LABEL)
        if around.makes_nodes and not is_pinned:
            fix = "Node auto-provisioning has to make a node for it. Check its NodePools."
            yield replace(problem, blocks=False, fix=fix)
        else:
            yield declared.workload.allow.judge("outage", change, problem)
    known_taints = {t["key"] for node in around.nodes for t in maps_at(node, "spec", "taints")}
    for toleration in (rule.tolerations or ()) if rule else ():
        if toleration.key and toleration.key not in known_taints:
            message = f"No node of {step.cluster} has the taint {toleration.key}."
            fix = suggest(toleration.key, known_taints)
            yield warning("idle-setting", step.workload, place, message, fix)


def _obstacles(step: CopyStep, spec: Json, around: Surroundings) -> Iterator[tuple[str, str]]:
    """Why no pod could start, and the fix."""
    daemon = step.ref.kind == "DaemonSet"
    if not (chosen := [node for node in around.nodes if filters.selected(spec, node)]):
        yield _why_none_match(spec, around)
    if not (free := filters.usable(spec, chosen, daemon)):
        taint = filters.repelling(spec, chosen[0], daemon)[0]
        text = (
            f"{taint['key']}{'=' + taint['value'] if taint.get('value') else ''}:{taint['effect']}"
        )
        yield (
            f"every matching node has a taint that it does not tolerate, such as {text}",
            "Add it to `tolerations`.",
        )
    system = (
        dig(spec, "os", "name")
        or dig(spec, "nodeSelector", filters.OS_LABEL)
        or _system_today(step, around)
    )
    systems = {labels(node).get(filters.OS_LABEL, system) for node in free}
    if system not in systems:
        fix = f"Choose {system} nodes, or select {filters.OS_LABEL} if its image runs on others."
        yield f"it runs on {system}, and the matching nodes on {', '.join(sorted(systems))}", fix
    for claim, volume in _volumes(step, around):
        required = dig(volume, "spec", "nodeAffinity", "required")
        placed = [node for node in free if any(key in labels(node) for key in filters.ZONE_LABELS)]
        if placed == free and not any(filters.fits_terms(required, node) for node in free):
            yield (
                f"the disk of {claim} is in another zone than every matching node",
                "Choose nodes in its zone.",
            )
    if step.live and step.ref.kind == "Deployment" and "Pod" not in around.facts.forbidden:
        surges = dig(step.target, "spec", "strategy", "type") != "Recreate" and _surge(step) != 0
        if surges and not any(_takes_one_more(spec, step, node, around) for node in free):
            yield (
                "no matching node has room for the first new pod",
                "Add a node, or lower its requests.",
            )


def _why_none_match(spec: Json, around: Surroundings) -> tuple[str, str]:
    if name := spec.get("nodeName"):
        names = [node["metadata"]["name"] for node in around.running]
        if name not in names:
            return f"there is no node {name}", suggest(name, names)
    for key, value in (spec.get("nodeSelector") or {}).items():
        values = {labels(node)[key] for node in around.nodes if key in labels(node)}
        if not values and key != POOL_LABEL:
            keys = {each for node in around.nodes for each in labels(node)}
            return f"no node has the label {key}", suggest(key, keys)
        if value not in values:
            what = (
                f"there is no pool {value}" if key == POOL_LABEL else f"no node has {key}={value}"
            )
            return what, suggest(value, values) or "Select its nodes by `nodeSelector`."
    system = next(
        (
            labels(n).get(POOL_LABEL)
            for n in around.nodes
            if labels(n).get("kubernetes.azure.com/mode") == "system"
        ),
        None,
    )
    if system and "node-role.kubernetes.io" in str(spec.get("affinity")):
        return "AKS has no control-plane nodes to run on", f"Use its system pool: `pool: {system}`."
    wanted = dig(spec, "nodeSelector", filters.OS_LABEL)
    rest = {
        **spec,
        "nodeSelector": {
            k: v for k, v in (spec.get("nodeSelector") or {}).items() if k != filters.OS_LABEL
        },
    }
    if wanted and any(filters.selected(rest, node) for node in around.nodes):
        return f"it runs on {wanted}, and the matching nodes do not", f"Choose {wanted} nodes."
    return "no node matches all that it selects", "Loosen its selector or its affinity."


def _own_pods(step: CopyStep, around: Surroundings) -> list[Json]:
    selector = dig(step.live, "spec", "selector")
    return [
        pod
        for pods in around.pods.values()
        for pod in pods
        if pod["metadata"].get("namespace") == step.ref.namespace
        and (matches(selector, labels(pod)) if selector else Ref.of(pod) == step.ref)
    ]


def _system_today(step: CopyStep, around: Surroundings) -> str:
    used = {dig(pod, "spec", "nodeName") for pod in _own_pods(step, around)} if step.live else set()
    nodes = (node for node in around.facts.of_kind("Node") if node["metadata"]["name"] in used)
    return next((labels(node).get(filters.OS_LABEL, "linux") for node in nodes), "linux")


def _volumes(step: CopyStep, around: Surroundings) -> Iterator[tuple[Ref, Json]]:
    claims = [need.ref for need in needs(step.target) if need.ref.kind == "PersistentVolumeClaim"]
    claims += [
        Ref.named(
            "PersistentVolumeClaim",
            step.ref.namespace,
            f"{dig(each, 'metadata', 'name')}-{step.ref.name}-{index}",
        )
        for each in maps_at(step.target, "spec", "volumeClaimTemplates")
        for index in range(replicas(step.target) or 0)
    ]
    for claim in claims:
        name = dig(around.facts.objects.get(claim), "spec", "volumeName")
        if name and (
            volume := around.facts.objects.get(Ref.named("PersistentVolume", "", name, "v1"))
        ):
            yield claim, volume


def _surge(step: CopyStep) -> object:
    surge = dig(step.target, "spec", "strategy", "rollingUpdate", "maxSurge")
    return 0 if surge == "0%" else surge


def _takes_one_more(spec: Json, step: CopyStep, node: Json, around: Surroundings) -> bool:
    neighbours = around.pods.get(node["metadata"]["name"], [])
    own = labels(pod_template(step.target))
    apart = any(
        term.get("topologyKey") == "kubernetes.io/hostname"
        and matches(term.get("labelSelector") or {}, own)
        for term in maps_at(spec, "affinity", "podAntiAffinity", REQUIRED)
    )
    crowded = apart and any(pod in neighbours for pod in _own_pods(step, around))
    return not crowded and filters.has_room(spec, node, neighbours)


def _deleted_pools(step: CopyStep, spec: Json, around: Surroundings) -> Iterator[Problem]:
    if step.live and step.action in ("hold", "observe"):
        spec = pod_spec(step.live) or spec
    daemon = step.ref.kind == "DaemonSet"
    idle = step.live is not None and wanted_pods(step.live) == 0
    by_name = dig(spec, "nodeSelector", POOL_LABEL) in around.deleted
    stranded = filters.usable(spec, around.facts.of_kind("Node")) and not filters.usable(
        spec, around.nodes
    )
    if by_name or (stranded and not (daemon or idle)):
        pools = ", ".join(around.deleted)
        message = (
            f"This run deletes the pool {pools} of {step.cluster}, and {step.ref} can run nowhere "
            "else."
        )
        fix = "Move it to another pool. That can be in the same run: the pool goes last."
        yield step.refusal(
            "pool-in-use", step.declared.workload.entry.at("scheduling"), message, fix
        )
