"""`review` and `status` plan with the config that Pulumi hands to the program."""

import json

import pytest
import yaml

from moorage.base.document import parse_documents
from moorage.load.project import Secure, config_of, with_engine_values
from tests.support.codes import caused
from tests.support.objects import changed, deployment
from tests.support.projects import reached

STACK = "stacks/Pulumi.dev.yaml"


def merged(written, **given):
    config = config_of(parse_documents(f"config: {written}", STACK)[0])
    return with_engine_values(
        config, {f"moorage:{k}": json.dumps(v) for k, v in given.items()}.get
    ).data


def test_a_secret_comes_from_the_engine_and_stays_marked():
    found = merged("{moorage:secrets: {a: {k: {secure: sealed}}}}", secrets={"a": {"k": "open"}})
    value = found["moorage:secrets"]["a"]["k"]
    assert (value, type(value)) == ("open", Secure)


def test_the_file_keeps_a_spelling_that_the_engine_lost():
    found = merged("{moorage:clusters: {a: {region: 1.30}}}", clusters={"a": {"region": 1.3}})
    assert found["moorage:clusters"]["a"]["region"].text == "1.30"


@pytest.mark.parametrize("written", ["{}", "{moorage:workloads: old.yaml}"])
def test_a_key_from_another_source_wins(written):
    assert merged(written, workloads="new.yaml") == {"moorage:workloads": "new.yaml"}


def test_a_stack_that_the_backend_lacks_is_a_first_run_and_another_failure_stops(
    folder, monkeypatch
):
    folder.write(STACK, {"config": {"moorage:clusters": reached(west=None)}})
    monkeypatch.setenv("PATH", str(folder.root))
    assert "Put Pulumi on PATH" in caused("pulumi-failed", folder.moorage("review", code=2).stderr)
    folder.write("pulumi", "#!/bin/sh\necho 'error: no stack named dev found' >&2; exit 255").chmod(
        0o755
    )
    assert caused("first-run", folder.moorage("review").stdout)


def test_review_and_up_agree_on_config_that_is_not_in_the_stack_file(plain, place):
    web = deployment("web", place.namespace)
    plain.declare("web", web, on=["west"])
    plain.up()
    project = plain.folder / "Pulumi.yaml"
    settings = yaml.safe_load(project.read_text())
    settings["config"]["moorage:clusters"] = {"value": plain.config.pop("clusters")}
    project.write_text(yaml.safe_dump(settings))
    plain.manifests["web"] = [changed(web, image="web:2")]
    assert [each["effect"] for each in plain.report("review")["changes"]] == ["rolling restart"]
    assert "0 outages, 1 rolling restart" in plain.up().text
    assert plain.report("status")["findings"] == []
