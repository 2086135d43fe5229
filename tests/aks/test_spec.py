"""The spec file and the `aks:` block: errors with file, line and fix, and rendering."""

from pathlib import Path

import pytest

from moorage.base.document import Document, parse_documents
from moorage.base.problems import Refused
from moorage.base.section import validate
from moorage.load.aks_reader import load_aks
from moorage.model.aks.aks_config import AksConfig
from moorage.model.aks.declared_cluster import render
from moorage.model.aks.sdk_types import cluster_shape, pool_shape
from tests.aks.bodies import cluster_id
from tests.support.codes import caused, raises

BLOCK = {"id": cluster_id("west"), "mode": "managed", "spec": "west.yaml"}


def loaded(folder, text=None, **block):
    if text is not None:
        (folder / "west.yaml").write_text(text)
    where = Document({**BLOCK, **block}, "Pulumi.prod.yaml", 4)
    return load_aks("west", validate(AksConfig, where, "aks"), where, folder, "stacks/")


@pytest.mark.parametrize(
    ("text", "line", "said", "code"),
    [
        (
            "kubernetesVersion: 1.30",
            2,
            'read as the number 1.3. Write "1.30" in quotes',
            "invalid-value",
        ),
        (
            "pools:\n  a:\n    orchestratorVersion: 1.20",
            4,
            'Write "1.20" in quotes',
            "invalid-value",
        ),
        ("kubernetesVersion: v1.30", 2, 'Write it like "1.33"', "invalid-value"),
        ("kubernetesVersoin: x", 2, 'Did you mean "kubernetesVersion"?', "unknown-key"),
        (
            "pools:\n  a:\n    enableAutoscaling: true",
            4,
            'Did you mean "enableAutoScaling"?',
            "unknown-key",
        ),
        ("pools:\n  a:\n    os_sku: Ubuntu", 4, 'Did you mean "osSKU"?', "unknown-key"),
        (
            "autoScalerProfile:\n  scan-interval: 10s",
            3,
            'Did you mean "scanInterval"?',
            "unknown-key",
        ),
        ("zzz: 1", 2, "API version 2025-09-01", "unknown-key"),
        ("agentPoolProfiles: []", 2, 'under "pools"', "unknown-key"),
        ("properties: {}", 2, "up one level", "unknown-key"),
        ("pools:\n  a:\n    nodeImageVersion: x", 4, "is set by Azure", "unknown-key"),
        ("pools:\n  a:\n    count: three", 4, "a whole number", "invalid-value"),
        ("pools:\n  a:\n    count: true", 4, "a whole number", "invalid-value"),
        (
            "pools:\n  a:\n    availabilityZones:\n    - 1",
            5,
            'Write "1" in quotes',
            "invalid-value",
        ),
        ("pools:\n  a:\n    nodeLabels:", 4, "{} to empty it", "invalid-value"),
        ("pools:\n  a:\n    deletionPolicy: Delete", 4, "retain or delete", "invalid-value"),
        ("pools:\n- name: a", 2, "a map", "invalid-value"),
        ("tags:\n  spot: no", 3, "Put the value in quotes", "invalid-value"),
        ("addonProfiles:\n  omsagent: {}\n  omsAgent: {}", 4, "takes for one", "duplicate-key"),
        ("windowsProfile:\n  adminPassword: hunter2", 3, "holds a credential", "secret-in-clear"),
        (
            "httpProxyConfig:\n  httpProxy: http://me:hunter2@proxy/",
            3,
            "holds a credential",
            "secret-in-clear",
        ),
    ],
)
def test_a_mistake_gets_its_line_and_a_fix(tmp_path, text, line, said, code):
    with pytest.raises(Refused) as refusal:
        loaded(tmp_path, f"location: westeurope\n{text}\n")
    (problem,) = map(str, refusal.value.problems)
    assert problem.startswith(f"stacks/west.yaml:{line}: ")
    assert said in caused(code, problem)
    assert "hunter2" not in problem


