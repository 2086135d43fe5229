"""Read a planner's verdict as a reviewer gets it."""

from moorage.reports.review import Review, summary
from moorage.reports.rows import rows_of


def review_of(bench, **more):
    plan = bench.plan()
    return Review("dev", plan.findings, rows_of(plan, []), plan=plan, **more)


def headline_of(bench, **more):
    return summary(review_of(bench, **more))


def harms_of(bench):
    """Each harm as its kind and the names of its objects."""
    return [(harm.kind, [ref.name for ref in harm.objects]) for harm in bench.plan().harms]


def applied(bench, *objects, running_on=None, **entry):
    """Adopt running objects, and return their workload's entry."""
    bench.run(running_on or entry.get("on", "west"), *objects)
    for cluster in bench.live.values():
        for body in (body for ref, body in cluster.items() if ref.kind == "PersistentVolumeClaim"):
            body["status"]["phase"] = "Bound"
    declared = bench.declare(*objects, **entry)
    bench.apply()
    return declared
