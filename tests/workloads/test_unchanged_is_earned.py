"""Edit fields that no list of ours chose. Where the verdict says "unchanged", no pod may move."""

import json
import subprocess
import time
from collections import Counter
from contextlib import nullcontext
from functools import partial

import pytest

from sandbox.neighbours import mutating_webhook
from tests.support import objects
from tests.support.objects import with_spec
from tests.support.schema_edits import SchemaEdits

KINDS = {
    "deployment": objects.deployment,
    "set": partial(objects.stateful_set, podManagementPolicy="Parallel"),
    "daemons": objects.daemon_set,
    "job": partial(objects.job, image="never-ready:1", parallelism=2),
    "cron": objects.cron_job,
}
OF_EACH_KIND = 4


@pytest.mark.parametrize(
    ("mode", "webhook"),
    [
        ("managed", False),
        pytest.param("managed", True, marks=pytest.mark.long),
        pytest.param("federated", False, marks=pytest.mark.long),
        ("federated", True),
    ],
)
def test_unchanged_means_that_no_pod_starts_or_stops(fleet, place, box, request, mode, webhook):
    west, ns = box.cluster("west"), place.namespace
    bodies = {
        f"{kind}-{n}": make(f"{kind}-{n}", ns)
        for kind, make in KINDS.items()
        for n in range(OF_EACH_KIND)
    }
    older = [key for key in bodies if key.endswith("-0")]
    draw, counts = SchemaEdits(west, f"{mode} {webhook}"), Counter()

    def start(keys):
        for key in keys:
            place.start(bodies[key], on=["west"])
            fleet.declare(key, bodies[key], on=["west"], mode=mode)
        place.settle()
        fleet.up()

    # Those that are older than the webhook get its change at their next write.
    start(older if webhook else bodies)
    with mutating_webhook(west, ns) if webhook else nullcontext():
        if webhook:
            start(bodies.keys() - older)
        for _ in range(request.config.getoption("--edit-rounds")):
            edits = {key: draw.edit(body) for key, body in bodies.items()}
            verdicts = keep_the_unchanged(fleet, bodies, edits)
            counts.update(verdicts.values())
            applied = {key: edits[key][1] for key in edits if verdicts[key] == "unchanged"}
            assert not (moved := pods_that_move(fleet, place)), (moved, applied)
            bodies |= {key: edits[key][0] for key in applied}

        fleet.manifests["deployment-1"] = [with_spec(bodies["deployment-1"], replicas=4)]
        assert pods_that_move(fleet, place) == {"deployment-1"}, "the check cannot fail"
    print(f"{counts.total()} edits: {dict(counts)}")
    assert counts["unchanged"] >= counts.total() / 10


def keep_the_unchanged(fleet, bodies, edits):
    """Declare the edits, take back all but those said to be unchanged, and return the verdicts."""
    fleet.manifests = {key: [body] for key, (body, _) in edits.items()}
    verdicts = {}
    while True:
        fleet.save()
        line = ["moorage", "review", "--format=json"]
        done = subprocess.run(
            line, cwd=fleet.folder, env=fleet.box.env, capture_output=True, check=False
        )
        assert done.returncode in (0, 1), done.stderr
        review = json.loads(done.stdout)
        found = {
            e["workload"]: e["effect"] for e in review["changes"] if e["effect"] != "unchanged"
        }
        found |= {each["subject"].rpartition("/")[2]: "refused" for each in review["refusals"]}
        if not found:
            return dict.fromkeys(edits, "unchanged") | verdicts
        assert not found.keys() & verdicts.keys(), review
        verdicts |= found
        fleet.manifests |= {key: [bodies[key]] for key in found}


def pods_that_move(fleet, place):
    """Run `up`, and name the workloads of which a pod starts or stops."""
    with place.watch() as history:
        fleet.up()
        place.settle()
        # A Job's and a CronJob's status does not say whether their controller has seen an edit.
        time.sleep(1)
    return {
        "-".join(pod["metadata"]["name"].split("-")[:2])
        for _, _, event, pod in history.events
        if event != "MODIFIED" or pod["metadata"].get("deletionTimestamp")
    }
