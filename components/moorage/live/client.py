"""A small client for any kind of object, on the official one's authentication and transport."""

import builtins
import copy
import json
import logging
import threading
from typing import Any
from urllib.parse import quote, urlencode

import urllib3
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject
from kubernetes.config.kube_config import KubeConfigLoader

from moorage.base.codes import Code
from moorage.base.problems import CannotRun, Json, Place, Problem
from moorage.kube.objects import Ref

PAGE_SIZE = 500
_TIMEOUT = urllib3.Timeout(connect=10, read=60)
_ATTEMPTS = 6
_REHEARSAL = "?dryRun=All&fieldValidation=Strict"
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_OTHER_FAILURE: tuple[Code, str] = ("api-error", "")
_REFUSALS: dict[int, tuple[Code, str]] = {
    401: ("cannot-log-in", "Log in again, or renew the credentials."),
    403: ("forbidden", "Grant this identity the permissions in docs/permissions.md."),
}
# The loader shares temporary files between clients, and reports through the root logger.
_LOADING = threading.Lock()


class _Retry(urllib3.Retry):
    def is_retry(self, method: str, status_code: int, has_retry_after: bool = False) -> bool:
        """A throttled request was not carried out, so any method may be sent again."""
        return status_code == 429


class ApiError(CannotRun):
    def __init__(self, status: int, problem: Problem, answer: Json | None = None) -> None:
        super().__init__(problem)
        self.status = status
        self.answer = answer or {}
        """The server's Status object."""


