"""What a kubeconfig's user shows to the API server, chosen and renewed as kubectl does it."""

import base64
import copy
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from kubernetes.client import Configuration
from kubernetes.config.kube_config import KubeConfigLoader

from moorage.base.problems import Json
from moorage.live.exec_plugin import LoginFailed, plugin_for
from moorage.model.access import one_context

_LEGAL_IN_HEADER_NAMES = "!#$&'*+^`|"
# The official loader shares temporary files between its instances.
_LOADING = threading.Lock()


@dataclass(frozen=True)
class Credentials:
    authorization: str = field(default="", repr=False)
    certificate: bytes = field(default=b"", repr=False)
    """A client certificate and its key, as PEM."""


class Login:
    """One user of a kubeconfig. Several threads may use it at once."""

    def __init__(self, user: Json, cluster: Json) -> None:
        self._user, self._cluster = user, cluster
        self._token = str(user.get("token") or "").strip()
        pair = pem(user, "client-certificate"), pem(user, "client-key")
        self._certificate = b"\n".join(pair) if pair[0] else b""
        written = self._token or self._certificate or user.get("tokenFile") or user.get("username")
        self._plugin = (
            plugin_for(user["exec"], cluster) if user.get("exec") and not written else None
        )
        self._provider = Configuration() if user.get("auth-provider") else None
        self._impersonation = list(_impersonation(user))

    def credentials(self, rejected: Credentials | None = None) -> Credentials:
        """The current ones. `rejected` are those that the server has just turned down."""
        if self._plugin:
            issued = self._plugin.issued(lambda each: _as_credentials(each) == rejected)
            return _as_credentials(issued)
        return Credentials(self._authorization(), self._certificate)

    def headers(self, credentials: Credentials) -> list[tuple[str, str]]:
        own = [("Authorization", credentials.authorization)] if credentials.authorization else []
        for name, value in (found := own + self._impersonation):
            # Left to http.client, the error would quote the value.
            if not value.isprintable():
                raise LoginFailed(f"its {name} header would hold a line break or control character")
        # http.client writes Latin-1, and the server reads UTF-8.
        return [(name, value.encode().decode("latin-1")) for name, value in found]

    def _authorization(self) -> str:
        user = self._user
        if user.get("tokenFile"):
            self._read_token_file(user["tokenFile"])
        if self._token:
            return f"Bearer {self._token}"
        if user.get("username"):
            pair = f"{user['username']}:{user.get('password') or ''}"
            return f"Basic {base64.b64encode(pair.encode()).decode()}"
        return self._from_provider(self._provider) if self._provider else ""

    def _read_token_file(self, path: str) -> None:
        """Read it for each request, since it rotates. The last token covers a gap."""
        try:
            self._token = Path(path).read_text(errors="replace").strip() or self._token
            reason = "it is empty"
        except OSError as error:
            reason = str(error.strerror)
        if not self._token:
            raise LoginFailed(f"there is no token in {path}: {reason}")

    def _from_provider(self, settings: Configuration) -> str:
        """Log in through an `auth-provider`, such as oidc, with the official client."""
        provider = self._user["auth-provider"]
        try:
            with _LOADING:
                if not settings.api_key:
                    user = {"auth-provider": copy.deepcopy(provider)}
                    own = one_context("own", {"server": self._cluster["server"]}, user)
                    KubeConfigLoader(own).load_and_set(settings)
                headers: Json = dict(settings.auth_settings())
                (found,) = headers.values()
        except Exception as error:
            # Only its type: the loader's messages quote the kubeconfig.
            raise LoginFailed(f"its auth-provider gave no token ({type(error).__name__})") from None
        return str(found["value"])


def pem(entry: Json, key: str) -> bytes:
    """A certificate or key of a kubeconfig, whether it is written out or named as a file."""
    if entry.get(f"{key}-data"):
        return base64.b64decode(entry[f"{key}-data"])
    return Path(entry[key]).read_bytes() if entry.get(key) else b""


def _as_credentials(status: Json) -> Credentials:
    token, certificate = status.get("token"), status.get("clientCertificateData")
    pair = f"{certificate}\n{status['clientKeyData']}" if certificate else ""
    return Credentials(f"Bearer {token}" if token else "", pair.encode())


def _impersonation(user: Json) -> Iterator[tuple[str, str]]:
    groups, extra = user.get("as-groups") or (), user.get("as-user-extra") or {}
    if not user.get("as"):
        if user.get("as-uid") or groups or extra:
            raise LoginFailed("as-uid, as-groups and as-user-extra need `as`")
        return
    yield "Impersonate-User", str(user["as"])
    if user.get("as-uid"):
        yield "Impersonate-Uid", str(user["as-uid"])
    yield from (("Impersonate-Group", str(group)) for group in groups)
    for key, values in extra.items():
        name = f"Impersonate-Extra-{quote(key, safe=_LEGAL_IN_HEADER_NAMES)}"
        yield from ((name, str(value)) for value in values)
