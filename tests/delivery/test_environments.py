"""Environments share manifests, and `set image` edits one of them."""

import json

import pytest
import yaml

from sandbox.api import new
from tests.support.codes import caused
from tests.support.objects import (
    changed,
    container_patch,
    deployment,
    image_of,
    service,
)

WEB, ENTRIES = deployment("web"), "stacks/{}/workloads.yaml"
CLUSTERS = {
    name: {"kubeconfig": {"context": name}, "labels": labels}
    for name, labels in {
        "west": {},
        "east": {"geo": "eu"},
        "north": {"geo": "eu", "tier": "b"},
    }.items()
}
ENTRY = """\
# The shop's team owns this.
web:
  manifests: shared/web.yaml  # one for all
  placement: {clusters: [west, east, north]}
"""


@pytest.fixture
def project(folder):
    folder.write("stacks/shared/web.yaml", WEB)
    for stack in ("dev", "prod"):
        config = {"moorage:clusters": CLUSTERS, "moorage:workloads": f"{stack}/workloads.yaml"}
        folder.write(f"stacks/Pulumi.{stack}.yaml", {"config": config})
        folder.write(ENTRIES.format(stack), ENTRY)
    return folder


def declare(project, stack="dev", **keys):
    added = yaml.safe_dump(keys, default_flow_style=False).splitlines(keepends=True)
    project.write(ENTRIES.format(stack), ENTRY + "".join(f"  {line}" for line in added))


def images(project, stack="dev"):
    return [
        image_of(project.json("render", f"--stack={stack}", f"--cluster={n}")[0]) for n in CLUSTERS
    ]


def refused(project, code, *args, exit_code=1):
    files = project.files()
    said = project.moorage(*args, code=exit_code).stderr
    assert project.files() == files
    return caused(code, said) if code else said


def test_the_workload_comes_first_then_labels_then_the_cluster(project):
    overrides = {
        "north": {"images": {"web": "web:4"}},
        "geo=eu": {"images": {"web": "web:3"}, "replicas": 7},
    }
    declare(
        project,
        images={"web": "web:2"},
        replicas=5,
        patch=container_patch("web", args=["a"]),
        overrides=overrides,
    )
    assert images(project) == ["web:2", "web:3", "web:4"]
    assert project.json("check")["replicas"][0]["answers"] == [{"west": 5, "east": 7, "north": 7}]
    assert "- a" in project.moorage("render", "--cluster=north").stdout
    assert images(project, "prod") == [image_of(WEB)] * 3


@pytest.mark.parametrize(
    ("keys", "code", "said"),
    [
        ({"images": {"wbe": "a:1"}}, "unknown-container", '"web"'),
        ({"overrides": {"geo=eu": {"images": {"x": "a:1"}}}}, "unknown-container", '"x"'),
        ({"images": {"web": "web:"}}, "invalid-value", "NAME:TAG"),
        ({"overrides": {"geo=ue": {}}}, "unknown-cluster", "geo=eu"),
        (
            {"overrides": {"geo=eu": {"replicas": 1}, "tier=b": {"replicas": 2}}},
            "conflicting-settings",
            "disagree",
        ),
        ({"targetNamespace": "Shop Dev"}, "invalid-name", "namespace"),
        ({"targetNamespace": None}, "invalid-value", "has no value"),
        ({"patch": {"metadata": {"name": "x"}}}, "invalid-value", "rename"),
        ({"patch": {"Service/web": {}}}, "idle-setting", "no object"),
    ],
)
def test_a_wrong_key_is_named_with_its_line(project, keys, code, said):
    declare(project, **keys)
    text = refused(project, code, "check")
    assert said in text
    assert "stacks/dev/workloads.yaml:" in text


