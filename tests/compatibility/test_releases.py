"""What each release stored still opens, with an empty preview.

Each folder here holds a release's stack files, its state and its URNs. To add one:
RECORD_RELEASE=0.2 ./dev test tests/compatibility -k record
"""

import json
import os
import shutil
from pathlib import Path

import pytest
import yaml

from moorage.live.backend import revealed
from moorage.model.cleaning import portable
from moorage.problems import fingerprint
from sandbox.api import Access, dig, encode, new
from sandbox.azure.arm import Arm
from sandbox.processes import wait_for
from tests.aks.bodies import cluster_body
from tests.support.objects import config_map, container_patch, deployment, service
from tests.support.projects import ROOT
from tests.support.watching import Place

HERE = Path(__file__).parent
RELEASES = sorted(path.parent.name for path in HERE.glob("*/state.json"))


class Stored:
    def __init__(self, box, fleet):
        self.box, self.fleet, self.folder = box, fleet, fleet.folder
        self.place = Place(box, ("west", "east"), "stored")
        (self.folder / "Pulumi.yaml").write_text(
            (ROOT / "examples/own_program/Pulumi.yaml").read_text().replace("own-program", "stored")
            + "stackConfigDir: stacks\n"
        )
        Arm(box.azure_store).add(cluster_body("stored"))
        box.forget(self.folder)

    def local_values(self):
        """What differs from one sandbox to the next, by the placeholder that stands for it."""
        path = self.fleet.config["controlPlane"]["kubeconfig"]["path"]
        plane = Access.from_kubeconfig(Path(path).read_text())
        values = {"path": path, "owner": fingerprint(_identity(self.box.karmada), 12)}
        values |= {
            "server": plane.server,
            "ca": encode(plane.ca),
            "certificate": encode(plane.certificate),
            "key": encode(plane.key),
        }
        for name in self.place.clusters:
            cluster = self.box.cluster(name)
            own = {
                "server": cluster.access.server,
                "ca": encode(cluster.access.ca),
                "token": cluster.token,
                "id": _identity(cluster),
            }
            values |= {f"{name}-{key}": value for key, value in own.items()}
        return {f"@{key}@": value for key, value in values.items()}

    def pulumi(self, *args):
        return self.box.run(["pulumi", *args, "--stack=dev"], self.folder)


def _identity(cluster):
    return cluster.get("v1", "namespaces", "kube-system")["metadata"]["uid"]


def replaced(text, pairs):
    for old, value in pairs:
        text = text.replace(old, value)
    return text


@pytest.fixture
def stored(box, fleet):
    own = Stored(box, fleet)
    yield own
    box.pulumi("destroy", own.folder)
    for cluster in own.place.clusters:
        box.cluster(cluster).kubectl("delete", "namespace", "stored")


@pytest.mark.parametrize("release", RELEASES)
def test_a_stored_release_opens_with_an_empty_preview(box, stored, release):
    local = stored.local_values().items()
    shutil.copytree(HERE / release / "stacks", stored.folder / "stacks", dirs_exist_ok=True)
    stack_file = stored.folder / "stacks/Pulumi.dev.yaml"
    stack_file.write_text(replaced(stack_file.read_text(), local))
    state = json.loads(replaced((HERE / release / "state.json").read_text(), local))
    box.karmada.ensure(
        new(
            "v1",
            "Namespace",
            "stored",
            metadata={"labels": {"namespace.karmada.io/skip-auto-propagation": "true"}},
        )
    )
    for resource in state["deployment"]["resources"]:
        kind, *rest = resource["urn"].split("::")[3].split("/")
        if resource["type"].startswith("kubernetes:") and kind == "federation":
            box.karmada.apply(revealed(resource["inputs"]))
        elif resource["type"].startswith("kubernetes:"):
            box.cluster(rest[0]).create(portable(resource["outputs"]))
    wait_for("Karmada to place the templates", lambda: len(stored.place.marked()) == 4)
    stored.place.settle()

    stored.pulumi("stack", "init")
    state["deployment"]["secrets_providers"] = {
        "type": "passphrase",
        "state": {"salt": yaml.safe_load(stack_file.read_text())["encryptionsalt"]},
    }
    (stored.folder / "state.json").write_text(json.dumps(state))
    stored.pulumi("stack", "import", "--file=state.json")
    result = box.pulumi("up", stored.folder, args=["--expect-no-changes"])
    assert (result.code, result.steps, "Verdict" in result.text) == (0, [], False), result.text
    urns = (
        each["urn"]
        for each in json.loads(box.state(stored.folder))["checkpoint"]["latest"]["resources"]
    )
    assert sorted(urns) == (HERE / release / "urns.txt").read_text().splitlines()


@pytest.mark.skipif(
    not os.environ.get("RECORD_RELEASE"), reason="records a release: set RECORD_RELEASE"
)
def test_record_this_release(box, stored):
    fleet, place, target = stored.fleet, stored.place, HERE / os.environ["RECORD_RELEASE"]
    web = deployment("web", "stored")
    place.start(
        web,
        service("web", "stored", 30555),
        deployment("api", "stored", 1),
        config_map("settings", "stored"),
        config_map("old", "stored"),
    )
    box.cluster("east").patch(
        web, container_patch("web", image="web:east") | {"metadata": {"labels": {"site": "east"}}}
    )
    box.cluster("east").patch(web, {"spec": {"replicas": 1}})
    place.settle()
    del fleet.clusters["edge"]
    (fleet.folder / "aks.json").write_text(json.dumps(cluster_body("stored")))
    fleet.moorage(
        "discover", "--aks=azure=aks.json", "--context=west", "--context=east", "-nstored"
    )
    fleet.load()
    for key, entry in {
        "web": {"mode": "federated"},
        "settings": {"mode": "observed"},
        "old": {"deletionPolicy": "delete"},
    }.items():
        fleet.workloads[key] |= entry
    fleet.up()
    fleet.assert_settled()

    local = [(value, key) for key, value in stored.local_values().items()]
    state = json.loads(stored.pulumi("stack", "export", "--show-secrets"))
    state["deployment"] = {
        "resources": [_portable(each) for each in state["deployment"]["resources"]]
    }
    shutil.copytree(fleet.folder / "stacks", target / "stacks", ignore=shutil.ignore_patterns("_*"))
    (target / "stacks/Pulumi.dev.yaml").write_text(
        replaced((target / "stacks/Pulumi.dev.yaml").read_text(), local)
    )
    (target / "state.json").write_text(replaced(json.dumps(state, indent=1), local) + "\n")
    (target / "urns.txt").write_text(
        "".join(sorted(f"{each['urn']}\n" for each in state["deployment"]["resources"]))
    )
    assert box.cluster("west").token not in (target / "state.json").read_text()


def _portable(resource):
    (dig(resource, "outputs", "metadata") or {}).pop("managedFields", None)
    return {
        key: value for key, value in resource.items() if key not in ("sourcePosition", "stackTrace")
    }
