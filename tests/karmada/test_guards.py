"""The control plane's planner on its own: an installed Karmada, then a change to it."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from moorage.base.document import Document
from moorage.base.findings import Findings
from moorage.model.access import one_context
from moorage.model.control_plane.plane_config import ControlPlaneConfig, Membership
from moorage.plan.control_plane import certificates, guard_changes
from moorage.plan.control_plane.facts import HostFacts, MemberFacts, PlaneFacts, Situation
from moorage.plan.control_plane.planner import plan_control_plane
from moorage.plan.control_plane.record import AppliedRelease, PlaneRecord
from tests.karmada.scenes import SETTINGS
from tests.support.codes import caused

NOW = datetime(2026, 1, 1, tzinfo=UTC)
CONFIG = ControlPlaneConfig.model_validate(SETTINGS)
KEYS = certificates.provide(CONFIG, [], {}, NOW)
ADMIN = certificates.admin_kubeconfig(KEYS, CONFIG.endpoint)
ACCESS = {
    name: one_context(name, {"server": f"https://{name}.invalid"}, {}) for name in ("host", "west")
}
FILE = Document({}, "stack.yaml", 1)
JOINED = {"metadata": {"name": "west"}, "spec": {"id": "west", "syncMode": "Push"}}
FIRST = Situation(
    CONFIG,
    {"west": Membership(join="push")},
    FILE,
    FILE,
    PlaneRecord(),
    HostFacts(storage_classes={"default": True}),
    None,
    {"west": MemberFacts("west")},
    "ours",
)


def planned(now, time=NOW):
    return plan_control_plane(now, KEYS, ADMIN, ACCESS, {}, Path(), time)


def installed():
    first = planned(FIRST)
    release = first.install.release
    applied = AppliedRelease(release.values, release.description, deployed=True)
    return replace(
        FIRST,
        recorded=PlaneRecord(KEYS, release.footprint, applied, {}, dict(first.members), ADMIN),
        host=HostFacts(runs_karmada=True, has_release=True, has_volume=True),
        plane=PlaneFacts(ADMIN, version=CONFIG.version, clusters={"west": JOINED}),
    )


INSTALLED = installed()
EXISTING = replace(
    FIRST,
    config=ControlPlaneConfig.model_validate({"kubeconfig": {"context": "karmada"}}),
    host=None,
    plane=PlaneFacts(ADMIN),
)


def settings(**changes):
    return {"config": ControlPlaneConfig.model_validate(SETTINGS | changes)}


def west(**keys):
    return {"members": {"west": Membership(**keys)}}


def refusals(now):
    return [*guard_changes.moves(now.config, now.recorded, FILE), *guard_changes.refusals(now)]


@pytest.mark.parametrize(
    ("before", "change", "code"),
    [
        (INSTALLED, settings(host="other"), "control-plane-moved"),
        (INSTALLED, settings(version="v1.20.0"), "karmada-upgrade"),
        (INSTALLED, settings(storage={"size": "20Gi"}), "etcd-storage-fixed"),
        (INSTALLED, settings(endpoint="https://10.0.0.8:32443") | {"members": {}}, "two-runs"),
        (INSTALLED, {"host": HostFacts()}, "release-missing"),
        (INSTALLED, west(join="pull"), "join-mode-fixed"),
        (INSTALLED, {"facts": {"west": MemberFacts("another")}}, "another-cluster"),
        (FIRST, {"host": HostFacts(has_release=True)}, "unknown-karmada"),
        (FIRST, {"facts": {"west": MemberFacts("west", runs_agent=True)}}, "other-karmada"),
        (EXISTING, west(join="pull"), "cannot-sign"),
        (EXISTING, {"plane": PlaneFacts(ADMIN, empty=True)}, "not-karmada"),
        (
            EXISTING,
            west(join="push", region="north") | {"plane": INSTALLED.plane},
            "member-differs",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_change_is_refused(before, change, code):
    assert not refusals(before)
    assert caused(code, refusals(replace(before, **change)))


def test_an_installed_karmada_plans_nothing():
    plan = planned(INSTALLED)
    assert (plan.install.release.changes, plan.notes, plan.findings) == (False, (), Findings())
    assert plan.members == INSTALLED.recorded.members


def test_only_a_new_install_is_tuned_and_your_flags_win():
    def flags(now):
        return planned(now).install.release.values["controllerManager"].get("extraCommandArgs")

    own = {"controllerManager": {"extraCommandArgs": {"kube-api-qps": "80"}}}
    assert flags(replace(FIRST, **settings(values=own))) == flags(INSTALLED) | {
        "kube-api-qps": "80"
    }
    older = replace(INSTALLED.recorded.release, values={"karmadaImageVersion": CONFIG.version})
    assert flags(replace(INSTALLED, recorded=replace(INSTALLED.recorded, release=older))) is None


def test_what_may_go_wrong_later_is_a_warning():
    assert caused("etcd-volume", planned(replace(FIRST, host=HostFacts())).findings.warnings)
    late = planned(INSTALLED, NOW + timedelta(days=20 * 365 - 30))
    assert caused("ca-expires", late.findings.warnings)


def test_a_control_plane_that_does_not_answer_is_only_repaired():
    plan = planned(replace(INSTALLED, plane=None))
    assert (plan.repair_only, plan.kubeconfig) == (True, None)
    assert caused("repair-only", plan.findings.warnings)
