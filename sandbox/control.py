"""What a controller is made of: mirrors that watch objects, and loops that act on them."""

import logging
import queue
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from sandbox.api import Api, ApiError, Object, items
from sandbox.processes import SandboxError

K = TypeVar("K", bound=Hashable)
Listener = Callable[[Object | None, Object | None], None]
"""Called with an object before and after a change; None where it did not exist."""

log = logging.getLogger("sandbox")


class Mirror:
    """A copy of a collection, kept up to date by a watch until `stopped` is set."""

    def __init__(self, api: Api, url: str, stopped: threading.Event) -> None:
        self._api = api
        self._url = url
        self._stopped = stopped
        self._objects: dict[tuple[str, str], Object] = {}
        self._listeners: list[Listener] = []
        self._lock = threading.RLock()
        version = self._list()
        threading.Thread(target=self._follow, args=(version,), daemon=True).start()

    def listen(self, listener: Listener) -> None:
        """Report every object there is, then every change."""
        with self._lock:
            self._listeners.append(listener)
            for obj in self.all():
                listener(None, obj)

    def all(self) -> list[Object]:
        return list(self._objects.values())

    def get(self, name: str, namespace: str = "") -> Object | None:
        return self._objects.get((namespace, name))

    def _set(self, key: tuple[str, str], obj: Object | None) -> None:
        with self._lock:
            before = self._objects.get(key)
            if obj is None:
                self._objects.pop(key, None)
            else:
                self._objects[key] = obj
            if before != obj:
                for listener in self._listeners:
                    listener(before, obj)

    def _list(self) -> str:
        listing = self._api.request("GET", self._url)
        found = {_key(obj): obj for obj in items(listing)}
        for key in [*self._objects, *found]:
            self._set(key, found.get(key))
        return str(listing["metadata"]["resourceVersion"])

    def _follow(self, version: str) -> None:
        while not self._stopped.is_set():
            try:
                version = version or self._list()
                for change, obj in self._api.watch(self._url, version):
                    if self._stopped.is_set():
                        return
                    if change == "ERROR":
                        raise ApiError(obj["code"], obj["message"])
                    version = obj["metadata"]["resourceVersion"]
                    if change != "BOOKMARK":
                        self._set(_key(obj), None if change == "DELETED" else obj)
            except ApiError:
                version = ""
                self._stopped.wait(1)


def _key(obj: Object) -> tuple[str, str]:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


class Loop(Generic[K]):
    """Calls `reconcile` for each key that is added, one at a time, and again after a failure."""

    def __init__(self, reconcile: Callable[[K], None], stopped: threading.Event) -> None:
        self._reconcile = reconcile
        self._stopped = stopped
        self._queue: queue.SimpleQueue[K] = queue.SimpleQueue()
        self._waiting: set[K] = set()
        self._failures: dict[K, int] = {}
        self._retries: dict[K, threading.Timer] = {}
        threading.Thread(target=self._work, daemon=True).start()

    def add(self, key: K) -> None:
        if key not in self._waiting:
            self._waiting.add(key)
            self._queue.put(key)

    def _work(self) -> None:
        while not self._stopped.is_set():
            try:
                key = self._queue.get(timeout=1)
            except queue.Empty:
                continue
            self._waiting.discard(key)
            if retry := self._retries.pop(key, None):
                retry.cancel()
            try:
                self._reconcile(key)
            except Exception as error:
                self._retry(key, error)
            else:
                self._failures.pop(key, None)

    def _retry(self, key: K, error: Exception) -> None:
        failures = self._failures[key] = self._failures.get(key, 0) + 1
        expected = isinstance(error, SandboxError)
        level = logging.INFO if expected else logging.ERROR
        log.log(level, "%s: %s", key, error, exc_info=not expected)
        retry = self._retries[key] = threading.Timer(
            0.02 * 2 ** min(failures, 7), self.add, args=(key,)
        )
        retry.daemon = True
        retry.start()
