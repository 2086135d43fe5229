"""What runs where, against the files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from moorage.base.problems import Json, Problem, counted
from moorage.kube import marks
from moorage.kube.comparing import listed
from moorage.kube.health import ready_pods, wanted_pods
from moorage.kube.objects import labels, replicas
from moorage.kube.writers import Tool, owner_of
from moorage.model.stack import Stack
from moorage.plan.control_plane.cluster_object import READY
from moorage.plan.control_plane.steps import ControlPlanePlan
from moorage.plan.stages.steps import StagedRun
from moorage.plan.workloads.facts import Facts
from moorage.plan.workloads.steps import Plan, Step
from moorage.reports.stages import stage_notes, stages_as_json, stale_rollout
from moorage.reports.text import one_line, problem_as_json, table

_KIND_BY_CODE = {
    "another-cluster": "cluster",
    "same-cluster": "cluster",
    "release-parked": "unsaved",
    "unsaved-takeover": "unsaved",
}


def state_mismatches(problems: Iterable[object]) -> list[Problem]:
    """Pick the problems which say that the state does not fit the clusters."""
    return [p for p in problems if isinstance(p, Problem) and p.code in _KIND_BY_CODE]


@dataclass(frozen=True)
class Status:
    stack: Stack
    plan: Plan
    facts: Facts
    control_plane: ControlPlanePlan
    drift: list[Problem]
    staged: StagedRun | None = None
    mismatches: Sequence[Problem] = ()
    """What `state_mismatches` picked from the plan's findings."""

    def findings(self) -> list[tuple[str, Problem]]:
        found = _with_kinds(self.mismatches)
        found += [("drift", replace(each, fix="")) for each in self.drift]
        found += [each for step in self.plan.steps for each in _findings_of(step)]
        found += self._leftovers()
        if self.staged:
            found += [("pending", e) for e in stale_rollout(self.stack.stages, self.staged)]
        for release in (each for each in self.plan.releases if each.action != "keep"):
            message = f"The next run would {release.action} the Helm release {release.key}."
            found.append(("pending", Problem("pending", str(release.key), None, message)))
        for name, health in self.control_plane.member_health.items():
            if health != READY:
                found.append(
                    (
                        "member",
                        Problem(
                            "member-not-ready",
                            name,
                            self.stack.at("clusters", name),
                            f"{name}: {health}.",
                        ),
                    )
                )
        return found

    def cells(self) -> dict[str, dict[str, Json]]:
        """For each workload and cluster, its pods and its writer."""
        grouped: dict[str, dict[str, list[Step]]] = defaultdict(lambda: defaultdict(list))
        for step in self.plan.steps:
            if (
                step.declared
                and step.cluster in step.declared.variants
                and step.cluster in self.facts.clusters
            ):
                grouped[step.workload][step.cluster].append(step)
        return {
            key: {name: _cell(steps) for name, steps in clusters.items()}
            for key, clusters in grouped.items()
        }

    def _leftovers(self) -> Iterator[tuple[str, Problem]]:
        left = [key for key, applied in self.plan.record.copies.items() if applied.departure]
        left += [
            (step.cluster, step.ref)
            for step in self.plan.steps
            if step.uncertain
            and step.action == "keep"
            and marks.KARMADA_MANAGED not in labels(step.live)
        ]
        for cluster, ref in left:
            if (live := self.facts.live(cluster, ref)) and (pods := wanted_pods(live)):
                message = (
                    f"{ref} still runs {counted(pods, 'pod')} in {cluster}, outside its placement."
                )
                yield (
                    "leftover",
                    Problem(
                        "leftover-pods",
                        str(ref),
                        self.stack.objects[ref].workload.entry.at("placement"),
                        message,
                    ),
                )


def as_json(status: Status) -> Json:
    cells, plane = status.cells(), status.control_plane
    return {
        "workloads": [
            {"name": key, "mode": each.config.mode, "clusters": cells.get(key, {})}
            for key, each in status.stack.workloads.items()
        ],
        "members": plane.member_health,
        "rollout": status.staged and stages_as_json(status.stack.stages, status.staged),
        "certificates": {name: when.isoformat() for name, when in plane.certificates.items()},
        "findings": [{"kind": kind, **problem_as_json(each)} for kind, each in status.findings()],
    }