def test_a_target_namespace_moves_references_to_the_workloads_own_objects_only(project):
    def subjects(namespace):
        named = [("web", namespace), ("other", "shop"), ("web", "ci")]
        accounts = [{"kind": "ServiceAccount", "name": n, "namespace": ns} for n, ns in named]
        return [*accounts, {"kind": "User", "name": f"system:serviceaccount:{namespace}:web"}]

    def objects(ns):
        urls = f"http://web.{ns}.svc:80 db.shop.svc my-web.shop.svc web.{ns}.svc.cluster.local"
        hook = {"name": "a.b.c", "clientConfig": {"service": {"name": "web", "namespace": ns}}}
        secret = {"secretRef": {"name": "web", "namespace": "shop"}}
        return [
            changed(deployment("web", ns), env=[{"name": "URLS", "value": urls}]),
            service("web", ns),
            new("v1", "ConfigMap", "web", ns, data={"name": "web", "namespace": "shop"}),
            new("v1", "ServiceAccount", "web", ns),
            new("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "web", subjects=subjects(ns)),
            new(
                "admissionregistration.k8s.io/v1",
                "ValidatingWebhookConfiguration",
                "web",
                webhooks=[hook],
            ),
            new("example.org/v1", "Backup", "web", ns, spec=secret),
        ]

    project.write("stacks/shared/web.yaml", *objects("shop"))
    declare(
        project, targetNamespace="shop-dev", namespace="shop", secrets={"tls": {"from": "live"}}
    )
    *moved, secret = project.json("render", "--cluster=west")
    assert moved == json.loads(json.dumps(objects("shop-dev")))
    assert secret["metadata"] == {"name": "tls", "namespace": "shop-dev"}


@pytest.mark.parametrize("listed", ["dev/teams", ["dev/teams/a.yaml", "dev/teams/b.yml"]])
def test_each_team_owns_a_file(project, listed):
    config = {"moorage:clusters": CLUSTERS, "moorage:workloads": listed}
    project.write("stacks/Pulumi.dev.yaml", {"config": config})
    project.write("stacks/dev/teams/a.yaml", ENTRY)
    project.write("stacks/dev/teams/below/api.yaml", deployment("api"))
    api = {"manifests": "dev/teams/below", "placement": {"clusters": ["west"]}}
    project.write("stacks/dev/teams/b.yml", {"api": api})
    project.moorage("set", "image", "api", "api=api:2")
    assert (
        project.read("stacks/dev/teams/a.yaml"),
        "api:2" in project.read("stacks/dev/teams/b.yml"),
    ) == (ENTRY, True)
    project.discover(west=[deployment("found")])
    assert "3 workloads" in project.moorage("check").stdout
    project.write("stacks/dev/teams/b.yml", {"web": api})
    assert "teams/a.yaml:2" in refused(project, "duplicate-key", "check")
    project.write("stacks/dev/teams/b.yml", "")
    assert "b.yml" in caused("empty-stack", project.moorage("check").stderr)


def test_discovery_writes_images_and_leaves_drift_in_a_new_stack(folder):
    folder.discover(west=[WEB], east=[changed(WEB, image="web:2")])
    entry = yaml.safe_load(folder.read(ENTRIES.format("dev")))["web"]
    assert entry["overrides"] == {"east": {"images": {"web": "web:2"}}}
    assert "moorage:onDrift: leave" in folder.read("stacks/Pulumi.dev.yaml")


def test_an_old_stack_does_not_get_on_drift(project):
    project.discover(west=[deployment("found")])
    assert "onDrift" not in project.read("stacks/Pulumi.dev.yaml")


def test_set_image_keeps_comments_and_names_each_cluster_that_would_not_get_it(project):
    declare(project, overrides={"geo=eu": {"patch": container_patch("web", image="web:eu")}})
    before = project.read(ENTRIES.format("dev"))
    done = project.moorage("set", "image", "web", "web=example.org/web:1.10")
    said = caused("override-wins", done.stderr)
    assert [name in said.replace("workloads", "") for name in CLUSTERS] == [False, True, True]
    assert (
        project.read(ENTRIES.format("dev")) == f"{before}  images:\n    web: example.org/web:1.10\n"
    )
    assert project.moorage("set", "image", "web", "web=web:9", "-C", "east").stderr == ""
    assert images(project) == ["example.org/web:1.10", "web:9", "web:eu"]
    files = project.files()
    assert (
        "Nothing changes"
        in project.moorage("set", "image", "web", "web=web:9", "-C", "east").stdout
    )
    assert project.files() == files


def test_from_promotes_what_the_other_stack_runs(project):
    declare(project, overrides={name: {"images": {"web": "web:2"}} for name in CLUSTERS})
    project.moorage("set", "image", "web", "--from=dev", "--stack=prod")
    assert images(project, "prod") == ["web:2"] * 3
    project.moorage("set", "image", "web", "web=web:3", "-C", "west")
    said = refused(
        project, "conflicting-settings", "set", "image", "web", "--from=dev", "--stack=prod"
    )
    assert "web:3 in west and web:2 in east" in said


@pytest.mark.parametrize(
    ("args", "code", "said"),
    [
        (["wbe", "web=a:1"], "not-found", '"web"'),
        (["web", "web=a:1", "sidecar=a:1"], "unknown-container", '"sidecar"'),
        (["web", "web=a b"], "invalid-value", "not an image"),
        (["web", "web=a:"], "invalid-value", "not an image"),
        (["web", "--from=prdo"], "no-stack-file", '"prod"'),
        (["web", "web=a:1", "--stack=prdo"], "no-stack-file", '"prod"'),
        (["web", "web=a:1", "-C", "south"], "unknown-cluster", "south"),
        (["web", "web=a:1", "-C", "geo=us"], "unknown-cluster", "geo=eu"),
        (["web", "a:1"], None, "CONTAINER=IMAGE"),
        (["web"], None, "--from"),
    ],
)
def test_set_image_refuses_and_leaves_the_files_whole(project, args, code, said):
    assert said in refused(project, code, "set", "image", *args, exit_code=1 if code else 2)


def test_an_edit_that_an_anchor_would_spread_is_refused(project):
    project.write("stacks/shared/two.yaml", deployment("web", "two"))
    other = "two:\n  manifests: shared/two.yaml\n  placement: {clusters: [west]}\n  images: *same\n"
    project.write(ENTRIES.format("dev"), f"{ENTRY}  images: &same\n    web: web:2\n{other}")
    assert "anchors" in refused(project, "unwritable-file", "set", "image", "web", "web=web:3")


def test_set_image_leaves_a_secret_in_the_stack_file_encrypted(project):
    patch = container_patch("web", env=[{"name": "A", "value": {"secure": "v1:sealed"}}])
    entry = yaml.safe_load(ENTRY)["web"] | {"patch": patch}
    config = {"moorage:clusters": CLUSTERS, "moorage:workloads": {"web": entry}}
    project.write("stacks/Pulumi.dev.yaml", {"config": config})
    project.moorage("set", "image", "web", "web=web:2")
    written = yaml.safe_load(project.read("stacks/Pulumi.dev.yaml"))["config"]["moorage:workloads"]
    assert written == {"web": entry | {"images": {"web": "web:2"}}}


def test_check_reads_the_keys_of_the_project_file(project):
    project.write("stacks/Pulumi.dev.yaml", {"config": {"moorage:workloads": "dev/workloads.yaml"}})
    head = {"name": "a", "stackConfigDir": "stacks"}
    project.write("Pulumi.yaml", head | {"config": {"moorage:clusters": {"value": CLUSTERS}}})
    assert images(project) == [image_of(WEB)] * 3
    project.write(
        "Pulumi.yaml",
        head | {"config": {"moorage:clusters": {"value": CLUSTERS}, "moorage:onDrift": "lave"}},
    )
    assert refused(project, "invalid-value", "check").startswith("error: Pulumi.yaml:")


def test_an_environment_is_opened_by_pulumi_or_listed_as_not_checked(project, monkeypatch):
    declare(project, secrets={"db": {"from": "config"}})
    project.write(
        "stacks/Pulumi.dev.yaml", "environment: [shop]\n" + project.read("stacks/Pulumi.dev.yaml")
    )
    monkeypatch.setenv("PATH", str(project.root))
    assert "Pulumi.dev.yaml:1" in caused("config-not-checked", project.moorage("check").stderr)
    given = {
        "moorage:secrets": {"value": json.dumps({"default/other": {"a": "b"}}), "secret": True}
    }
    project.write("pulumi", f"#!/bin/sh\nprintf %s '{json.dumps(given)}'").chmod(0o755)
    refused(project, "secret-without-values", "check")
