"""Merge the config that Pulumi hands over into the stack file's, which has the lines."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from moorage.base.document import Document, KeyPath
from moorage.base.problems import Problem, refuse_if_any
from moorage.base.secrecy import EngineValue, Secure
from moorage.kube.objects import dig
from moorage.load.encrypted import Encrypted, encrypted_paths, holds_encrypted, mapped
from moorage.load.project import KEYS, NAMESPACE

# Pulumi does not say which part of a key is the secret. It is taken to be whatever the file lacks,
# under these: elsewhere are names and counts, which reports cannot do without.
_MAY_BE_SECRET = frozenset(
    {"patch", "values", "manifests", "overriders", "content", "clientSecret"}
    | {"clientCertificatePassword", "token"}
)


def with_engine_values(config: Document, value_of: Callable[[str], EngineValue | None]) -> Document:
    """Take secrets from Pulumi, and each key that it was given by other means than the file.

    Otherwise the file wins: Pulumi has already read an unquoted `1.30` as 1.3.
    """
    data = dict(config.data)
    for key in (NAMESPACE + name for name in KEYS):
        if (value := value_of(key)) is None:
            continue
        written, given = data.get(key), _decoded(value.text)
        # A Secret is masked whole. Known by its text, a user name would be masked everywhere.
        mark = str if key == f"{NAMESPACE}secrets" else Secure
        if _agree(written, given):
            data[key] = _revealed(written, given, mark)
        else:
            data[key] = _as_given(written, given, (key,), value.secret, mark)
    refuse_if_any(
        Problem(
            "secret-not-supplied",
            ".".join(map(str, path)),
            config.at(*path),
            "Pulumi gave no value for this secret.",
            "Set it again with `pulumi config set --secret --path`.",
        )
        for path in encrypted_paths({k: v for k, v in data.items() if k.startswith(NAMESPACE)})
    )
    return replace(config, data=data)


def _decoded(text: str) -> Any:
    """Pulumi hands a map or a list over as JSON, and text as it is."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def _revealed(written: Any, given: Any, mark: Callable[[str], str]) -> Any:
    """The written value, with the engine's in place of each encrypted one."""
    if isinstance(written, Encrypted):
        return written if given is None else _marked(given, mark)
    return mapped(written, lambda key, item: _revealed(item, dig(given, key), mark))


def _marked(given: Any, mark: Callable[[str], str]) -> Any:
    if isinstance(given, dict | list):
        return mapped(given, lambda _, item: _marked(item, mark))
    return mark(given) if isinstance(given, str) else given


def _as_given(
    written: Any, given: Any, path: KeyPath, secret: bool, mark: Callable[[str], str]
) -> Any:
    """The engine's value, where an environment or the project adds to the file."""
    if given is None:
        return written if holds_encrypted(written) else None
    added = written is None and secret and not _MAY_BE_SECRET.isdisjoint(path)
    if added or isinstance(written, Encrypted):
        return _marked(given, mark)
    if isinstance(written, dict) and isinstance(given, dict):
        given = {key: None for key, item in written.items() if holds_encrypted(item)} | given
    return mapped(
        given, lambda key, item: _as_given(dig(written, key), item, (*path, key), secret, mark)
    )


def _agree(written: Any, given: Any) -> bool:
    """Whether the engine's value can be a reading of the written one."""
    if isinstance(written, Encrypted):
        return True
    if isinstance(written, dict) and isinstance(given, dict):
        keys = written.keys() | given.keys()
        return all(_agree(written.get(key), given.get(key)) for key in keys)
    if isinstance(written, list) and isinstance(given, list):
        return len(written) == len(given) and all(map(_agree, written, given))
    if written in (None, {}, []) or given in (None, {}, []):
        return not written and not given
    if isinstance(written, str) and isinstance(given, str):
        return written == given
    return not isinstance(written, dict | list) and not isinstance(given, dict | list)
