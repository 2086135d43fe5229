"""The files of one workload, and the edits that people make to them."""

from dataclasses import dataclass, replace

from moorage.model.division import divide
from tests.support.objects import config_map, deployment

CLUSTERS = ("west", "east", "edge")
EDITS = {
    "image": ["web:1", "web:2", "web:3", "never-ready:4"],
    "replicas": [2, 3, 4],
    "weights": [
        {"west": 1},
        {"east": 1},
        {"west": 1, "east": 1},
        {"west": 1, "east": 2},
        {"east": 1, "edge": 1},
    ],
    "divided": [True, False],
    "on_leave": ["drain", "keep", "delete"],
    "mode": ["managed", "federated", "observed"],
    "hold": [None, "west", "east"],
    "skip": [None, "east", "edge"],
    "deletion_policy": ["retain", "delete"],
    "declared": [False],
}
USUAL = ("image", "weights", "on_leave", "hold")


@dataclass(frozen=True)
class Files:
    weights: dict
    image: str = "web:1"
    replicas: int = 3
    divided: bool = True
    on_leave: str = "drain"
    mode: str = "managed"
    hold: str | None = None
    skip: str | None = None
    deletion_policy: str = "retain"
    declared: bool = True
    evacuate: str | None = None
    on_failure: str = "halt"

    def edited_at_random(self, draw, edits=EDITS):
        """With one to three other keys, the usual ones more often."""
        keys = draw.choices([*edits, *USUAL * 2], k=draw.randint(1, 3))
        files = replace(
            self, declared=True, **{k: draw.choice(edits[k]) for k in keys if k != "declared"}
        )
        return replace(self, declared=False) if keys[0] == "declared" else files

    @property
    def held(self):
        held = self.declared and self.hold in self.weights
        return {self.skip, self.hold if held else None} - {None}

    @property
    def divisions(self):
        """Each way in which the replicas may be divided."""
        if self.divided:
            return divide(self.replicas, self.weights)
        return [dict.fromkeys(self.weights, self.replicas)]

    def objects(self, namespace="shop"):
        web = deployment("web", namespace, self.replicas, image=self.image)
        return web, config_map("web", namespace, replicas=str(self.replicas))

    def entry(self):
        placement = {"weights": self.weights} if self.divided else {"clusters": [*self.weights]}
        placement |= {"onLeave": self.on_leave, "hold": [n for n in self.weights if n == self.hold]}
        return {
            "mode": self.mode,
            "deletionPolicy": self.deletion_policy,
            "placement": placement,
            "rollout": {"onFailure": self.on_failure},
        }
