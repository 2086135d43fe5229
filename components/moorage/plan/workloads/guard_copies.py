"""Nothing that moorage did not apply is written over, and nothing is replaced, unasked."""

from collections.abc import Iterator

from moorage.base.codes import Code
from moorage.base.findings import Finding
from moorage.base.problems import Json, Problem, warning
from moorage.kube import marks
from moorage.kube.comparing import listed
from moorage.kube.mutability import needing_replacement
from moorage.kube.objects import dig, labels, replicas
from moorage.kube.storage import adopts_its_pods
from moorage.kube.writers import KUBECTL, Tool, owner_of
from moorage.plan.resource_names import CONTROL_PLANE
from moorage.plan.workloads.causes import for_fingerprint, place_of
from moorage.plan.workloads.guard_controllers import guard_controllers
from moorage.plan.workloads.guard_releases import will_be_parked
from moorage.plan.workloads.inputs import Inputs
from moorage.plan.workloads.steps import CopyStep
from moorage.plan.workloads.vanished import guard_vanished


def guard_copy(inputs: Inputs, step: CopyStep) -> Iterator[Finding]:
    yield from _differences_that_stay(inputs, step)
    yield from guard_controllers(inputs, step)
    if step.live is None:
        yield from guard_vanished(inputs, step)
        return
    if step.route in ("managed", "takeover") and step.recorded is None:
        yield from _other_owner(inputs, step, step.live)
    yield from _overwrite(step, step.live)
    if step.route == "takeover":
        yield from _takeover(inputs, step, step.live)
    if step.action == "replace":
        yield _replacement(step, step.live)


def _differences_that_stay(inputs: Inputs, step: CopyStep) -> Iterator[Problem]:
    declared, subject = step.declared, str(step.ref)
    if step.route == "observed" and step.live is None and step.cluster in inputs.facts.clusters:
        message = f"{step.ref} is observed, and is not in {step.cluster}."
        yield warning("observed-differs", subject, declared.place, message)
    elif step.route == "observed" and step.drift:
        message = f"{step.label} is observed, and differs: {listed(step.drift)}."
        place = place_of(declared, step.cluster, step.drift[0])
        yield warning("observed-differs", subject, place, message)
    if step.extras:
        message = f"{step.label} has more than the files say: {listed(step.extras)}."
        fix = "It stays. Add it to the files, or remove it there."
        yield warning("extra-fields", subject, declared.place, message, fix)
    if step.unexpected:
        message = f"{step.label} is not what Karmada sends: {listed(step.unexpected)}."
        fix = "Look for an admission webhook, or an override that the stack does not list."
        place = place_of(declared, step.cluster, step.unexpected[0])
        yield warning("not-as-sent", subject, place, message, fix)


def _other_owner(inputs: Inputs, step: CopyStep, live: Json) -> Iterator[Finding]:
    """Refuse what another tool writes. Only at adoption: its marks stay after it has let go."""
    owner, workload = owner_of(live), step.declared.workload
    ours = inputs.last_run.has_template(step.ref) or (
        step.mode == "federated"
        and (marks.REVISION in labels(live) or inputs.facts.live(CONTROL_PLANE, step.ref))
    )
    lets_go = ours if owner.tool is Tool.KARMADA else will_be_parked(inputs, step.cluster, live)
    if owner != KUBECTL and not lets_go:
        message = f"{owner} writes {step.label}, and two writers would undo each other."
        fix = f"Use `mode: observed`, or make it let go first. {owner.letting_go}"
        problem = step.refusal("other-owner", workload.entry.at("mode"), message, fix)
        # One word for all that this tool writes of the workload, each of which is refused by name.
        alike = [
            (name, str(ref))
            for ref, declared in inputs.stack.objects.items()
            if declared.workload is workload
            for name in declared.variants
            if name not in inputs.recorded(ref)
            if (found := inputs.facts.live(name, ref)) and owner_of(found) == owner
        ]
        yield workload.allow.judge("other-owner", [str(owner), sorted(alike)], problem)


def _overwrite(step: CopyStep, live: Json) -> Iterator[Finding]:
    if not step.overwrites:
        return
    code: Code = "drift"
    if step.recorded is None:
        code = "adoption-differs"
        message = f"{step.label} is not what the files say, and adopting changes nothing"
        fix = "Write the live value into the files; edit it after this run."
    elif step.recorded.held:
        message = f"Lifting the hold would overwrite what was changed by hand in {step.label}"
        fix = "Write the live value into the files."
    else:
        message = f"{step.label} was changed outside moorage, and this run would overwrite that"
        fix = "Write the live value into the files, or hold this cluster."
    place = place_of(step.declared, step.cluster, step.overwrites[0])
    problem = step.refusal(code, place, f"{message}: {listed(step.overwrites)}.", fix)
    edition = live["metadata"].get("resourceVersion") if step.ref.kind == "Secret" else None
    change = [step.cluster, str(step.ref), for_fingerprint(step.overwrites, live), edition]
    yield step.declared.workload.allow.judge("overwrite", change, problem)


def _takeover(inputs: Inputs, step: CopyStep, live: Json) -> Iterator[Finding]:
    declared, path = step.declared, ("spec", "storageClassName")
    if step.ref.kind == "PersistentVolumeClaim" and dig(live, *path) != dig(step.target, *path):
        message = f"Karmada would drop the storageClassName of {step.label}, which cannot change."
        fix = f"Write `storageClassName: {dig(live, *path)}`."
        yield step.refusal("storage-class-dropped", declared.source.at("spec"), message, fix)
    reason = declared.schedule.open_reason
    new_template = inputs.facts.live(CONTROL_PLANE, step.ref) is None
    if reason and declared.policy and new_template and replicas(live):
        message = f"The takeover of {step.ref} can move its running pods, since {reason}."
        fix = "Take it over with weights that equal its replicas, and edit the policy afterwards."
        problem = step.refusal("takeover-moves-pods", declared.placed_at, message, fix)
        change = [str(step.ref), declared.policy.data["spec"]]
        yield declared.workload.allow.judge("overwrite", change, problem)


def _replacement(step: CopyStep, live: Json) -> Finding:
    fixed = needing_replacement(live, step.changes) or list(step.changes)
    place = place_of(step.declared, step.cluster, fixed[0])
    loss = ", with its data" if step.ref.kind == "PersistentVolumeClaim" else ""
    message = (
        f"{step.label} would be deleted{loss} and created again, since this cannot change in "
        f"place: {listed(fixed)}."
    )
    if dig(live, "spec", "volumeClaimTemplates"):
        kept = "pods and claims" if adopts_its_pods(live, step.target) else "claims"
        message += f" Its {kept} stay as they are, and only new claims follow the new template."
    if step.mode == "federated":
        fix = "Karmada replaces nothing. Make this change under `mode: managed`."
        return step.refusal("replacement", place, message, fix)
    fix = "Put it back, or declare a new object beside this one."
    change = [step.cluster, str(step.ref), for_fingerprint(fixed, live)]
    problem = step.refusal("replacement", place, message, fix)
    return step.declared.workload.allow.judge("replace", change, problem)
