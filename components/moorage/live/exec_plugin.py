"""Run a kubeconfig's credential plugin, such as kubelogin, and keep its answer while it lasts."""

import json
import os
import subprocess
import threading
import time
from collections.abc import Callable
from datetime import datetime

from moorage.base.problems import Json
from moorage.kube.objects import dig, maps_at

EXTENSION = "client.authentication.k8s.io/exec"
# Long enough for a person to type a device code.
WAIT_SECONDS = 300
_CLUSTER_KEYS = (
    *("server", "tls-server-name", "insecure-skip-tls-verify", "certificate-authority-data"),
    *("proxy-url", "disable-compression"),
)


class LoginFailed(Exception):
    """Says why, in words that hold no credential."""


class Plugin:
    def __init__(self, config: Json, cluster: Json | None) -> None:
        self._config, self._cluster = config, cluster
        self._name = f"the credential plugin {config['command']}"
        self._lock = threading.Lock()
        self._status: Json = {}
        self._expires = 0.0
        self._failure: LoginFailed | None = None

    def issued(self, is_rejected: Callable[[Json], bool]) -> Json:
        """The plugin's `status`. It runs again once that has expired or was rejected."""
        earlier = self._failure
        with self._lock:
            # Those who waited for a run that failed do not each wait for another.
            if self._failure and self._failure is not earlier:
                raise LoginFailed(*self._failure.args)
            if time.time() >= self._expires or is_rejected(self._status):
                try:
                    self._status, self._expires = self._read(self._run())
                except LoginFailed as failure:
                    self._failure = failure
                    raise
            return self._status

    def _run(self) -> bytes:
        config = self._config
        mode = config.get("interactiveMode")
        interactive = mode != "Never" and os.isatty(0)
        if mode == "Always" and not interactive:
            raise LoginFailed(f"{self._name} needs a terminal (interactiveMode: Always)")
        spec = {"interactive": interactive} | ({"cluster": self._cluster} if self._cluster else {})
        request = {"apiVersion": config.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
        own = {each["name"]: str(each["value"]) for each in maps_at(config, "env")}
        try:
            # Its stderr is ours, so that a prompt is seen while it waits.
            done = subprocess.run(
                [config["command"], *map(str, config.get("args") or ())],
                env={**os.environ, **own, "KUBERNETES_EXEC_INFO": json.dumps(request)},
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                timeout=WAIT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise LoginFailed(f"{self._name} gave no answer in {WAIT_SECONDS} seconds") from None
        except OSError as error:
            hint = " ".join(str(config.get("installHint") or "").split()).rstrip(".")
            reason = f"{self._name} does not start: {error.strerror}"
            raise LoginFailed(f"{reason}. {hint}" if hint else reason) from None
        if done.returncode:
            raise LoginFailed(f"{self._name} failed with exit code {done.returncode}")
        return done.stdout

    def _read(self, output: bytes) -> tuple[Json, float]:
        """The status, and when it expires."""
        try:
            status = json.loads(output)["status"]
            paired = bool(status.get("clientCertificateData")) == bool(status.get("clientKeyData"))
            if paired and (status.get("token") or status.get("clientKeyData")):
                end = status.get("expirationTimestamp")
                return status, datetime.fromisoformat(end).timestamp() if end else float("inf")
        except (AttributeError, KeyError, TypeError, ValueError):
            pass
        raise LoginFailed(f"{self._name} printed no ExecCredential with a token or a certificate")


_PLUGINS: dict[str, Plugin] = {}


def plugin_for(config: Json, cluster: Json) -> Plugin:
    """One plugin for all clients that would run it alike, so that a person is asked once."""
    told = None
    if config.get("provideClusterInfo"):
        told = {key: cluster[key] for key in _CLUSTER_KEYS if key in cluster}
        for extension in maps_at(cluster, "extensions"):
            if extension.get("name") == EXTENSION:
                told["config"] = dig(extension, "extension")
    return _PLUGINS.setdefault(json.dumps([config, told], sort_keys=True), Plugin(config, told))
