"""Dry runs and the last comparison before a write, against a server of the test's own."""

from moorage.live.control_plane import owned
from moorage.live.workloads.dry_run import dropped_fields, rehearse
from moorage.live.workloads.write import recheck
from tests.plan.bench import running
from tests.support.codes import caused, raises
from tests.support.fake_api import listing
from tests.support.objects import changed, deployment

WEB = deployment("web")


def test_what_a_member_rejects_is_refused_with_its_words(bench, fake_api):
    bench.declare(WEB)
    west = fake_api()
    west.answer = lambda _: (422, {"message": "no such field"})
    assert "no such field" in caused(
        "rejected", rehearse(bench.accepted(), {"west": west.client()})
    )


def test_a_field_that_the_control_plane_drops_is_refused(bench, fake_api):
    bench.declare(changed(WEB, args=["--new"]), mode="federated")
    plane = fake_api()
    plane.answer = lambda request: (201, changed(request.body, args=None))
    assert "args" in caused("field-dropped", dropped_fields(bench.accepted(), plane.client()))


def test_an_object_that_changed_since_the_plan_is_not_written(bench, fake_api):
    bench.declare(WEB)
    bench.apply()
    bench.declare(changed(WEB, image="web:2"))
    west = fake_api()
    west.answer = lambda _: listing(running(changed(WEB, image="web:by-hand")))
    with raises("changed-during-run", "web:by-hand"):
        recheck(bench.accepted().steps, {"west": west.client()})


def test_an_object_of_someone_elses_is_not_taken_for_a_members(fake_api):
    west = fake_api()
    west.answer = lambda _: (200, WEB)
    with raises("name-taken", "Deployment/shop/web"):
        owned.ensure(west.client(), WEB, "ours")
    assert {each.method for each in west.requests} == {"GET"}
