"""Spot what looks like a credential in an object."""

import base64
import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import Any

from moorage.base.document import KeyPath
from moorage.base.problems import Json, Place, Problem, abridged, warning
from moorage.kube.objects import Ref, dig

# A variable's name may have the word anywhere, as DB_PASSWORD_PROD does.
_VARIABLE = re.compile(r"passw(or)?d|secret|token|api_?key|_pass$|_pwd$|signing_key$", re.I)
_ABOUT_ONE = re.compile(
    r"(file|path|ur[il]|name|namespace|dir|enabled|ttl|_id|ref|type|endpoint|issuer|audience"
    r"|header|length|size|limit|tokens|expiry|expiration|timeout|seconds|minutes|interval)$",
    re.I,
)
# In any other name it has to come last: `tlsSecret` and `passwordKey` only point to a credential.
_PASSWORD = re.compile(r"(passw(or)?d|passphrase|token|(^|[-_.])(pass|pwd))$", re.I)
_KEY = re.compile(
    r"((api|access|account|storage|secret|private|shared|master|primary|secondary|encryption"
    r"|license|subscription)[-_.]?key|(client|app|api|shared|jwt|cookie|session)[-_.]?secret)$",
    re.I,
)
_NAME_OF_SOMETHING = re.compile(r"[a-z]+([-_.][a-z]+|[A-Z][a-z]+)*|[A-Z]+(_[A-Z]+)*")
_NO_VALUE = re.compile(
    r"(true|false|yes|no|on|off|none|null|[01]|\*+|[|>][-+]?)?$|\$[({a-z_]|[<%/@]|\./|\{\{"
    r"|(https?|file|vault|env):|.*(\$[({]|\{\{)",
    re.I,
)
# `name=value` and `name: value`: in connection strings, flags and configuration files.
_HINT = re.compile(r"pass|pwd|secret|token|key", re.I)
_ASSIGNMENT = re.compile(
    r"""(?<![\w./-])([\w.-]++)["']?[ \t]*+[=:][ \t]*+["']?(?=([^\s;"'&,]{0,200}))"""
)
_FORMATS = re.compile(
    r"""://[^/\s:@]*+:(?![$<%{])[^/\s@]++@                   # a login in a URL
    | Bearer\ [\w.~+/-]{20}
    | PRIVATE\ KEY(\ BLOCK)?-----
    | \bsig=[A-Za-z0-9%+/]{20}                               # a shared access signature
    | [\w~.]{3}[0-9]Q~[\w~.-]{31}                            # an Entra ID client secret
    | (?<![\w+/-])[A-Za-z0-9+/]{86}==                        # a storage or Cosmos DB key
    | [A-Za-z0-9+/]{33}(\+(ASb|AEh|ARm|ACR)|AzCa|JQQJ99)[A-Za-z0-9+/]{5}   # Azure's marked keys
    """,
    re.VERBOSE,
)
_LONG_WORD = re.compile(r"[\w+=-]{20,}")
_RANDOM = re.compile(r"[0-9][A-Za-z]|[A-Za-z][0-9]|[A-Z]{20}|[a-z][A-Z]{2}")
_DIGEST = re.compile(r"[0-9a-f]{64}")
_ENCODED_PEM = "LS0tLS1CRUdJTi"
_AROUND, _LONGEST = 60, 600
_NAMED_AT_MOST = 20


def passwords_in(ref: Ref, bodies: Iterable[Json], place: Place | None) -> Problem | None:
    """Warn of the fields that seem to hold a credential, without their values."""
    if not (fields := credential_fields(bodies)):
        return None
    message = f"{ref} has what looks like a credential in {abridged(fields, _NAMED_AT_MOST)}."
    fix = "Move it to a Secret before you commit it."
    return warning("password-in-manifest", str(ref), place, message, fix)


def credential_fields(bodies: Iterable[Json]) -> list[str]:
    """Name the fields, in any of an object's copies, that seem to hold a credential."""
    distinct = {id(body): body for body in bodies}.values()
    return sorted({_named(body, path) for body in distinct for path in credential_paths(body)})


