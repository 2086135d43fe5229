"""A small client for Kubernetes API servers. Objects are plain dicts."""

import base64
import builtins
import json
import ssl
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

import urllib3
import yaml

from sandbox.processes import SandboxError

Object = dict[str, Any]

# A server answers 429 while it fills its cache of a kind. Nothing else is tried again.
_BUSY = urllib3.Retry(
    total=None,
    connect=0,
    read=0,
    other=0,
    status=30,
    status_forcelist=[429],
    allowed_methods=None,
    backoff_factor=0.05,
    backoff_max=1,
    respect_retry_after_header=False,
)


class ApiError(SandboxError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status; 0 if there was no answer."""


def encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def decode(text: str) -> str:
    return base64.b64decode(text).decode()


def dig(value: Any, *path: str) -> Any:
    """The value at a path of keys, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


@dataclass(frozen=True)
class Access:
    """An API server's address and one user's credentials. Certificates and keys are PEM."""

    server: str
    ca: str
    token: str = ""
    certificate: str = ""
    key: str = ""
    server_name: str = ""

    @classmethod
    def from_kubeconfig(cls, text: str) -> "Access":
        """Read a kubeconfig with one context and embedded credentials."""
        config = yaml.safe_load(text)
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        return cls(
            server=cluster["server"],
            ca=decode(cluster["certificate-authority-data"]),
            token=user.get("token", ""),
            certificate=decode(user.get("client-certificate-data", "")),
            key=decode(user.get("client-key-data", "")),
            server_name=cluster.get("tls-server-name", ""),
        )


def kubeconfig(contexts: dict[str, Access]) -> str:
    config: Object = {"apiVersion": "v1", "kind": "Config", "current-context": next(iter(contexts))}
    for name, access in contexts.items():
        cluster = {
            "server": access.server,
            "certificate-authority-data": encode(access.ca),
            "tls-server-name": access.server_name,
        }
        user = {
            "token": access.token,
            "client-certificate-data": encode(access.certificate),
            "client-key-data": encode(access.key),
        }
        context = {"cluster": name, "user": name}
        for part, fields in (("cluster", cluster), ("user", user), ("context", context)):
            given = {key: value for key, value in fields.items() if value}
            config.setdefault(f"{part}s", []).append({"name": name, part: given})
    return yaml.safe_dump(config)


def path(api_version: str, plural: str, name: str = "", namespace: str | None = None) -> str:
    root = "/apis" if "/" in api_version else "/api"
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{root}/{api_version}{scope}/{plural}/{quote(name)}".rstrip("/")


class Api:
    def __init__(self, access: Access, manager: str = "kubectl") -> None:
        """`manager` is the name under which a server records the fields that this client writes."""
        self.access, self.manager = access, manager
        tls = ssl.create_default_context(cadata=access.ca)
        # Go's clients, which the real parts use, do not ask for key identifiers.
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if access.certificate:
            with tempfile.NamedTemporaryFile("w") as pair:
                pair.write(f"{access.certificate}\n{access.key}")
                pair.flush()
                tls.load_cert_chain(pair.name)
        self._headers = {"User-Agent": manager}
        self._headers |= {"Authorization": f"Bearer {access.token}"} if access.token else {}
        self._pool = urllib3.PoolManager(
            ssl_context=tls, server_hostname=access.server_name or None, maxsize=16, retries=_BUSY
        )
        self._plurals: dict[tuple[str, str], str] = {}

    def request(
        self, method: str, url: str, body: object = None, media: str = "application/json"
    ) -> Object:
        headers = {**self._headers, "Content-Type" if body is not None else "Accept": media}
        data = None if body is None else json.dumps(body).encode()
        try:
            response = self._pool.request(
                method, self.access.server + url, body=data, headers=headers, timeout=60
            )
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"{method} {self.access.server}{url}: {error}") from None
        is_json = "json" in response.headers.get("Content-Type", "")
        answer: Object = response.json() if is_json else {"message": response.data.decode()}
        if response.status >= 400:
            raise ApiError(response.status, answer.get("message", f"{method} {url} failed"))
        return answer

    def answers(self, url: str) -> bool:
        try:
            self.request("GET", url)
        except ApiError:
            return False
        return True

    def get(
        self, api_version: str, plural: str, name: str, namespace: str | None = None
    ) -> Object | None:
        return self._unless_absent("GET", path(api_version, plural, name, namespace))

    def list(
        self, api_version: str, plural: str, namespace: str | None = None
    ) -> builtins.list[Object]:
        return items(self.request("GET", path(api_version, plural, namespace=namespace)))

    def read(self, obj: Object) -> Object | None:
        """The live object with the same apiVersion, kind, namespace and name."""
        return self._unless_absent("GET", self.url(obj))

    def create(self, obj: Object) -> Object:
        return self.request("POST", self.url(obj, named=False), obj)

    def ensure(self, obj: Object) -> Object:
        """Create the object unless it exists."""
        return self.read(obj) or self.create(obj)

    def replace(self, obj: Object, subresource: str = "") -> Object:
        return self.request("PUT", self.url(obj) + subresource, obj)

    def patch(self, obj: Object, changes: Object, subresource: str = "") -> Object:
        return self.request(
            "PATCH", self.url(obj) + subresource, changes, "application/merge-patch+json"
        )

    def apply(self, obj: Object) -> Object:
        url = f"{self.url(obj)}?fieldManager={self.manager}&force=true"
        return self.request("PATCH", url, obj, "application/apply-patch+yaml")

    def delete(self, obj: Object) -> None:
        self._unless_absent("DELETE", f"{self.url(obj)}?propagationPolicy=Background")

    def watch(self, url: str, version: str) -> Iterator[tuple[str, Object]]:
        query = urlencode({"watch": 1, "resourceVersion": version, "allowWatchBookmarks": "true"})
        full = f"{self.access.server}{url}{'&' if '?' in url else '?'}{query}"
        try:
            response = self._pool.request("GET", full, headers=self._headers, preload_content=False)
            if response.status != 200:
                raise ApiError(response.status, response.data.decode())
            pending = b""
            for chunk in response.read_chunked():
                *lines, pending = (pending + chunk).split(b"\n")
                for event in map(json.loads, lines):
                    yield event["type"], event["object"]
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"watching {url}: {error}") from None

    def resources(self) -> builtins.list[Object]:
        """Every served resource: apiVersion, kind, plural, verbs, and whether it is preferred."""
        media = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
        return [
            {
                "apiVersion": f"{group['metadata'].get('name', '')}/{api['version']}".lstrip("/"),
                "kind": resource["responseKind"]["kind"],
                "plural": resource["resource"],
                "verbs": resource["verbs"],
                "preferred": position == 0,
            }
            for root in ("/api", "/apis")
            for group in self.request("GET", root, media=media)["items"]
            for position, api in enumerate(group["versions"])
            for resource in api.get("resources", [])
        ]

    def plural(self, api_version: str, kind: str) -> str:
        if (api_version, kind) not in self._plurals:
            for resource in self.request("GET", path(api_version, ""))["resources"]:
                if "/" not in resource["name"]:
                    self._plurals[api_version, resource["kind"]] = resource["name"]
        if (api_version, kind) not in self._plurals:
            raise ApiError(404, f"{self.access.server} does not serve {api_version} {kind}")
        return self._plurals[api_version, kind]

    def url(self, obj: Object, named: bool = True) -> str:
        plural = self.plural(obj["apiVersion"], obj["kind"])
        name = obj["metadata"]["name"] if named else ""
        return path(obj["apiVersion"], plural, name, obj["metadata"].get("namespace"))

    def _unless_absent(self, method: str, url: str) -> Object | None:
        try:
            return self.request(method, url)
        except ApiError as error:
            if error.status == 404:
                return None
            raise


def items(listing: Object) -> list[Object]:
    """The objects of a list, with the apiVersion and kind that the server leaves out."""
    kind = listing["kind"].removesuffix("List")
    return [{"apiVersion": listing["apiVersion"], "kind": kind, **o} for o in listing["items"]]


def new(api_version: str, kind: str, name: str, namespace: str = "", **fields: Any) -> Object:
    """An object. `metadata`, if given, is added to the name and namespace."""
    place = {"name": name, "namespace": namespace} if namespace else {"name": name}
    metadata = {**place, **fields.pop("metadata", {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}
