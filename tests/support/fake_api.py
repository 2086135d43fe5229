"""An API server of the test's own on loopback, whose answers the test decides."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from moorage.kube.objects import BUILT_IN, cluster_scoped
from moorage.live.client import Client
from moorage.model.access import one_context

KINDS = BUILT_IN | {
    "Work": "work.karmada.io/v1alpha1",
    "ResourceBinding": "work.karmada.io/v1alpha2",
}


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: dict
    body: dict | None

    @property
    def path(self):
        return urlsplit(self.url).path


class FakeApi:
    """`answer` maps a request to a status and a body. By default it takes the next of `answers`."""

    def __init__(self):
        self.answers, self.requests, self.kinds = [], [], dict(KINDS)
        self.answer = lambda _: self.answers.pop(0)
        fake = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(
                    self.command, self.path, dict(self.headers), json.loads(sent or "null")
                )
                status, body = fake.respond(request)
                self.send_response(status)
                self.send_header("Retry-After", "0")
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def respond(self, request):
        resources = [
            {"kind": kind, "name": f"{kind.lower()}s", "namespaced": not cluster_scoped(kind)}
            for kind, version in self.kinds.items()
            if request.path in (f"/api/{version}", f"/apis/{version}")
        ]
        if resources:
            return 200, {"resources": resources}
        self.requests.append(request)
        return self.answer(request)

    def kubeconfig(self, **user):
        return one_context("own", {"server": self.url}, user)

    def client(self, name="west"):
        return Client(self.kubeconfig(), name)

    def close(self):
        self.server.shutdown()
        self.server.server_close()


def listing(*items, more=""):
    return 200, {"metadata": {"continue": more}, "items": list(items)}
