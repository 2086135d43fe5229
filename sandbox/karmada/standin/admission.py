"""The admission webhook for policies: defaults, permanent ids, and the rules beyond the schema."""

import copy
import json
import ssl
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import jsonpatch

from sandbox.api import Object, dig, encode
from sandbox.karmada.standin.detector import POLICY_FINALIZERS
from sandbox.karmada.standin.marks import labels, mark


def _with_defaults(policy: Object, request: Object) -> Object:
    policy = copy.deepcopy(policy)
    kind, metadata, spec = policy["kind"], policy["metadata"], policy.get("spec", {})
    if namespace := request.get("namespace"):
        for selector in spec.get("resourceSelectors", []):
            selector["namespace"] = selector.get("namespace") or namespace
    if kind not in POLICY_FINALIZERS:
        return policy
    scheduling = dig(spec, "placement", "replicaScheduling") or {}
    if scheduling.get("replicaSchedulingType") == "Divided":
        scheduling.setdefault("replicaDivisionPreference", "Weighted")
    if request["operation"] == "CREATE":
        metadata["labels"] = labels(policy) | {mark(kind, "permanent-id"): str(uuid.uuid4())}
        metadata["finalizers"] = sorted({*metadata.get("finalizers", []), POLICY_FINALIZERS[kind]})
    return policy


def _objection(policy: Object, request: Object) -> str:
    spec, identity = policy["spec"], mark(policy["kind"], "permanent-id")
    if {"clusterAffinity", "clusterAffinities"} <= spec.get("placement", {}).keys():
        return "clusterAffinity and clusterAffinities exclude each other"
    namespace = request.get("namespace")
    if namespace and any(s["namespace"] != namespace for s in spec["resourceSelectors"]):
        return "a resource selector names another namespace than the policy's"
    if (old := request.get("oldObject")) and labels(old).get(identity) != labels(policy).get(
        identity
    ):
        return f"the label {identity} is immutable"
    return ""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        policy, response = request["object"], {"uid": request["uid"], "allowed": True}
        if self.path.startswith("/mutate"):
            patch = jsonpatch.make_patch(policy, _with_defaults(policy, request))
            response |= {"patchType": "JSONPatch", "patch": encode(patch.to_string())}
        elif objection := _objection(policy, request):
            response |= {"allowed": False, "status": {"code": 403, "message": objection}}
        body = json.dumps({**review, "response": response}).encode()
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


def serve_forever(port: int, certificates: Path) -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificates / "tls.crt", certificates / "tls.key")
    server = _Server(("127.0.0.1", port), _Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.serve_forever()
