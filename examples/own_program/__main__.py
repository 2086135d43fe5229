"""Runs one Deployment in two clusters, which are the contexts west and east of your kubeconfig."""

import pulumi

from moorage import Fleet

namespace = pulumi.Config().get("namespace") or "example"
web = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"name": "web", "namespace": namespace},
    "spec": {
        "replicas": 3,
        "selector": {"matchLabels": {"app": "web"}},
        "template": {
            "metadata": {"labels": {"app": "web"}},
            "spec": {"containers": [{"name": "web", "image": "nginx:1.29"}]},
        },
    },
}

fleet = Fleet(
    "fleet",
    {
        "clusters": {name: {"kubeconfig": {"context": name}} for name in ("west", "east")},
        "workloads": {
            "web": {"manifests": [web], "placement": {"weights": {"west": 2, "east": 1}}}
        },
    },
)

# Your own resources can wait for the rollout with `depends_on=fleet.ready`.
pulumi.export("namespace", fleet.ready.apply(lambda _: namespace))
