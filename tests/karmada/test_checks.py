"""What the files alone show to be wrong with a control plane, and the values that it gets."""

from datetime import UTC, datetime

import pytest
import yaml
from cryptography import x509

from moorage.base.document import parse_documents
from moorage.base.problems import Refused
from moorage.base.yaml_output import as_yaml
from moorage.load.stack_reader import stack_from_arguments
from moorage.model.control_plane import chart
from moorage.model.control_plane.plane_config import ControlPlaneConfig
from moorage.plan.control_plane import certificates
from moorage.plan.control_plane.helm_values import agent_values, host_values
from tests.support.projects import reached

SETTINGS = {
    "host": "host",
    "version": "v1.18.1",
    "endpoint": "https://10.0.0.9:32443",
    "service": {"type": "NodePort"},
}


def load(tmp_path, joins=None, **settings):
    config = {
        "moorage:clusters": reached(host=None) | reached(**joins or {}),
        "moorage:controlPlane": SETTINGS | settings,
    }
    return stack_from_arguments(parse_documents(as_yaml(config), "stack.yaml")[0], tmp_path)


@pytest.fixture(scope="module")
def keys():
    config = ControlPlaneConfig.model_validate(SETTINGS | {"extraNames": ["karmada.example.org"]})
    return certificates.provide(config, ["edge"], {}, datetime.now(UTC))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"version": "v1.8.0"}, "is too old"),
        ({"version": "1.18.1"}, "Write it like v1.18.1"),
        ({"host": "hots"}, 'Did you mean "host"?'),
        ({"endpoint": "karmada:443"}, "not an address"),
        ({"endpoint": "https://karmada"}, "443 is not a node port"),
        ({"extraNames": ["100.64.0.*"]}, "A certificate cannot name"),
        ({"chart": "karmada-charts/karmada"}, "There is no chart at"),
        ({"chart": "https://me:hunter2@example.org"}, "no user or password"),
        ({"imageRegistry": "https://mirror"}, "with no scheme"),
        ({"values": {"certs": {"mode": "auto"}}}, "locks out every agent"),
        ({"values": {"etcd": {"internal": {"storageType": "hostPath"}}}}, "lost with the node"),
        ({"values": {"scheduler": {"image": {"tag": "latest"}}}}, "follows `version`"),
        ({"values": {"controllerManager": {"controllers": "*,-binding"}}}, "switches off binding"),
        ({"certificates": {"validityDays": 30, "renewBeforeDays": 30}}, "Every run would renew"),
        ({"kubeconfig": {"context": "karmada"}}, "names one that exists"),
        ({"joins": {"West_1": "push"}}, "West_1"),
        ({"joins": {"impersonator": "push"}}, "share a ServiceAccount"),
        ({"joins": {"a": "push", "a-impersonator": "push"}}, "share a Secret"),
        ({"joins": {"host": "pull"}}, "cannot run an agent too"),
    ],
)
def test_a_wrong_setting_gets_its_line_and_a_fix(tmp_path, settings, said):
    with pytest.raises(Refused) as refusal:
        load(tmp_path, **settings)
    assert said in str(refusal.value)
    assert "hunter2" not in str(refusal.value)
    assert all(each.place.line and each.fix for each in refusal.value.problems)


def test_the_descheduler_is_said_to_do_nothing_for_pull_members(tmp_path):
    assert "does nothing for Pull members (edge)" in str(
        load(tmp_path, {"edge": "pull"}, components=["descheduler"]).warnings
    )


def test_certificates_name_the_endpoint_and_an_agent_is_no_admin(keys):
    server, agent = (
        x509.load_pem_x509_certificate(keys[n].certificate.encode())
        for n in (certificates.SERVER, certificates.agent_key("edge"))
    )
    names = {
        str(each.value)
        for each in server.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    }
    assert {"10.0.0.9", "karmada.example.org", "*.karmada-system.svc"} <= names
    assert {each.value for each in agent.subject} == {
        "system:karmada:agent:edge",
        "system:karmada:agents",
    }


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "https://example.org/charts",
            chart.ChartSource("karmada", "v1.18.1", "https://example.org/charts"),
        ),
        ("oci://example.org/karmada", chart.ChartSource("oci://example.org/karmada", "v1.18.1")),
        ("/charts/karmada", chart.ChartSource("/charts/karmada")),
    ],
)
def test_a_chart_comes_from_a_repository_a_registry_or_a_folder(tmp_path, source, expected):
    assert (
        chart.chart_source(
            ControlPlaneConfig.model_validate(SETTINGS | {"chart": source}), tmp_path
        )
        == expected
    )


def test_every_value_is_one_that_the_real_chart_has(keys, shared):
    service = {"type": "LoadBalancer", "internal": True}
    config = ControlPlaneConfig.model_validate(
        SETTINGS | {"service": service, "imageRegistry": "mirror.example.org"}
    )
    real = yaml.safe_load((shared / "data/karmada/values.yaml").read_text())

    def unknown(ours, theirs, path=""):
        for key, value in ours.items():
            if key not in theirs:
                yield f"{path}{key}"
            elif isinstance(value, dict) and theirs[key]:
                yield from unknown(value, theirs[key], f"{path}{key}.")

    host = host_values(config, keys, 0, estimators=True)
    assert [*unknown(host, real), *unknown(agent_values(config, "edge", keys, 0), real)] == []
    assert (
        host["apiServer"]["serviceAnnotations"][
            "service.beta.kubernetes.io/azure-load-balancer-internal"
        ]
        == "true"
    )
