"""Cut one self-contained context out of the user's kubeconfig files."""

import base64
import os
from pathlib import Path
from typing import Any

from moorage.base.document import parse_documents, read_document
from moorage.base.problems import CannotRun, Json, Place, Problem, Refused, suggest
from moorage.kube.objects import dig, maps_at
from moorage.live.exec_plugin import EXTENSION
from moorage.model.access import KubeconfigSource, one_context

_SUBJECT = "kubeconfig"
_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key")


def resolve_kubeconfig(source: KubeconfigSource, base: Path, place: Place | None) -> Json:
    """`base` is the folder to which `path` is relative."""
    files = _read(source, base, place)
    current = next(filter(None, (data.get("current-context") for data, _ in files)), None)
    name = source.context or current
    if not name:
        raise Refused(
            Problem(
                "bad-kubeconfig",
                _SUBJECT,
                place,
                "The kubeconfig has no current context.",
                "Set `context`.",
            )
        )
    context, _ = _named(files, "context", name, place)
    written, folder = _named(files, "cluster", context.get("cluster"), place)
    cluster, user = _inlined(written, folder, place), {}
    if context.get("user"):
        user = _inlined(*_named(files, "user", context["user"], place), place)
    # Other extensions are tools' notes, whose timestamps would change the state.
    for_plugin = [each for each in maps_at(written, "extensions") if each.get("name") == EXTENSION]
    if for_plugin and dig(user, "exec", "provideClusterInfo"):
        cluster["extensions"] = for_plugin
    if not cluster.get("server"):
        raise Refused(
            Problem(
                "bad-kubeconfig",
                _SUBJECT,
                place,
                f'Context "{name}" has no server.',
                "Repair the kubeconfig.",
            )
        )
    return one_context(name, cluster, user)


def _read(source: KubeconfigSource, base: Path, place: Place | None) -> list[tuple[Json, Path]]:
    if source.content:
        documents = parse_documents(source.content, f"the kubeconfig at {place}")
        found = [(document.data, base) for document in documents]
    elif source.path:
        path = base / Path(source.path).expanduser()
        found = [(read_document(path, source.path, place).data, path.parent)]
    else:
        listed = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
        paths = [Path(name) for name in listed.split(os.pathsep) if Path(name).is_file()]
        if not paths:
            fix = "Set KUBECONFIG, or name the file with `path`."
            raise CannotRun(
                Problem(
                    "bad-kubeconfig", _SUBJECT, place, f"There is no kubeconfig at {listed}.", fix
                )
            )
        found = [(read_document(path, str(path), place).data or {}, path.parent) for path in paths]
    if not all(isinstance(data, dict) for data, _ in found):
        raise Refused(
            Problem(
                "bad-kubeconfig",
                _SUBJECT,
                place,
                "This is not a kubeconfig.",
                "Give the file's YAML text.",
            )
        )
    return found


def _named(
    files: list[tuple[Json, Path]], kind: str, name: Any, place: Place | None
) -> tuple[Json, Path]:
    known = []
    for data, folder in files:
        entries = data.get(f"{kind}s")
        for entry in entries if isinstance(entries, list) else ():
            if isinstance(entry, dict) and isinstance(body := entry.get(kind) or {}, dict):
                if str(entry.get("name")) == str(name):
                    return body, folder
                known.append(str(entry.get("name")))
    message = f'The kubeconfig has no {kind} "{name}".'
    raise CannotRun(
        Problem("bad-kubeconfig", _SUBJECT, place, message, suggest(str(name), known) or "Add it.")
    )


def _inlined(entry: Json, folder: Path, place: Place | None) -> Json:
    """The provider's copy is stored in state, and `destroy` may run on another machine."""
    result = {key: value for key, value in entry.items() if key not in (*_FILE_KEYS, "extensions")}
    for key in _FILE_KEYS:
        if entry.get(key) and not entry.get(f"{key}-data"):
            try:
                result[f"{key}-data"] = base64.b64encode(
                    (folder / entry[key]).read_bytes()
                ).decode()
            except OSError as error:
                message = f"Cannot read the kubeconfig's {key} {entry[key]}: {error.strerror}."
                raise CannotRun(
                    Problem("bad-kubeconfig", _SUBJECT, place, message, "Repair the kubeconfig.")
                ) from None
    if entry.get("tokenFile"):
        result["tokenFile"] = str((folder / entry["tokenFile"]).absolute())
    command = (entry.get("exec") or {}).get("command", "")
    if os.sep in command:
        result["exec"] = {**entry["exec"], "command": str((folder / command).absolute())}
    return result
