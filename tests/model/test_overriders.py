"""Karmada's overriders, on which the comparison before a takeover relies."""

import pytest

from moorage.kube.objects import with_metadata
from moorage.kube.patching import merge
from moorage.model.policies.overriding import overridden
from tests.support.objects import changed, config_map, deployment, policy

WEB = with_metadata(
    changed(deployment("web"), command=["run"], args=["-a", "-b"]),
    labels={"tier": "front"},
    annotations={"note": "old"},
)
SETTINGS = config_map("web", **{"a.json": '{"size":1}', "b.yaml": "size: 1\n"})
GROW = [{"subPath": "/size", "operator": "replace", "value": 2}]


def words(operator, *value, container="web"):
    return [{"containerName": container, "operator": operator, "value": list(value)}]


def entries(operator, **value):
    return [{"operator": operator, "value": value}]


@pytest.mark.parametrize(
    ("body", "overriders", "expected"),
    [
        (WEB, {"commandOverrider": words("add", "-v")}, changed(WEB, command=["run", "-v"])),
        (WEB, {"argsOverrider": words("remove", "-a")}, changed(WEB, args=["-b"])),
        (WEB, {"argsOverrider": words("add", "-c", container="other")}, WEB),
        (
            WEB,
            {"labelsOverrider": entries("add", site="west")},
            with_metadata(WEB, labels={"site": "west"}),
        ),
        (
            WEB,
            {"labelsOverrider": entries("replace", site="west", tier="back")},
            with_metadata(WEB, labels={"tier": "back"}),
        ),
        (
            WEB,
            {"annotationsOverrider": entries("remove", note="")},
            merge(WEB, {"metadata": {"annotations": {"note": None}}}),
        ),
        (
            SETTINGS,
            {"fieldOverrider": [{"fieldPath": "/data/a.json", "json": GROW}]},
            merge(SETTINGS, {"data": {"a.json": '{"size":2}'}}),
        ),
        (
            SETTINGS,
            {"fieldOverrider": [{"fieldPath": "/data/b.yaml", "yaml": GROW}]},
            merge(SETTINGS, {"data": {"b.yaml": "size: 2\n"}}),
        ),
    ],
)
def test_an_overrider_changes_only_the_clusters_that_it_names(body, overriders, expected):
    rules = [{"targetCluster": {"clusterNames": ["west"]}, "overriders": overriders}]
    policies = [policy("own", "shop", body, kind="OverridePolicy", overrideRules=rules)]
    west, east = (overridden(body, policies, {"metadata": {"name": n}}) for n in ("west", "east"))
    assert (west, east) == (expected, body)
