"""The control plane as the controllers see it: one client, and one mirror of each of its kinds."""

import threading

from sandbox.api import Api, Object, path
from sandbox.control import Mirror
from sandbox.karmada.standin.crds import definitions
from sandbox.karmada.standin.marks import Ref


class Plane:
    def __init__(self, api: Api) -> None:
        self.api = api
        self.stopped = threading.Event()
        self.mirrors: dict[str, Mirror] = {}
        for spec in (crd["spec"] for crd in definitions()):
            url = path(f"{spec['group']}/{spec['versions'][0]['name']}", spec["names"]["plural"])
            self.mirrors[spec["names"]["kind"]] = Mirror(api, url, self.stopped)

    def all(self, *kinds: str) -> list[Object]:
        return [obj for kind in kinds for obj in self.mirrors[kind].all()]

    def get(self, ref: Ref) -> Object | None:
        return self.mirrors[ref.kind].get(ref.name, ref.namespace)