class Client:
    def __init__(self, kubeconfig: Json, name: str, place: Place | None = None) -> None:
        self.name = name
        self._place = place
        self._resources: dict[str, dict[str, Json]] = {}
        self._settings = self._load(kubeconfig)
        self._pool = RESTClientObject(self._settings).pool_manager

    def serves(self, api_version: str, kind: str) -> bool:
        return kind in self._kinds(api_version)

    def require_kubernetes(self) -> None:
        """Raise for a server that serves no kinds, which would look like an empty cluster."""
        if not self.serves("v1", "Namespace"):
            message = f"{self.name} does not answer as a Kubernetes API server."
            fix = "Check the server in its kubeconfig."
            raise CannotRun(Problem("not-kubernetes", self.name, self._place, message, fix))

    def namespaced(self, api_version: str, kind: str) -> bool:
        return bool(self._resource(api_version, kind)["namespaced"])

    def list(
        self,
        api_version: str,
        kind: str,
        namespace: str | None = None,
        labels: str | None = None,
        *,
        metadata_only: bool = False,
    ) -> builtins.list[Json]:
        path = self._path(api_version, kind, namespace)
        query = {"limit": str(PAGE_SIZE), **({"labelSelector": labels} if labels else {})}
        headers = {"Accept": _METADATA_ONLY} if metadata_only else {}
        items: builtins.list[Json] = []
        token, restarts = "", 0
        while True:
            try:
                url = f"{path}?{urlencode(query | ({'continue': token} if token else {}))}"
                page = self._request("GET", url, f"list {kind} objects", headers=headers)
            except ApiError as error:
                # An expired token: pages of two moments could miss an object, so start over.
                if error.status != 410 or (restarts := restarts + 1) == _ATTEMPTS:
                    raise
                items, token = [], ""
                continue
            items += page.get("items") or []
            if not (token := page["metadata"].get("continue", "")):
                return [{**item, "apiVersion": api_version, "kind": kind} for item in items]

    def get(
        self, api_version: str, kind: str, name: str, namespace: str | None = None
    ) -> Json | None:
        return self._unless_missing("GET", self._path(api_version, kind, namespace, name), kind)

    def fetch(self, path: str) -> Json | None:
        """Get any path, such as one of API discovery. None if it is not there."""
        return self._unless_missing("GET", path, path)

    def post(self, path: str, body: Json) -> Json:
        return self._request("POST", path, f"create {body['kind']}", body)

    def read(self, ref: Ref) -> Json | None:
        return self.get(ref.api_version, ref.kind, ref.name, ref.namespace)

    def amend(self, ref: Ref, merge_patch: Json) -> Json:
        return self.patch(ref.api_version, ref.kind, ref.name, ref.namespace, merge_patch)

    def remove(self, ref: Ref) -> None:
        self.delete(ref.api_version, ref.kind, ref.name, ref.namespace)

    def create(self, body: Json, dry_run: bool = False) -> Json:
        path = self._path(body["apiVersion"], body["kind"], body["metadata"].get("namespace"))
        return self._request(
            "POST", path + _REHEARSAL if dry_run else path, f"create {body['kind']}", body
        )

    def replace(self, body: Json, dry_run: bool = False) -> Json:
        meta = body["metadata"]
        path = self._path(body["apiVersion"], body["kind"], meta.get("namespace"), meta["name"])
        return self._request(
            "PUT", path + _REHEARSAL if dry_run else path, f"update {body['kind']}", body
        )

    def patch(
        self, api_version: str, kind: str, name: str, namespace: str | None, merge_patch: Json
    ) -> Json:
        path = self._path(api_version, kind, namespace, name)
        headers = {"Content-Type": "application/merge-patch+json"}
        return self._request("PATCH", path, f"patch {kind} {name}", merge_patch, headers)

    def apply(self, body: Json, manager: str, dry_run: bool = False) -> Json:
        """Server-side apply, taking over the fields of other managers."""
        meta = body["metadata"]
        path = self._path(body["apiVersion"], body["kind"], meta.get("namespace"), meta["name"])
        headers = {"Content-Type": "application/apply-patch+yaml"}
        url = f"{path}{_REHEARSAL + '&' if dry_run else '?'}fieldManager={manager}&force=true"
        return self._request("PATCH", url, f"apply {body['kind']}", body, headers)

    def delete(self, api_version: str, kind: str, name: str, namespace: str | None = None) -> None:
        # A Job's pods are orphaned unless the policy is named.
        path = f"{self._path(api_version, kind, namespace, name)}?propagationPolicy=Background"
        self._unless_missing("DELETE", path, kind)

    def _unless_missing(self, method: str, path: str, kind: str) -> Json | None:
        try:
            return self._request(method, path, f"{method.lower()} {kind}")
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def _kinds(self, api_version: str) -> dict[str, Json]:
        if api_version not in self._resources:
            found = self._unless_missing("GET", _root(api_version), api_version)
            if found is None:
                return {}
            self._resources[api_version] = {
                each["kind"]: each for each in found["resources"] if "/" not in each["name"]
            }
        return self._resources[api_version]

    def _resource(self, api_version: str, kind: str) -> Json:
        if resource := self._kinds(api_version).get(kind):
            return resource
        # Its CRD may be on the way.
        self._resources.pop(api_version, None)
        message = f"{self.name} does not serve {kind} in {api_version}."
        raise ApiError(
            404,
            Problem(
                "kind-not-served",
                self.name,
                self._place,
                message,
                "Check the name, or install its CRD.",
            ),
        )

    def _path(self, api_version: str, kind: str, namespace: str | None, name: str = "") -> str:
        resource = self._resource(api_version, kind)
        scope = ["namespaces", namespace] if namespace and resource["namespaced"] else []
        parts = [*scope, resource["name"], *([name] if name else [])]
        return "/".join([_root(api_version), *(quote(part, safe="") for part in parts)])

    def _request(
        self, method: str, path: str, action: str, body: Json | None = None, headers: Any = None
    ) -> Json:
        response = self._send(method, path, body, headers or {})
        try:
            answer = json.loads(response.data)
        except ValueError:
            answer = None
        if response.status < 300 and isinstance(answer, dict):
            return answer
        reason = answer.get("message", "") if isinstance(answer, dict) else "not an API answer"
        message = f"Cannot {action} in {self.name} ({response.status}): {reason}."
        code, fix = _REFUSALS.get(response.status, _OTHER_FAILURE)
        problem = Problem(code, self.name, self._place, message, fix)
        raise ApiError(response.status, problem, answer if isinstance(answer, dict) else None)

    def _send(self, method: str, path: str, body: Json | None, headers: dict[str, str]) -> Any:
        sent = {"Accept": "application/json", "Content-Type": "application/json", **headers}
        sent["User-Agent"] = "moorage"
        sent |= {auth["key"]: auth["value"] for auth in self._settings.auth_settings().values()}
        try:
            return self._pool.request(
                method,
                self._settings.host.rstrip("/") + path,
                body=None if body is None else json.dumps(body),
                headers=sent,
                timeout=_TIMEOUT,
                retries=_Retry(
                    total=None,
                    connect=1,
                    read=1,
                    other=1,
                    status=_ATTEMPTS - 1,
                    backoff_factor=0.1,
                    retry_after_max=30,
                    raise_on_status=False,
                ),
                redirect=False,
            )
        except urllib3.exceptions.HTTPError as error:
            cause: BaseException = getattr(error, "reason", None) or error
            message = (
                f"Cannot reach {self.name} at {self._settings.host}: {cause.__cause__ or cause}."
            )
            fix = "Check the route to it and its kubeconfig."
            raise CannotRun(Problem("unreachable", self.name, self._place, message, fix)) from None

    def _load(self, kubeconfig: Json) -> Any:
        settings = Configuration()
        failures = _Failures()
        with _LOADING:
            logging.getLogger().addHandler(failures)
            try:
                KubeConfigLoader(copy.deepcopy(kubeconfig)).load_and_set(settings)
            except Exception as error:
                # Only its type: the loader's messages quote the kubeconfig.
                failures.messages.append(f"the kubeconfig is not valid ({type(error).__name__})")
            finally:
                logging.getLogger().removeHandler(failures)
        if failures.messages:
            message = f"Cannot log in to {self.name}: {failures.messages[0]}."
            raise CannotRun(
                Problem("cannot-log-in", self.name, self._place, message, "Check that kubectl can.")
            )
        return settings


class _Failures(logging.Handler):
    """The official client only logs a failed exec plugin, and then goes on anonymously."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.messages: builtins.list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == threading.get_ident():
            self.messages.append(record.getMessage().strip())


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
