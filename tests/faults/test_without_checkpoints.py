"""A run that saves its state once, and is killed before it has."""

from sandbox.processes import end_session, wait_for
from tests.support.codes import caused
from tests.support.objects import container_patch, deployment, service


def test_a_killed_takeover_is_finished_by_the_next_run(box, fleet, place):
    web = deployment("web", place.namespace)
    bodies, east = (web, service("web", place.namespace)), container_patch("web", image="web:east")
    place.start(*bodies)
    box.cluster("east").patch(web, east)
    place.settle()
    fleet.declare("web", *bodies, on=["west", "east"], overrides={"east": {"patch": east}})
    fleet.up()
    before, saved = place.identity(), fleet.state

    def kill(text, session):
        if "federation/Deployment/" in text and " created" in text:
            end_session(session)

    fleet.set_mode("federated")
    assert fleet.report("review")["checkpoints"] == "skippable"
    assert box.pulumi("up", fleet.folder, checkpoints=False, on_line=kill).code
    fleet.command("pulumi", "cancel", "--yes", "--stack=dev")
    wait_for("Karmada to take over", lambda: len(place.marked()) == 4)
    assert fleet.state == saved

    fleet.set_mode("managed")
    assert f"Deployment/{place.namespace}/web" in caused("unsaved-takeover", fleet.refused())
    fleet.set_mode("federated")
    fleet.up()
    fleet.assert_settled()
    assert place.identity() == before
    fleet.succeed("destroy")
    assert (place.identity(), place.marked()) == (before, [])
