"""A stored fleet with its own Karmada: a Push and a Pull member, every mode, a hold, and AKS.

Today's code builds the clusters' side from the stored files. The stored state then takes the
place of today's. Keys are made afresh, so that none is in the repository and none expires.
"""

import json

import pytest
import yaml

from moorage.live.pulumi_cli import revealed
from sandbox.api import encode
from tests.compatibility.stored import Stored, digest, records, releases
from tests.support.projects import Project, hosted, reached

DYNAMIC_CLASSES = {"ReleaseGate", "Preserve", "Member", "Footprint"}
# How often state escapes a text that is nested in JSON texts.
DEEPEST = 4


class OnOwnKarmada(Stored):
    reached = ("host", "west", "east")

    def settings(self):
        return {
            "@chart@": str(self.box.chart),
            "@endpoint@": hosted(self.box)["endpoint"],
            # A number, so that the stored files stay valid JSON and YAML.
            "99999999": str(self.box.karmada_port),
        }

    def local_values(self):
        outputs = {
            each["urn"].split("::")[3]: revealed(each.get("outputs"))
            for each in self.export()["deployment"]["resources"]
        }
        keys = json.loads(outputs["karmada/keys"]["input"])
        certificates = {name: pair["certificate"] for name, pair in keys.items()}
        values = {
            "@owner@": digest(certificates["ca"]),
            "@host-restart@": digest([certificates["server"], certificates["front-proxy"]]),
            "@agent-restart@": digest([certificates["agent/east"]]),
        }
        source = f"ChartSource(chart={str(self.box.chart)!r}, version=None, repository=None)"
        # Only a new install has these flags, so the stored one has to open without them.
        del outputs["karmada/release"]["values"]["controllerManager"]["extraCommandArgs"]
        # The provider stores no empty list.
        for name, dropped in (("karmada/release", {"components": []}), ("karmada/agent/east", {})):
            values[f"@{name}-description@"] = digest([source, dropped | outputs[name]["values"]])
        for name, pair in keys.items():
            for part, pem in pair.items():
                values[f"@{name}-{part}-base64@"] = encode(pem)
                for depth in range(DEEPEST):
                    escaped = pem.replace("\n", "\\" * 2**depth + "n")
                    values[f"@{name}-{part}-{depth}@"] = escaped
        return super().local_values() | self.settings() | values


@pytest.fixture
def stored(box, own_karmada, tmp_path):
    clusters = reached(host=None, west="push", east="pull")
    own = OnOwnKarmada(box, Project(box, tmp_path / "project", clusters, hosted(box)), "installed")
    own.start_workloads()
    yield own
    own.close()


@pytest.mark.parametrize("release", releases("installed"), ids=lambda folder: folder.parent.name)
def test_a_stored_release_opens_with_an_empty_preview_and_can_be_destroyed(box, stored, release):
    pods, objects = stored.place.identity()
    stored.restore_files(release, stored.settings())
    stored.pulumi("stack", "init")
    workloads = stored.folder / "stacks/dev/workloads.yaml"
    written = workloads.read_text()
    entries = yaml.safe_load(written)
    del entries["web"]["placement"]["hold"]
    for text in (yaml.safe_dump(entries), written):
        workloads.write_text(text)
        result = box.pulumi("up", stored.folder, checkpoints=False)
        assert result.code == 0, result.text

    stored.assert_opens(release)
    # This calls each dynamic class by the name that the state holds.
    result = box.pulumi("destroy", stored.folder, checkpoints=False)
    assert result.code == 0, result.text
    types = {urn.split("::")[2].rpartition(":")[2] for _, urn in result.steps}
    assert types >= DYNAMIC_CLASSES | {"Release", "Stash"}
    # Only `old` has `deletionPolicy: delete`.
    kept = {key: value for key, value in objects.items() if key[-1] != "old"}
    assert (stored.place.identity(), stored.place.marked()) == ((pods, kept), [])


@records
def test_record_this_release(stored):
    stored.discover()
    stored.fleet.up()
    stored.fleet.workloads["web"]["placement"]["hold"] = ["east"]
    stored.fleet.up()
    stored.record("installed")
