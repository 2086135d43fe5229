"""The stand-in's reads over HTTP on loopback, for the Azure SDK."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

from azure.core.credentials import AccessToken
from azure.core.pipeline.policies import SansIOHTTPPolicy

from moorage.live.aks.read import ArmReader
from moorage.model.aks.aks_config import AzureCredentials
from moorage.model.aks.sdk_types import API_VERSION
from sandbox.azure.arm import Arm
from sandbox.azure.schema import Json
from sandbox.azure.service import ArmError


class _Credential:
    """Its token is the client's id and secret, which is what the stand-in checks."""

    def __init__(self, who: AzureCredentials) -> None:
        self._login = json.dumps({"clientId": who.client_id, "clientSecret": who.client_secret})

    def get_token(self, *_: str, **__: Any) -> AccessToken:
        return AccessToken(self._login, 2**32)


class _PlainHttp(SansIOHTTPPolicy[Any, Any]):
    def on_request(self, request: Any) -> None:
        request.context["enforce_https"] = False


@contextmanager
def reader_of(arm: Arm) -> Iterator[ArmReader]:
    """moorage's reader with the real SDK, pointed at `arm`. It signs in nowhere."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            try:
                status, answer = 200, self.answer()
            except ArmError as error:
                status, answer = error.status, {"error": {"code": "Error", "message": str(error)}}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_POST = do_GET

        def answer(self) -> Json:
            target = urlsplit(self.path)
            if parse_qs(target.query).get("api-version") != [API_VERSION]:
                raise ArmError(400, "InvalidApiVersionParameter", "The provider reads at another.")
            if not target.path.lower().endswith("/managedclusters"):
                login = json.loads(self.headers["Authorization"].removeprefix("Bearer "))
                return arm.send(self.command, target.path, None, login)
            # One cluster a page, so that a reader which does not page loses some.
            page = int(parse_qs(target.query).get("page", ["0"])[0])
            inside = arm.clusters_in(target.path.partition("/providers/")[0])
            more = f"{url}{target.path}?page={page + 1}" if page + 1 < len(inside) else None
            return {"value": inside[page : page + 1], "nextLink": more}

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield ArmReader(
                _Credential, base_url=url, headers_policy=_PlainHttp(), use_env_settings=False
            )
        finally:
            server.shutdown()
