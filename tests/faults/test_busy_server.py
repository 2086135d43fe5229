"""Throttling, expired list tokens and refusals, from a server of the test's own."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from moorage.base.problems import CannotRun
from moorage.live.client import Client
from moorage.live.workloads.read import list_in, read_declared

KINDS = {
    "resources": [
        {"kind": kind, "name": f"{kind.lower()}s", "namespaced": kind == "Pod"}
        for kind in ("Pod", "Namespace")
    ]
}


def page(*names, more=""):
    items = [{"metadata": {"name": name, "namespace": "shop"}} for name in names]
    return 200, {"metadata": {"continue": more}, "items": items}


@pytest.fixture
def served():
    """A client, the answers that its server gives in turn, and the paths that it was asked for."""
    answers, asked = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = (200, KINDS) if self.path == "/api/v1" else answers.pop(0)
            asked.append(self.path)
            self.send_response(status)
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        kubeconfig = {
            "current-context": "own",
            "contexts": [{"name": "own", "context": {"cluster": "own"}}],
            "clusters": [
                {"name": "own", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}
            ],
        }
        yield Client(kubeconfig, "west"), answers, asked
        server.shutdown()


def names(objects):
    return [each["metadata"]["name"] for each in objects]


def test_throttling_is_waited_out_and_bounded(served):
    client, answers, _ = served
    answers += [(429, {}), page("a", more="1"), (429, {}), page("b")]
    assert names(client.list("v1", "Pod")) == ["a", "b"]
    answers += [(429, {"message": "slow down"})] * 6
    with pytest.raises(CannotRun, match=r"west \(429\): slow down"):
        client.list("v1", "Pod")


def test_an_expired_token_starts_the_list_over(served):
    client, answers, asked = served
    answers += [page("gone", more="1"), (410, {}), page("a", more="2"), page("b")]
    assert names(client.list("v1", "Pod")) == ["a", "b"]
    assert asked[-1].endswith("continue=2")


def test_a_forbidden_cluster_is_never_taken_for_an_empty_one(served):
    client, answers, _ = served
    answers.append((403, {"message": "pods is forbidden"}))
    with pytest.raises(CannotRun, match=r"docs/permissions\.md"):
        read_declared(client, {("v1", "Pod"): {"shop"}})


def test_many_namespaces_take_one_request_unless_that_is_forbidden(served):
    client, answers, asked = served
    namespaces = {"shop", *"abcdefgh"}
    answers.append(page("a"))
    assert names(list_in(client, "v1", "Pod", namespaces)) == ["a"]
    assert len(asked) == 2
    answers += [(403, {}), *[page()] * 8, page("a")]
    assert names(list_in(client, "v1", "Pod", namespaces)) == ["a"]
