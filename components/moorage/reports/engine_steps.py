"""Compare Pulumi's own preview with the plan: a step that the plan does not explain blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from moorage.base.document import Document, read_document
from moorage.base.problems import CannotRun, Json, Place, Problem, Refused, in_file
from moorage.base.stack_state import StackState
from moorage.kube.objects import dig, maps_at
from moorage.plan import resource_names
from moorage.plan.aks import record
from moorage.plan.aks.node_effects import AksChange
from moorage.plan.control_plane.record import PlaneRecord
from moorage.plan.control_plane.steps import ControlPlanePlan
from moorage.plan.resource_names import (
    AGENT_PREFIX,
    BARRIER_PREFIX,
    FOOTPRINT_PREFIX,
    MEMBER_PREFIX,
    PARKING_PREFIX,
    PRESERVE_PREFIX,
    RELEASE_RESOURCE,
)
from moorage.plan.workloads.steps import CopyStep, Plan

_HARMLESS = ("same", "read", "refresh", "discard")
_EXPECTED = {"write": ("create", "update"), "import": ("import",), "keep": (), "read": ()}
_AKS_STEPS = {"adopts": "import", "creates": "create", "releases": "delete", "deletes": "delete"}
_BOOKKEEPING = ("pulumi:pulumi:Stack", "pulumi:index:Stash", "pulumi:providers:", "moorage:index:")


def read_preview(path: Path) -> Document:
    fix = "Save it with `pulumi preview --json > FILE`."
    try:
        document = read_document(path, str(path))
    except Refused as error:
        raise CannotRun(
            *error.problems,
            Problem("not-a-preview", str(path), None, "That is not a preview.", fix),
        ) from None
    if (
        not isinstance(document.data, dict)
        or not {"steps", "changeSummary", "diagnostics"} & document.data.keys()
    ):
        raise CannotRun(in_file("not-a-preview", Place(str(path)), "This is not a preview.", fix))
    return document


def unexplained(
    preview: Document,
    plan: Plan,
    control_plane: ControlPlanePlan,
    effects: Sequence[AksChange],
    applied: StackState,
) -> list[Problem]:
    expected = _Expected(plan, control_plane, effects, applied)
    allowed = expected.operations()
    problems = []
    for index, step in enumerate(maps_at(preview.data, "steps")):
        operation, (*_, types, name) = step.get("op"), ["", *str(step.get("urn")).split("::", 3)]
        if operation not in _HARMLESS and not expected.explains(step, types, name, allowed):
            message = f"Pulumi would {operation} {name}, and the plan does not explain that."
            fix = "Do not run `pulumi up`. Make both previews again, from the same commit."
            problems.append(
                Problem("unexplained-step", name, preview.at("steps", index), message, fix)
            )
    if any(each.get("severity") == "error" for each in maps_at(preview.data, "diagnostics")):
        problems.append(
            in_file(
                "preview-failed",
                preview.at("diagnostics"),
                "Pulumi's preview failed.",
                "Read its errors.",
            )
        )
    return problems


@dataclass(frozen=True)
class _Expected:
    plan: Plan
    control_plane: ControlPlanePlan
    effects: Sequence[AksChange]
    applied: StackState

    @cached_property
    def tracked(self) -> set[str]:
        return {resource_names.tracked(each.cluster, each.ref) for each in self.plan.resources}

    def operations(self) -> set[tuple[str, str]]:
        """Each operation and resource name that the plan calls for."""
        found = {
            (op, resource_names.tracked(e.cluster, e.ref))
            for e in self.plan.resources
            for op in _EXPECTED[e.how]
        }
        found |= {
            ("create", resource_names.tracked(e.cluster, e.ref))
            for e in self.plan.resources
            if e.absent and e.how == "import"
        }
        found |= {
            ("delete", resource_names.tracked(s.cluster, s.ref))
            for s in self.plan.steps
            if s.action == "delete" or (isinstance(s, CopyStep) and s.route == "gone")
        }
        found |= {
            (op, PARKING_PREFIX + resource_names.of_release(each.key))
            for each in self.plan.releases
            for op in (("delete",) if each.action == "hand back" else ("create", "update"))
        }
        for effect in self.effects:
            own = (
                record.pool_name(effect.cluster, effect.pool)
                if effect.pool
                else record.cluster_name(effect.cluster)
            )
            found.add((_AKS_STEPS.get(effect.kind, "update"), own))
        return found | self._control_plane()

    def explains(self, step: Json, types: str, name: str, allowed: set[tuple[str, str]]) -> bool:
        operation, own_type = str(step.get("op")), types.rpartition("$")[2]
        if operation not in ("create", "update", "delete", "import"):
            return False
        if own_type.startswith(_BOOKKEEPING) or (operation, name) in allowed:
            return True
        if "moorage:index:" not in types:
            return False
        if name.startswith((BARRIER_PREFIX, PRESERVE_PREFIX)):
            return True
        lets_go = dig(step, "oldState", "retainOnDelete") or dig(step, "oldState", "deletedWith")
        return (
            operation == "delete"
            and name not in self.tracked
            and bool(lets_go or name.startswith("federation/"))
        )

    def _control_plane(self) -> set[tuple[str, str]]:
        prepared, recorded = self.control_plane, PlaneRecord.from_state(self.applied)
        install = prepared.install
        changed = {
            MEMBER_PREFIX + n: m != recorded.members.get(n) for n, m in prepared.members.items()
        }
        releases = (
            {AGENT_PREFIX + name: each for name, each in install.agents.items()} if install else {}
        )
        releases |= {RELEASE_RESOURCE: install.release} if install else {}
        for name, release in releases.items():
            changed |= {
                name: release.changes,
                FOOTPRINT_PREFIX + release.footprint.cluster: True,
            }
        for name in (name for name, member in prepared.members.items() if member.host_kubeconfig):
            changed |= dict.fromkeys(
                (f"karmada/estimator/{name}", f"karmada/estimator-service/{name}"), True
            )
        known = self.applied.entries
        found = {
            ("update" if name in known else "create", name)
            for name, differs in changed.items()
            if differs
        }
        return found | {
            ("delete", name)
            for name in known
            if name.startswith("karmada/") and name not in changed
        }