def credential_paths(holder: Json, path: KeyPath = ()) -> Iterator[KeyPath]:
    for key, value in holder.items():
        if isinstance(value, str):
            name = holder.get("name") if key == "value" else None
            variable = isinstance(name, str)
            if _is_credential(name if variable else key, value, variable or key.isupper()):
                yield (*path, key)
        # A definition's schema describes credentials, and holds none.
        elif isinstance(value, dict) and key != "openAPIV3Schema":
            yield from credential_paths(value, (*path, key))
        elif isinstance(value, list):
            yield from _items(value, (*path, key))


def _items(items: list[Any], path: KeyPath) -> Iterator[KeyPath]:
    for index, item in enumerate(items):
        if isinstance(item, dict):
            yield from credential_paths(item, (*path, index))
        elif isinstance(item, list):
            yield from _items(item, (*path, index))
        elif isinstance(item, str):
            before = items[index - 1] if index else None
            flag = isinstance(before, str) and before[:1] == "-" != item[:1] and "=" not in before
            if _is_credential(str(before) if flag else "", item, False):
                yield (*path, index)


def _named(body: Json, path: KeyPath) -> str:
    """A path as people read it, with list items by name."""
    text = ""
    for depth, key in enumerate(path, 1):
        if isinstance(key, int):
            name = dig(body, *path[:depth], "name")
            text += f"[{name if isinstance(name, str) else key}]"
        else:
            text += f".{key}" if key.isidentifier() else f'["{key}"]'
    return text.lstrip(".")


@lru_cache(maxsize=2**14)
def _is_credential(name: str, value: str, variable: bool) -> bool:
    return _named_as_one(name, value, variable) or _holds_one(value)


def _named_as_one(name: str, value: str, variable: bool) -> bool:
    if not _HINT.search(name) or "\n" in value.strip() or _NO_VALUE.match(value):
        return False
    if variable and _VARIABLE.search(name) and not _ABOUT_ONE.search(name):
        return True
    if _KEY.search(name):
        # `secretKey: password` names an entry of a Secret.
        return variable or not _NAME_OF_SOMETHING.fullmatch(value)
    return bool(_PASSWORD.search(name))


def _holds_one(text: str) -> bool:
    if _FORMATS.search(text) or any(map(_is_known_token, _random_parts(text))):
        return True
    if text.startswith(_ENCODED_PEM) and re.fullmatch(r"[A-Za-z0-9+/]{64}", text[:64]):
        return b"PRIVATE KEY" in base64.b64decode(text[:64])
    lines = (line for line in text.splitlines() if _HINT.search(line))
    return any(
        # A value with a bracket is a program's expression.
        _named_as_one(name, value, False) and not re.search(r"[(\[{]", value)
        for line in lines
        if not line.lstrip().startswith(("#", "//", ";"))
        for name, value in _ASSIGNMENT.findall(line)
    )


def _random_parts(text: str) -> Iterator[str]:
    """Cut out what could be a token, so that the library loads late and reads short texts only."""
    for word in _LONG_WORD.finditer(text):
        digest = _DIGEST.fullmatch(word[0]) and text.endswith("sha256:", 0, word.start())
        if _RANDOM.search(word[0]) and not digest:
            end = min(word.end() + _AROUND, word.start() + _LONGEST)
            yield text[max(word.start() - _AROUND, 0) : end]


def _is_known_token(text: str) -> bool:
    # `analyze_string` only matches patterns. It is `analyze_line` that can ask a token's issuer.
    return any(any(detector.analyze_string(text)) for detector in _detectors())


@cache
def _detectors() -> list[Any]:
    """Load detect-secrets' formats, on first use since it is slow to import."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
    from detect_secrets.plugins.base import RegexBasedDetector

    # An address is no credential, and its rule for URLs takes `{{ placeholders }}` for passwords.
    unwanted = ("IPPublicDetector", "BasicAuthDetector")
    known: Iterable[Any] = get_mapping_from_secret_type_to_class().values()
    return [
        each()
        for each in known
        if RegexBasedDetector in each.__mro__ and each.__name__ not in unwanted
    ]
