"""The plan outside the engine, and the identity that reads for it."""

import pytest
from azure import identity

from moorage.base.problems import CannotRun
from moorage.base.stack_state import StackState
from moorage.live.aks.identity import sign_in, with_environment
from moorage.model.aks.aks_config import AzureCredentials
from moorage.prepare import aks_offline
from tests.aks.bench import model_of, spec_of
from tests.aks.bodies import cluster_body, edit

KUBECONFIG = "users: [{name: a, user: {exec: {command: kubelogin, args: [get-token]}}}]"
OWN = {"clientId": "me", "clientSecret": "hunter2"}
IDS = {"tenantId": "tenant", "clientId": "me"}


def test_each_cluster_is_read_with_its_own_credentials(arm, reader):
    west, east = cluster_body("west"), cluster_body("east", "other")
    arm.add(west, KUBECONFIG, login=("me", "hunter2"))
    arm.add(east)
    models = [model_of(spec_of(west), west, credentials=OWN), model_of(spec_of(east), east, "east")]
    report = aks_offline.plan_clusters(models, StackState(), reader, {"west"})
    assert {(each.cluster, each.kind) for each in report.effects} == {
        ("west", "adopts"),
        ("east", "adopts"),
    }
    assert list(report.kubeconfigs) == ["west"]
    assert "azurecli" in report.kubeconfigs["west"]
    assert [each.client_id for each in arm.requests(east["id"])] == [None]
    assert not arm.writes()


def test_a_refusal_is_returned_and_drift_is_told_from_other_warnings(arm, reader):
    body = cluster_body()
    spec = spec_of(body)
    arm.add(edit(body, {"pools.apps.count": 5, "provisioningState": "Failed"}))
    managed, observed = (
        aks_offline.plan_clusters([model_of(spec, body, mode=mode)], StackState(), reader)
        for mode in ("managed", "observed")
    )
    assert "count is 5 in Azure and 3 in the spec" in managed.problems[0].message
    assert [each.kind for each in observed.effects] == ["unchanged"]
    assert (len(observed.problems), len(observed.drift), len(observed.warnings)) == (0, 1, 2)


def test_every_unreadable_cluster_is_named_with_the_role_that_it_needs(arm, reader):
    west, east = cluster_body("west"), cluster_body("east")
    arm.add(west, login=("me", "hunter2"))
    arm.add(east)
    models = [model_of(spec_of(body), body, body["name"]) for body in (west, east)]
    with pytest.raises(
        CannotRun, match=r"prod.yaml:5: .*west.*Reader role.*\n.*east.*Cluster User"
    ):
        aks_offline.plan_clusters(models, StackState(), reader, {"east"})


@pytest.mark.parametrize(
    ("given", "variables", "chosen"),
    [
        ({**IDS, "clientSecret": "x"}, {}, "ClientSecretCredential"),
        ({"clientSecret": "x"}, {"TENANT_ID": "t", "CLIENT_ID": "c"}, "ClientSecretCredential"),
        ({**IDS, "clientCertificatePath": "x"}, {}, "CertificateCredential"),
        (IDS, {"USE_OIDC": "true", "OIDC_TOKEN": "x"}, "ClientAssertionCredential"),
        ({**IDS, "useOidc": True, "oidcTokenFilePath": "x"}, {}, "WorkloadIdentityCredential"),
        ({"useMsi": True}, {}, "ManagedIdentityCredential"),
        ({**IDS, "useMsi": False}, {"USE_MSI": "true"}, "AzureCliCredential"),
        ({}, {}, "DefaultAzureCredential"),
    ],
)
def test_the_sdk_signs_in_as_the_provider_would(monkeypatch, given, variables, chosen):
    for name in [name for name in dir(identity) if name.endswith("Credential")]:
        monkeypatch.setattr(identity, name, lambda *_, name=name, **__: name)
    for name, value in variables.items():
        monkeypatch.setenv(f"ARM_{name}", value)
    assert sign_in(with_environment(AzureCredentials.model_validate(given))) == chosen


@pytest.mark.parametrize(
    ("given", "said"),
    [({"clientSecret": "x"}, "needs tenantId"), ({**IDS, "clientSecret": "[secret]"}, "decrypted")],
)
def test_credentials_that_cannot_work_are_an_error(given, said):
    with pytest.raises(CannotRun, match=said):
        sign_in(AzureCredentials.model_validate(given))
