"""A stack whose control plane is lost with its host goes on without one."""

import re
import shlex

import pytest

from moorage.kube.marks import GIVE_UP
from tests.support.codes import caused
from tests.support.line import Line
from tests.support.objects import deployment
from tests.support.projects import Project, hosted, reached


@pytest.mark.long
def test_the_warning_says_how_to_be_rid_of_a_lost_host(box, own_karmada, place, tmp_path):
    line = Line(box.cluster("host").port)
    clusters = reached(west="push") | {"host": line.access(box.cluster("host"), tmp_path)}
    project = Project(box, tmp_path / "project", clusters, hosted(box))
    project.declare("web", deployment("web", place.namespace), on=["west"], mode="federated")
    project.up()
    pods = place.uids()
    project.command("pulumi", "stack", "export", "--stack=dev", "--file=before.json")

    line.cut()
    box.stop_karmada()
    try:
        project.config |= {"clusters": reached(west=None), "controlPlane": None}
        project.set_mode("managed")
        failed = project.run("up", env={GIVE_UP: "true"})
        assert failed.code != 0
        (command,) = set(
            re.findall(r"`(pulumi state delete .*?)`", caused("unreachable", failed.text))
        )
        project.command(*shlex.split(command), "--stack=dev", "--yes")
        project.up(env={GIVE_UP: "true"})
        project.assert_settled(env={GIVE_UP: "true"})
        assert place.uids() == pods
    finally:
        # The next tests need a host without Karmada.
        line.mend()
        box.resume_karmada()
        project.command("pulumi", "stack", "import", "--stack=dev", "--file=before.json")
        project.succeed("destroy")
        line.close()
