"""An API server of the test's own on loopback, whose answers the test decides."""

import json
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import yaml

from moorage.kube.objects import BUILT_IN, cluster_scoped
from moorage.live.client import Client
from moorage.model.access import one_context

KINDS = BUILT_IN | {
    "EndpointSlice": "discovery.k8s.io/v1",
    "Work": "work.karmada.io/v1alpha1",
    "ResourceBinding": "work.karmada.io/v1alpha2",
}


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: Message
    body: dict | None

    @property
    def path(self):
        return urlsplit(self.url).path


class FakeApi:
    """`answer` maps a request to a status, a body and perhaps headers.

    By default it takes the next of `answers`. Access reviews go to `reviews` in place of
    `requests`, and are allowed unless their verb is in `denied`. `tls` is a server's SSLContext.
    """

    def __init__(self, tls=None):
        self.reviews, self.denied = [], set()
        self.answers, self.requests, self.kinds = [], [], dict(KINDS)
        self.answer = lambda _: self.answers.pop(0)
        fake = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                is_yaml = sent and self.headers["Content-Type"].endswith("yaml")
                data = yaml.load(sent, yaml.CSafeLoader) if is_yaml else json.loads(sent or "null")
                request = Request(self.command, self.path, self.headers, data)
                status, body, *more = fake.respond(request)
                self.send_response(status)
                usual = {"Retry-After": "0"} if status == 429 else {}
                for name, value in (more[0] if more else usual).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def respond(self, request):
        resources = [
            {"kind": kind, "name": f"{kind.lower()}s", "namespaced": not cluster_scoped(kind)}
            for kind, version in self.kinds.items()
            if request.path in (f"/api/{version}", f"/apis/{version}")
        ]
        if resources:
            return 200, {"resources": resources}
        if request.path == "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews":
            self.reviews.append(asked := request.body["spec"]["resourceAttributes"])
            return 201, request.body | {"status": {"allowed": asked["verb"] not in self.denied}}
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
