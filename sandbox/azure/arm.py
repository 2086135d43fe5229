"""Azure Resource Manager as files in a folder, shared by the plugin's processes and by tests."""

import base64
import copy
import fcntl
import hashlib
import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from sandbox.azure import schema, service
from sandbox.azure.schema import Json
from sandbox.azure.service import ArmError, OperationFailed

_PATH = re.compile(r"(.*/managedClusters/[^/]+)(?:/agentPools/([^/]+)|/\w+)?", re.IGNORECASE)
# Long enough for two writes that Pulumi starts together to collide.
_OPERATION_SECONDS = 0.1


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: Json | None
    client_id: str | None
    status: int

    @property
    def pool(self) -> str | None:
        return _split(self.path)[1]


class Arm:
    def __init__(self, store: Path) -> None:
        self.store = store
        store.mkdir(parents=True, exist_ok=True)

    @cached_property
    def schema(self) -> Json:
        return schema.load(self.store)

    def add(
        self, cluster: Json, kubeconfig: str | None = None, login: tuple[str, str] | None = None
    ) -> None:
        """A running cluster, as raw ARM JSON.

        Without `kubeconfig`, asking for one is forbidden. With `login`, only that client id and
        secret are let in.
        """
        self._save(cluster["id"], {"cluster": cluster, "kubeconfig": kubeconfig, "login": login})

    def cluster(self, cluster_id: str) -> Json | None:
        entry = self._load(cluster_id)
        return entry["cluster"] if entry else None

    def clusters_in(self, scope: str) -> list[Json]:
        """Those of a subscription or a resource group, by id."""
        entries = (json.loads(path.read_text()) for path in self.store.glob("*.cluster"))
        clusters = sorted((entry["cluster"] for entry in entries), key=lambda each: each["id"])
        return [each for each in clusters if each["id"].lower().startswith(f"{scope.lower()}/")]

    @contextmanager
    def portal(self, cluster_id: str, after_next_write: bool = False) -> Iterator[Json]:
        """Change a cluster behind Pulumi's back: at once, or in the middle of the next run."""
        entry = self._load(cluster_id)
        assert entry, f"there is no cluster {cluster_id}"
        edited = copy.deepcopy(entry["cluster"])
        yield edited
        if after_next_write:
            entry["pending_pools"] = edited["properties"]["agentPoolProfiles"]
        else:
            entry["cluster"] = edited
        self._save(cluster_id, entry)

    def fail_next_write(self, cluster_id: str) -> None:
        """Accept the next PUT, and then fail its operation."""
        self._save(cluster_id, {**(self._load(cluster_id) or {}), "fails": True})

    def requests(self, cluster_id: str | None = None) -> list[Request]:
        """Every request about a cluster or its pools, in order."""
        log = self.store / "requests.jsonl"
        lines = log.read_text().splitlines() if log.exists() else []
        sent = [Request(**json.loads(line)) for line in lines]
        return [r for r in sent if not cluster_id or _split(r.path)[0] == cluster_id.lower()]

    def writes(self, cluster_id: str | None = None) -> list[Request]:
        return [each for each in self.requests(cluster_id) if each.method in ("PUT", "DELETE")]

    def send(
        self, method: str, path: str, body: Json | None = None, login: Json | None = None
    ) -> Json:
        login, status = login or {}, 200
        try:
            if method in ("GET", "POST"):
                return self._read(method, path, login)
            with self._operation(_split(path)[0]):
                return self._write(path, body, login)
        except ArmError as error:
            status = error.status
            raise
        finally:
            request = Request(method, path, body, login.get("clientId"), status)
            with (self.store / "requests.jsonl").open("a") as log:
                fcntl.flock(log, fcntl.LOCK_EX)
                log.write(json.dumps(asdict(request)) + "\n")

    def _read(self, method: str, path: str, login: Json) -> Json:
        cluster_id, pool = _split(path)
        entry = self._admitted(cluster_id, login)
        cluster: Json = entry["cluster"]
        if method == "POST":
            if not entry["kubeconfig"]:
                raise ArmError(403, "AuthorizationFailed", "The client may not list credentials.")
            encoded = base64.b64encode(entry["kubeconfig"].encode()).decode()
            return {"kubeconfigs": [{"name": "clusterUser", "value": encoded}]}
        if pool is None:
            return cluster
        if (profile := service.pools_of(cluster).get(pool)) is None:
            raise ArmError(404, "NotFound", f"The agent pool {pool} was not found.")
        return {
            "id": f"{cluster['id']}/agentPools/{pool}",
            "name": pool,
            "properties": {key: value for key, value in profile.items() if key != "name"},
        }

    def _write(self, path: str, body: Json | None, login: Json) -> Json:
        cluster_id, pool = _split(path)
        entry = self._admitted(cluster_id, login)
        cluster = entry["cluster"]
        if body is None and pool is None:
            self._file(cluster_id).unlink()
            return {}
        service.require_idle(cluster)
        if pool and body:
            service.put_pool(cluster, pool, body["properties"], self.schema[schema.POOL]["inputs"])
        elif pool:
            service.delete_pool(cluster, pool)
        elif body:
            service.put_cluster(cluster, body, self.schema[schema.CLUSTER]["inputs"])
        if pools := entry.pop("pending_pools", None):
            cluster["properties"]["agentPoolProfiles"] = pools
        if fails := body and entry.pop("fails", False):
            written = service.pools_of(cluster)[pool] if pool else cluster["properties"]
            written["provisioningState"] = "Failed"
        self._save(cluster_id, entry)
        answer = self._read("GET", path, login) if body else {}
        if fails:
            raise OperationFailed(answer)
        return answer

    @contextmanager
    def _operation(self, cluster_id: str) -> Iterator[None]:
        with self._file(cluster_id).with_suffix(".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ArmError(409, "OperationNotAllowed", "Another operation runs.") from None
            time.sleep(_OPERATION_SECONDS)
            yield

    def _admitted(self, cluster_id: str, login: Json) -> Json:
        if (entry := self._load(cluster_id)) is None:
            raise ArmError(404, "ResourceNotFound", f"The resource {cluster_id} was not found.")
        if entry["login"] and entry["login"] != [login.get("clientId"), login.get("clientSecret")]:
            raise ArmError(403, "AuthorizationFailed", "The client has no role in this scope.")
        return entry

    def _file(self, cluster_id: str) -> Path:
        digest = hashlib.sha256(cluster_id.lower().encode()).hexdigest()
        return self.store / f"{digest[:16]}.cluster"

    def _load(self, cluster_id: str) -> Json | None:
        path = self._file(cluster_id)
        return json.loads(path.read_text()) if path.exists() else None

    def _save(self, cluster_id: str, entry: Json) -> None:
        draft = self._file(cluster_id).with_suffix(".draft")
        draft.write_text(json.dumps(entry))
        draft.replace(self._file(cluster_id))


def _split(path: str) -> tuple[str, str | None]:
    if not (match := _PATH.fullmatch(path)):
        raise ArmError(400, "InvalidResourceId", f"{path} is not a cluster or a pool.")
    return match[1].lower(), match[2]
