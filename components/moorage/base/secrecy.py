"""The config's secrets, wherever they travel.

A secret is known by its text, since that also comes back in a server's answer, in an error, or
inside an override. Making a `Secure` adds it to those that this process masks.
"""

import base64
import json
from typing import Any, NamedTuple, Self

MASK = "[secret]"
# A shorter secret is masked only where it is a whole value, or it would garble every word.
_SHORTEST_INSIDE_TEXT = 5
_known: set[str] = set()
_spellings: list[str] = []


class Secure(str):
    """A secret of the config."""

    def __new__(cls, text: str) -> Self:
        if text and text not in _known:
            _known.add(text)
            if len(text) >= _SHORTEST_INSIDE_TEXT:
                quoted = (json.dumps(text, ensure_ascii=each)[1:-1] for each in (True, False))
                _spellings.extend({text, *quoted, base64.b64encode(text.encode()).decode()})
                _spellings.sort(key=len, reverse=True)
        return super().__new__(cls, text)


class EngineValue(NamedTuple):
    """A key of the config as Pulumi hands it over."""

    text: str
    secret: bool
    """It is a secret, or holds one. Pulumi does not say where."""


def masked(text: str) -> str:
    for spelling in _spellings:
        text = text.replace(spelling, MASK)
    return text


def holds_secret(value: Any) -> bool:
    """Whether a secret is anywhere in this data."""
    if not _known or isinstance(value, str):
        return bool(_known) and (value in _known or masked(value) != value)
    children = value.values() if isinstance(value, dict) else value
    return isinstance(value, dict | list) and any(map(holds_secret, children))
