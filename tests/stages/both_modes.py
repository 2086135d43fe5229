"""A live stack with a federated `web` and a managed `api`, so that each run shows both modes."""

import base64

from tests.support.objects import deployment

ORDER = ("edge", "west", "east")
LATER = ("west", "east")
APPS = {"web": "federated", "api": "managed"}
CANARY = {"name": "canary", "clusters": ["edge"]}
SOAKING = CANARY | {"soak": "1h"}
APPROVED = {"name": "rest", "clusters": list(LATER), "approval": True}


class BothModes:
    def __init__(self, fleet, place):
        self.fleet = fleet
        self.place = place
        self.namespace = place.namespace

    def declare(self, make=deployment, replicas=1, **entry):
        for name, mode in APPS.items():
            body = make(name, self.namespace, replicas)
            self.fleet.declare(name, body, on=ORDER, mode=mode, **entry)

    def start(self, *stages):
        """Apply the stack, and then give it its stages."""
        self.fleet.up()
        self.fleet.config["stages"] = [dict(stage) for stage in stages]

    def ship(self, tag, apps=APPS):
        for name in apps:
            self.fleet.workloads[name]["images"] = {name: f"{name}:{tag}"}

    def tags(self, apps=APPS):
        """Give, for each cluster, the image tags that its pods run."""
        found = []
        for cluster in ORDER:
            images = {image for name in apps for image in self.place.images(name, cluster)}
            found.append(" ".join(sorted({image.partition(":")[2] for image in images})))
        return found

    def later_pods(self):
        return {uid for cluster in LATER for uid in self.place.uids(on=cluster)}

    def passwords(self, cluster):
        secrets = self.place.all("v1", "secrets", [cluster])
        return {base64.b64decode(secret["data"]["password"]).decode() for _, secret in secrets}

    def set_password(self, password):
        value = self.fleet.encrypted(password)
        self.fleet.config["secrets"] = {
            f"{self.namespace}/{name}": {"password": dict(value)} for name in APPS
        }

    def restart_a_container(self, app, statuses_key="containerStatuses"):
        """Report one restart in a pod of the canary, as a kubelet would."""
        pod = next(iter(self.place.pods(app, "edge").values()))
        status = pod["status"]["containerStatuses"][0] | {"restartCount": 1}
        if statuses_key == "initContainerStatuses":
            status["name"] = pod["spec"]["initContainers"][0]["name"]
        patch = {"status": {statuses_key: [status]}}
        self.place.box.cluster("edge").patch(
            {"apiVersion": "v1", "kind": "Pod"} | pod, patch, "/status"
        )
