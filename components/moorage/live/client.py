"""A small client for any kind of object. Several threads may use one at once."""

import builtins
import json
from typing import Any
from urllib.parse import quote, urlencode

import urllib3

from moorage.base.codes import Code
from moorage.base.json_text import as_yaml_safe_json
from moorage.base.problems import CannotRun, Json, Place, Problem
from moorage.kube.objects import Ref, dig
from moorage.live.exec_plugin import LoginFailed
from moorage.live.transport import ATTEMPTS, Transport

PAGE_SIZE = 500
_REHEARSAL = "?dryRun=All&fieldValidation=Strict"
_AUTHORIZATION = "authorization.k8s.io/v1"
_REVIEWS = f"/apis/{_AUTHORIZATION}/selfsubjectaccessreviews"
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_OTHER_FAILURE: tuple[Code, str] = ("api-error", "")
_REFUSALS: dict[int, tuple[Code, str]] = {
    401: ("cannot-log-in", "Log in again, or renew the credentials."),
    403: ("forbidden", "Grant this identity the permissions in docs/permissions.md."),
}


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
        try:
            self._transport = Transport(kubeconfig)
        except LoginFailed as failure:
            raise self._cannot_log_in(failure) from None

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
                if error.status != 410 or (restarts := restarts + 1) == ATTEMPTS:
                    raise
                items, token = [], ""
                continue
            items += page.get("items") or []
            if not (token := page["metadata"].get("continue", "")):
                return [{**item, "apiVersion": api_version, "kind": kind} for item in items]

    def list_version(self, ref: Ref) -> str:
        """Return the version from which `last_state` can follow objects like this one."""
        path = self._path(ref.api_version, ref.kind, ref.namespace)
        page = self._request("GET", f"{path}?limit=1", f"list {ref.kind} objects")
        return str(page["metadata"].get("resourceVersion", ""))

    def last_state(self, ref: Ref, since: str) -> Json | None:
        """Return an object as it last was after a version, also if it is gone. None if unknown."""
        query = {
            "watch": "true",
            "resourceVersion": since,
            "fieldSelector": f"metadata.name={ref.name}",
            "timeoutSeconds": "1",
        }
        path = self._path(ref.api_version, ref.kind, ref.namespace)
        response = self._send("GET", f"{path}?{urlencode(query)}", None, {})
        lines = response.data.splitlines() if response.status == 200 else []
        events = [json.loads(line) for line in lines]
        states = [event["object"] for event in events if event["type"] != "ERROR"]
        return states[-1] if states else None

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

    def amend(self, ref: Ref, merge_patch: Json, *, dry_run: bool = False) -> Json:
        return self.patch(ref.api_version, ref.kind, ref.name, ref.namespace, merge_patch, dry_run)

    def remove(self, seen: Json | None, *, dry_run: bool = False, orphans: bool = False) -> None:
        """Delete an object that was read, if any, and never a later one of the same name."""
        if seen is None:
            return
        ref, uid = Ref.of(seen), seen["metadata"]["uid"]
        # A Job's pods are orphaned unless the policy is named.
        policy = "Orphan" if orphans else "Background"
        options: Json = {"propagationPolicy": policy, "preconditions": {"uid": uid}}
        options |= {"dryRun": ["All"]} if dry_run else {}
        path = self._path(ref.api_version, ref.kind, ref.namespace, ref.name)
        try:
            self._unless_missing("DELETE", path, ref.kind, options)
        except ApiError as error:
            if error.status != 409:
                raise
            message = f"{ref} in {self.name} is another object than the one that was to go."
            fix = "It was not deleted. Run the preview again."
            problem = Problem("changed-during-run", str(ref), self._place, message, fix)
            raise ApiError(error.status, problem, error.answer) from None

    def remove_unless_changed(self, seen: Json) -> None:
        """Delete an object only if nobody has written it since it was read."""
        ref = Ref.of(seen)
        options = {"preconditions": {"resourceVersion": seen["metadata"]["resourceVersion"]}}
        path = self._path(ref.api_version, ref.kind, ref.namespace, ref.name)
        try:
            self._unless_missing("DELETE", path, ref.kind, options)
        except ApiError as error:
            if error.status != 409:
                raise

    def may(self, verb: str, ref: Ref) -> bool:
        """Whether the server authorizes this identity to do that. Admission has no say in it."""
        resource = self._resource(ref.api_version, ref.kind)
        group, _, version = ref.api_version.rpartition("/")
        asked = {"verb": verb, "group": group, "version": version, "resource": resource["name"]}
        asked |= {"name": ref.name, "namespace": ref.namespace if resource["namespaced"] else ""}
        review = {"apiVersion": _AUTHORIZATION, "kind": "SelfSubjectAccessReview"}
        answer = self.post(_REVIEWS, review | {"spec": {"resourceAttributes": asked}})
        return dig(answer, "status", "allowed") is True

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
        self,
        api_version: str,
        kind: str,
        name: str,
        namespace: str | None,
        merge_patch: Json,
        dry_run: bool = False,
    ) -> Json:
        path = self._path(api_version, kind, namespace, name) + (_REHEARSAL if dry_run else "")
        headers = {"Content-Type": "application/merge-patch+json"}
        return self._request("PATCH", path, f"patch {kind} {name}", merge_patch, headers)

    def apply(self, body: Json, manager: str, dry_run: bool = False) -> Json:
        """Server-side apply, taking over the fields of other managers."""
        meta = body["metadata"]
        path = self._path(body["apiVersion"], body["kind"], meta.get("namespace"), meta["name"])
        headers = {"Content-Type": "application/apply-patch+yaml"}
        url = f"{path}{_REHEARSAL + '&' if dry_run else '?'}fieldManager={manager}&force=true"
        return self._request("PATCH", url, f"apply {body['kind']}", body, headers)

    def _unless_missing(
        self, method: str, path: str, kind: str, body: Json | None = None
    ) -> Json | None:
        try:
            return self._request(method, path, f"{method.lower()} {kind}", body)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def _kinds(self, api_version: str) -> dict[str, Json]:
        if (kinds := self._resources.get(api_version)) is None:
            found = self._unless_missing("GET", _root(api_version), api_version)
            if found is None:
                return {}
            kinds = self._resources[api_version] = {
                each["kind"]: each for each in found["resources"] if "/" not in each["name"]
            }
        return kinds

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
        # The server reads the body of an apply as YAML.
        text = None if body is None else as_yaml_safe_json(body).encode()
        repeatable = method in ("GET", "PUT", "DELETE") or _REHEARSAL in path or path == _REVIEWS
        try:
            return self._transport.send(method, path, text, sent, repeatable)
        except LoginFailed as failure:
            raise self._cannot_log_in(failure) from None
        except urllib3.exceptions.HTTPError as error:
            cause: BaseException = getattr(error, "reason", None) or error
            server = self._transport.server
            message = f"Cannot reach {self.name} at {server}: {cause.__cause__ or cause}."
            fix = "Check the route to it and its kubeconfig."
            raise CannotRun(Problem("unreachable", self.name, self._place, message, fix)) from None

    def _cannot_log_in(self, failure: LoginFailed) -> CannotRun:
        message = f"Cannot log in to {self.name}: {failure}."
        fix = "Check that kubectl can."
        return CannotRun(Problem("cannot-log-in", self.name, self._place, message, fix))


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
