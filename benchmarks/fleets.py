"""The workloads and projects that are measured."""

from pathlib import Path

import yaml

from sandbox.api import Object, dig, new
from sandbox.cluster import Cluster
from sandbox.fleet import Sandbox
from sandbox.processes import wait_for

ROOT = Path(__file__).resolve().parents[1]


def deployment(name: str, namespace: str, tag: str = "1") -> Object:
    container = {
        "name": "app",
        "image": f"{name}:{tag}",
        "ports": [{"containerPort": 8080}],
        "env": [{"name": "MODE", "value": "production"}],
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
    }
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    spec = {"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": template}
    return new("apps/v1", "Deployment", name, namespace, spec=spec)


def start(cluster: Cluster, namespace: str, count: int) -> None:
    cluster.ensure(new("v1", "Namespace", namespace))
    for number in range(count):
        cluster.create(deployment(f"app-{number}", namespace))
    await_all(cluster, namespace, count, "status", "availableReplicas")


def await_all(cluster: Cluster, namespace: str, count: int, *path: str) -> None:
    def done() -> bool:
        return (
            sum(
                bool(dig(each, *path)) for each in cluster.list("apps/v1", "deployments", namespace)
            )
            == count
        )

    wait_for(f"{count} Deployments in {namespace}", done, 600)


def project(box: Sandbox, folder: Path, program: str | None = None, **config: object) -> Path:
    """With its stack created, which is no part of what is measured."""
    (folder / "stacks").mkdir(parents=True)
    settings = {"name": folder.name, "runtime": "python", "stackConfigDir": "stacks"}
    (folder / "Pulumi.yaml").write_text(yaml.safe_dump(settings))
    (folder / "__main__.py").write_text(program or (ROOT / "__main__.py").read_text())
    keys = {f"moorage:{key}": value for key, value in config.items()}
    (folder / "stacks/Pulumi.dev.yaml").write_text(yaml.safe_dump({"config": keys}))
    box.run(["pulumi", "stack", "init", "dev"], folder)
    return folder
