"""What else runs in a real cluster: a mutating webhook, a denying policy, a quota, a controller.

Each acts in one namespace, from `with` to its end.
"""

import base64
import json
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import jsonpatch

from sandbox.api import ApiError, Object, dig, encode, new
from sandbox.certificates import issue
from sandbox.cluster import LOOPBACK, Cluster
from sandbox.processes import wait_for

Mutation = Callable[[Object], None]
_ADMISSION = "admissionregistration.k8s.io/v1"
_WORKLOADS = {
    "apiGroups": ["apps", "batch"],
    "apiVersions": ["v1"],
    "operations": ["CREATE", "UPDATE"],
    "resources": ["deployments", "statefulsets", "daemonsets", "cronjobs"],
}
_PROBE = "sandbox-probe"


def add_requests(body: Object) -> None:
    """Give each container a request for CPU, as AKS Deployment Safeguards does."""
    template = dig(body, "spec", "template") or dig(body, "spec", "jobTemplate", "spec", "template")
    for container in dig(template, "spec", "containers") or ():
        container.setdefault("resources", {}).setdefault("requests", {}).setdefault("cpu", "100m")


def deny(_: Object) -> None:
    raise ApiError(403, "no write today")


@contextmanager
def mutating_webhook(
    cluster: Cluster,
    namespace: str,
    mutate: Mutation = add_requests,
    in_dry_runs: bool = True,
    also: Object | None = None,
) -> Iterator[None]:
    """`mutate` edits each workload that is created or updated, or raises ApiError to deny it.

    `also` has the `apiGroups`, `apiVersions` and `resources` of more to admit.
    """
    asked = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            asked.set()
            acts = in_dry_runs or not request["dryRun"]
            answer = _admit(request["object"], mutate) if acts else {"allowed": True}
            data = json.dumps(review | {"response": {"uid": request["uid"], **answer}}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    ca = issue("webhook-ca")
    pair, tls = issue("webhook", ca, hosts=[LOOPBACK]), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cluster.save("webhook.pem", pair.certificate + pair.key))
    ThreadingHTTPServer.request_queue_size = 64
    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        hook = {
            "name": "safeguards.example.org",
            "clientConfig": {
                "url": f"https://{LOOPBACK}:{server.server_port}",
                "caBundle": encode(ca.certificate),
            },
            "rules": [_WORKLOADS, *([_WORKLOADS | also] if also else [])],
            "namespaceSelector": _only(namespace),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        try:
            with _holding(
                cluster, new(_ADMISSION, "MutatingWebhookConfiguration", namespace, webhooks=[hook])
            ):
                wait_for("the webhook", lambda: _probe(cluster, namespace) or asked.is_set())
                yield
            wait_for("the webhook to go", lambda: not _is_asked(cluster, namespace, asked))
        finally:
            server.shutdown()


@contextmanager
def denying_policy(cluster: Cluster, namespace: str, message: str) -> Iterator[None]:
    """Forbid the tag `latest` in Deployments, with status 403 as Gatekeeper has it."""
    rule = "object.spec.template.spec.containers.all(c, !c.image.endsWith(':latest'))"
    spec = {
        "matchConstraints": {
            "resourceRules": [_WORKLOADS | {"resources": ["deployments"]}],
            "namespaceSelector": _only(namespace),
        },
        "validations": [{"expression": rule, "message": message, "reason": "Forbidden"}],
    }
    policy = new(_ADMISSION, "ValidatingAdmissionPolicy", namespace, spec=spec)
    denies = {"policyName": namespace, "validationActions": ["Deny"]}
    with _holding(
        cluster, policy, new(_ADMISSION, "ValidatingAdmissionPolicyBinding", namespace, spec=denies)
    ):
        wait_for("the policy", lambda: _probe(cluster, namespace))
        yield


@contextmanager
def quota(cluster: Cluster, namespace: str, hard: dict[str, str]) -> Iterator[None]:
    body = new("v1", "ResourceQuota", "limits", namespace, spec={"hard": hard})
    with _holding(cluster, body):
        wait_for("the quota", lambda: dig(cluster.read(body), "status", "used"))
        yield


@contextmanager
def controller(cluster: Cluster, manager: str, body: Object, patch: Object) -> Iterator[None]:
    """Keep the fields of a merge patch on one object, under a field manager of its own."""
    url, stopped = f"{cluster.url(body)}?fieldManager={manager}", threading.Event()

    def write() -> None:
        cluster.machinery.request("PATCH", url, patch, "application/merge-patch+json")

    def keep() -> None:
        while not stopped.wait(1):
            with suppress(ApiError):
                write()

    write()
    thread = threading.Thread(target=keep, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def _admit(body: Object, mutate: Mutation) -> Object:
    changed = json.loads(json.dumps(body))
    try:
        mutate(changed)
    except ApiError as denial:
        return {"allowed": False, "status": {"code": denial.status, "message": str(denial)}}
    patch = base64.b64encode(jsonpatch.make_patch(body, changed).to_string().encode()).decode()
    return {"allowed": True, "patchType": "JSONPatch", "patch": patch}


@contextmanager
def _holding(cluster: Cluster, *bodies: Object) -> Iterator[None]:
    try:
        for body in bodies:
            cluster.machinery.create(body)
        yield
    finally:
        for body in bodies:
            cluster.machinery.delete(body)


def _only(namespace: str) -> Object:
    return {"matchLabels": {"kubernetes.io/metadata.name": namespace}}


def _is_asked(cluster: Cluster, namespace: str, asked: threading.Event) -> bool:
    asked.clear()
    _probe(cluster, namespace)
    return asked.is_set()


def _probe(cluster: Cluster, namespace: str) -> bool:
    """Whether a dry run is denied. An API server takes a moment to load a new rule."""
    own = {"app": _PROBE}
    pod = {
        "metadata": {"labels": own},
        "spec": {"containers": [{"name": "a", "image": "a:latest"}]},
    }
    body = new(
        "apps/v1",
        "Deployment",
        _PROBE,
        namespace,
        spec={"selector": {"matchLabels": own}, "template": pod},
    )
    try:
        cluster.machinery.request("POST", f"{cluster.url(body, named=False)}?dryRun=All", body)
    except ApiError as error:
        return error.status == 403
    return False