def test_all_mistakes_come_at_once(tmp_path):
    with pytest.raises(Refused) as refusal:
        loaded(tmp_path, "locaton: x\nkubernetesVersion: 1.30\nsku: Free\n")
    assert [problem.place.line for problem in refusal.value.problems] == [1, 2, 3]


@pytest.mark.parametrize("text", ["", "[]", "just text"])
def test_a_file_that_is_no_spec_is_refused(tmp_path, text):
    with pytest.raises(Refused, match="not a cluster spec"):
        loaded(tmp_path, text)


@pytest.mark.parametrize(
    ("block", "said", "code"),
    [
        ({}, "Pulumi.prod.yaml:4: Cannot read stacks/west.yaml", "unreadable-file"),
        ({"id": "west"}, "not the id of an AKS cluster", "invalid-value"),
        ({"spec": None}, 'needs "spec"', "invalid-value"),
        ({"mode": "observed", "deletionPolicy": "delete"}, "never deleted", "invalid-value"),
        ({"allow": ["replace:3f9a1c"]}, "never replaced", "invalid-value"),
        ({"login": "devicecode"}, "azurecli", "invalid-value"),
        ({"credentials": {"clientID": "x"}}, 'Did you mean "clientId"?', "unknown-key"),
    ],
)
def test_a_wrong_block_is_refused(tmp_path, block, said, code):
    with pytest.raises(Refused) as refusal:
        loaded(tmp_path, **block)
    assert said in caused(code, refusal.value.problems)


def test_a_count_under_the_autoscaler_is_a_warning(tmp_path):
    (warning,) = loaded(
        tmp_path, "pools:\n  a:\n    enableAutoScaling: true\n    count: 2"
    ).warnings
    assert caused("count-ignored", [warning]).startswith(
        "stacks/west.yaml:4: west: the count of pool a is ignored"
    )


def test_render_gives_arms_shape_and_nothing_of_moorages(tmp_path):
    text = """
        location: westeurope
        kubernetesVersion: "1.30"
        identity: {type: UserAssigned, userAssignedIdentities: [/subscriptions/one]}
        autoScalerProfile: {scanInterval: 10s}
        unknownSettings: [future]
        pools: {a: {count: 1, deletionPolicy: delete}}
    """
    assert render(loaded(tmp_path, text)) == {
        "cluster": {
            "location": "westeurope",
            "identity": {
                "type": "UserAssigned",
                "userAssignedIdentities": {"/subscriptions/one": {}},
            },
            "properties": {
                "kubernetesVersion": "1.30",
                "autoScalerProfile": {"scan-interval": "10s"},
            },
        },
        "pools": {"a": {"properties": {"count": 1, "orchestratorVersion": "1.30"}}},
    }


def test_a_cluster_without_a_spec_has_nothing_to_render(tmp_path):
    with raises("missing-key", "no spec to render"):
        render(loaded(tmp_path, mode="observed", spec=None))


def test_the_example_spec_is_valid():
    example = Path(__file__).parents[2] / "stacks/prod/clusters"
    assert list(loaded(example).pools) == ["system", "apps"]


def test_the_shape_holds_the_whole_api():
    def count(shape):
        return sum(1 + count(inner) for inner in shape.fields.values()) + (
            count(shape.item) if shape.item else 0
        )

    cluster, pool = cluster_shape(), pool_shape()
    assert count(cluster) > 360
    assert pool.fields["osSKU"].choices[:1] == ("Ubuntu",)
    assert pool.fields["spotMaxPrice"].kind == "number"
    assert {"nodeImageVersion", "currentOrchestratorVersion"} <= pool.read_only
    assert cluster.fields["addonProfiles"].item.required == {"enabled"}
    assert cluster.fields["addonProfiles"].item.read_only == {"identity"}


def test_a_secret_in_the_block_stays_out_of_its_repr():
    block = parse_documents(f"id: {cluster_id('a')}\ncredentials: {{clientSecret: hunter2}}", "x")[
        0
    ]
    config = validate(AksConfig, block, "aks")
    assert config.credentials.client_secret == "hunter2"
    assert "hunter2" not in repr(config)
