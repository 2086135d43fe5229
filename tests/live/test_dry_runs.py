"""How each answer to a dry run is read, against a server of the test's own."""

import threading
from collections import Counter
from dataclasses import replace

import pytest

from moorage.base.findings import Findings
from moorage.kube.objects import Ref
from moorage.live.workloads.dry_run import check_control_plane, rehearse
from moorage.live.workloads.read import read_declared
from moorage.plan.workloads.facts import Answer, Facts
from moorage.plan.workloads.steps import Phase, Write
from moorage.prepare.workloads import plan_workloads
from sandbox.api import new
from tests.plan.bench import running
from tests.support.codes import caused
from tests.support.fake_api import listing
from tests.support.objects import changed, deployment, image_of

WEB = deployment("web")
UPDATE = Write("west", Ref.of(WEB), "update", Phase.PODS, changed(WEB, image="web:2"), running(WEB))


def server(fake_api, answer, allowed=True):
    def respond(request):
        if request.path.endswith("selfsubjectaccessreviews"):
            return 201, {"status": {"allowed": allowed}}
        assert request.method == "GET" or "dryRun=All" in request.url
        return answer(request)

    api = fake_api()
    api.answer = respond
    return api


@pytest.mark.parametrize("status", [400, 403, 413, 422])
def test_a_denial_is_one_whatever_its_status_and_wording(fake_api, status):
    said = 'admission webhook "gatekeeper" denied the request: images cannot be latest'
    west = server(fake_api, lambda _: (status, {"message": said}))
    assert rehearse([UPDATE], {"west": west.client()}) == [Answer(denial=said)]


@pytest.mark.parametrize(("status", "why"), [(403, "forbidden"), (500, "status 500")])
def test_no_right_or_no_answer_is_not_a_denial(fake_api, status, why):
    west = fake_api()
    west.respond = lambda request, usual=west.respond: (
        (201, {"status": {"allowed": False}}) if request.method == "POST" else usual(request)
    )
    west.answer = lambda _: (status, {"message": "no"})
    (answer,) = rehearse([UPDATE], {"west": west.client()})
    assert why in answer.unchecked
    assert not answer.denial


@pytest.mark.parametrize(("status", "denial"), [(409, None), (403, "not here")])
def test_a_replacement_is_rehearsed_as_a_new_object(fake_api, status, denial):
    answers = {
        "PUT": (422, {"message": "field is immutable"}),
        "POST": (status, {"message": "not here"}),
    }
    west = server(fake_api, lambda request: answers[request.method])
    assert rehearse([UPDATE], {"west": west.client()}) == [Answer(denial=denial, immutable=True)]


@pytest.mark.parametrize(
    ("said", "is_denial"),
    [
        ('Deployment.apps "web" is invalid: spec.replicas: must be 0 or more', True),
        (
            'admission webhook "policy" denied the request: the ServiceAccount web is too mighty',
            True,
        ),
        ('error looking up service account shop/web: serviceaccount "web" not found', False),
        ("no PriorityClass with name web was found", False),
    ],
)
def test_a_denial_is_excused_only_by_the_lack_of_what_is_yet_to_come(fake_api, said, is_denial):
    body = deployment("web", pod={"serviceAccountName": "web", "priorityClassName": "web"})
    needed = [
        new("v1", "ServiceAccount", "web", "shop"),
        new("scheduling.k8s.io/v1", "PriorityClass", "web"),
    ]
    writes = [Write("west", Ref.of(item), "create", Phase.PODS, item) for item in (body, *needed)]
    west = server(fake_api, lambda _: (403, {"message": said}))
    west.kinds["PriorityClass"] = "scheduling.k8s.io/v1"
    answer = rehearse(writes, {"west": west.client()})[0]
    assert (answer.denial == said, bool(answer.unchecked)) == (is_denial, not is_denial)


def test_dry_runs_go_out_at_once(fake_api):
    together = threading.Barrier(4, timeout=20)

    def answer(request):
        together.wait()
        return 200, request.body

    answers = rehearse([UPDATE] * 4, {"west": server(fake_api, answer).client()})
    assert [image_of(each.stored) for each in answers] == ["web:2"] * 4


def test_reads_grow_with_kinds_and_dry_runs_with_changes(bench, fake_api):
    def requests(count, edited):
        bodies = [deployment(f"web-{n}", f"team-{n}") for n in range(count)]
        bench.entries = {}
        bench.declare(*bodies)
        bench.apply()
        bench.declare(*(changed(each, image="web:2") for each in bodies[:edited]), *bodies[edited:])
        live, inputs = [*map(running, bodies)], bench.inputs()

        def answer(request):
            if request.path.endswith("deployments"):
                return listing(*live)
            return (
                (200, request.body)
                if request.body
                else listing()
                if "limit=" in request.url
                else (404, {})
            )

        west = server(fake_api, answer)
        clients, found = read_declared(inputs.stack, inputs.last_run, {"west": west.kubeconfig()})
        plan_workloads(replace(inputs, facts=Facts(found)), clients, dry_runs=True)
        return Counter(each.method for each in west.requests)

    few, many, none = requests(6, 2), requests(60, 20), requests(60, 0)
    assert (few["GET"], few["PUT"], many["PUT"], set(none)) == (many["GET"], 2, 20, {"GET"})


def test_a_field_that_the_control_plane_drops_is_refused(bench, fake_api):
    bench.declare(changed(WEB, args=["--new"]), mode="federated")
    plane = server(fake_api, lambda request: (201, changed(request.body, args=None)))
    found = Findings.of(check_control_plane(bench.stack(), bench.accepted(), plane.client()))
    assert "args" in caused("field-dropped", found.refusals)