def as_text(status: Status) -> str:
    cells, plane = status.cells(), status.control_plane
    clusters = [
        name for name in status.stack.clusters if any(name in each for each in cells.values())
    ]
    rows = [
        (
            key,
            status.stack.workloads[key].config.mode,
            _writers(own),
            *(_shown(own.get(name)) for name in clusters),
        )
        for key, own in cells.items()
    ]
    parts = [table(("WORKLOAD", "MODE", "WRITER", *clusters), rows)] if rows else []
    members = ", ".join(f"{name} {health}" for name, health in plane.member_health.items())
    dates = ", ".join(f"{name} {when:%Y-%m-%d}" for name, when in plane.certificates.items())
    facts = [f"{k}: {v}" for k, v in (("Members", members), ("Certificates expire", dates)) if v]
    facts += [f"Skipped: {name}" for name, each in status.stack.clusters.items() if each.skip]
    facts += [f"Evacuated: {name}" for name in sorted(status.stack.evacuated)]
    facts += stage_notes(status.stack.stages, status.staged) if status.staged else []
    findings = [f"{kind}: {each}" for kind, each in status.findings()] or ["No findings."]
    return "\n\n".join(
        [*parts, *("\n".join(map(one_line, lines)) for lines in (facts, findings) if lines)]
    )


def unplanned_as_json(mismatches: Iterable[Problem]) -> Json:
    """Report a stack that has no plan, because a name does not lead to its cluster."""
    findings = [{"kind": kind, **problem_as_json(p)} for kind, p in _with_kinds(mismatches)]
    return {
        "workloads": [],
        "members": {},
        "rollout": None,
        "certificates": {},
        "findings": findings,
    }


def unplanned_as_text(mismatches: Iterable[Problem]) -> str:
    """Give the same report as `unplanned_as_json`, in lines."""
    return "\n".join(one_line(f"{kind}: {problem}") for kind, problem in _with_kinds(mismatches))


def _with_kinds(mismatches: Iterable[Problem]) -> list[tuple[str, Problem]]:
    return [(_KIND_BY_CODE[problem.code], problem) for problem in mismatches]


def _cell(steps: list[Step]) -> Json:
    counts = [(ready_pods(s.live) if s.live else 0, _wanted(s)) for s in steps]
    pods = [(ready or 0, wanted) for ready, wanted in counts if wanted is not None]
    return {
        "ready": sum(ready for ready, _ in pods) if pods else None,
        "wanted": sum(wanted for _, wanted in pods) if pods else None,
        "writer": ", ".join(dict.fromkeys(_writer(step) for step in steps if step.live)) or None,
        "held": any(step.action == "hold" for step in steps),
        "missing": [str(step.ref) for step in steps if step.live is None and not step.uncertain],
        "drift": [
            {
                "object": str(step.ref),
                "field": each.field,
                "applied": each.wanted_text,
                "live": each.found_text,
            }
            for step in steps
            for each in step.drift
        ],
    }


def _wanted(step: Step) -> int | None:
    if step.live is None and step.uncertain:
        return None
    count = replicas(step.target) if step.target and step.action != "hold" else None
    return count if count is not None or step.live is None else wanted_pods(step.live)


def _writer(step: Step) -> str:
    assert step.live
    if marks.KARMADA_MANAGED in labels(step.live):
        return "Karmada"
    if step.mode == "managed" and step.action != "adopt":
        return "Pulumi"
    owner = owner_of(step.live)
    return owner.name if owner.tool is Tool.OTHER else owner.tool


def _writers(cells: dict[str, Json]) -> str:
    return (
        ", ".join(dict.fromkeys(cell["writer"] for cell in cells.values() if cell["writer"])) or "-"
    )


def _shown(cell: Json | None) -> str:
    if cell is None:
        return "-"
    pods = [] if cell["wanted"] is None else [f"{cell['ready']}/{cell['wanted']}"]
    return " ".join([*pods, *(word for word in ("held", "missing", "drift") if cell[word])]) or "ok"


def _findings_of(step: Step) -> Iterator[tuple[str, Problem]]:
    subject, place = f"{step.ref} in {step.cluster}", step.declared.place if step.declared else None
    if step.action in ("create", "drain", "delete") and not step.uncertain:
        yield (
            "pending",
            Problem(
                "pending", str(step.ref), place, f"The next run would {step.action} {subject}."
            ),
        )
    elif step.action == "hold" and step.drift:
        yield (
            "drift",
            Problem(
                "drift",
                str(step.ref),
                place,
                f"{subject} is held, and was changed by hand: {listed(step.drift)}.",
            ),
        )
    elif step.changes and step.action != "hold" and not step.drift:
        yield (
            "pending",
            Problem(
                "pending",
                str(step.ref),
                place,
                f"{subject} is behind the files: {listed(step.changes)}.",
            ),
        )
    if step.unfinished:
        message = f"The rollout of {subject} is not finished: {step.unfinished}."
        fix = "Every run waits for it. Fix the cause, or revert."
        yield "unready", Problem("unfinished", str(step.ref), place, message, fix)
    elif (
        step.live
        and step.declared
        and step.ref.kind != "Job"
        and step.action not in ("release", "drain")
    ):
        ready, wanted = ready_pods(step.live) or 0, wanted_pods(step.live) or 0
        if ready < wanted:
            yield (
                "unready",
                Problem(
                    "pods-not-ready",
                    str(step.ref),
                    place,
                    f"{subject} has {ready} of {wanted} pods ready.",
                ),
            )
