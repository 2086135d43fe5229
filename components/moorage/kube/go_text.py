"""YAML and JSON as Karmada's Go libraries read and write them, where the text itself counts."""

import base64
import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cmp_to_key
from typing import Any

import yaml

_WORDS: dict[str, Any] = {
    spelling: value
    for value, words in (
        (None, ("", "~", "null")),
        (True, ("y", "yes", "true", "on")),
        (False, ("n", "no", "false", "off")),
    )
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO]?[0-7]+|0[bB][01]+|0|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_BASE_60 = re.compile(r"[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?")
_TIME = re.compile(
    r"(\d{4})-(\d\d?)-(\d\d?)"
    r"(?:(?:[Tt](?=.*(?:Z|[-+]\d\d:\d\d)$)| (?=[\d:.]*$))"
    r"(\d\d?):(\d\d?):(\d\d?)(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)?)?"
)
_STRING_OR_SPACE = re.compile(r'("(?:[^"\\]|\\.)*")|\s+')
_UNSAFE_IN_HTML = {ord(each): f"\\u{ord(each):04x}" for each in "<>&\u2028\u2029"}
_STRING, _PLAIN = "tag:yaml.org,2002:str", "!plain"


class _Raw(str):
    """A piece of JSON text that no patch has reached into, which Go passes on as it is spelled."""


def compact_json(data: Any) -> str:
    """What Go's encoder writes for this data, in the order of its keys."""
    text = json.dumps(data, separators=(",", ":"), ensure_ascii=False, default=str)
    return text.translate(_UNSAFE_IN_HTML)


def read_json(text: str) -> Any:
    """The text as one closed piece, for `opened` and `write_json`."""
    json.loads(text)
    return _Raw(_STRING_OR_SPACE.sub(r"\1", text).translate(_UNSAFE_IN_HTML))


def opened(data: Any, parents: Sequence[str]) -> Any:
    """With the maps and lists along this path turned into data, so that a patch can follow it."""
    if isinstance(data, _Raw) and data[0] in "{[":
        pieces, start, decoder = [], 1, json.JSONDecoder()
        while start < len(data) - 1:
            end = decoder.raw_decode(data, start)[1]
            pieces.append(_Raw(data[start:end]))
            start = end + 1
        pairs = zip(map(json.loads, pieces[::2]), pieces[1::2], strict=True)
        data = dict(pairs) if data[0] == "{" else pieces
    if parents:
        key = int(parents[0]) if isinstance(data, list) else parents[0]
        data[key] = opened(data[key], parents[1:])
    return data


def write_json(data: Any) -> str:
    if isinstance(data, dict):
        return "{" + ",".join(f"{write_json(k)}:{write_json(v)}" for k, v in data.items()) + "}"
    if isinstance(data, list):
        return f"[{','.join(map(write_json, data))}]"
    return str(data) if isinstance(data, _Raw) else compact_json(_whole(data))


def read_yaml(text: str) -> Any:
    """The first document, as JSON data."""
    return next(yaml.load_all(text, _GoLoader), None)


def write_yaml(data: Any) -> str:
    """With sorted keys and no comments, and folded after 80 columns."""
    text: str = yaml.serialize(_node(data), Dumper=_GoDumper, allow_unicode=True)
    # libyaml marks the end of a document that ends in blank lines, and Go does not.
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text


class _GoLoader(yaml.CSafeLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and implicit[0] and value != "<<":
            return _PLAIN
        return super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """With text keys, as in JSON."""
        self.flatten_mapping(node)
        pairs = ([self.construct_object(each, deep=True) for each in pair] for pair in node.value)
        return {_spelled(key): value for key, value in pairs}


class _GoDumper(yaml.CSafeDumper):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        """Every node has the one tag, so that none is written and the style alone decides."""
        return _STRING


_GoLoader.add_constructor(_PLAIN, lambda _, node: _typed(node.value))
_GoLoader.add_constructor(
    "tag:yaml.org,2002:binary", lambda _, node: base64.b64decode(node.value).decode()
)
_GoLoader.add_multi_constructor("!", lambda _, _tag, node: node.value)


def _typed(text: str) -> Any:
    """The value of an unquoted scalar. Dates and base 60 stay text."""
    if text in _WORDS:
        return _WORDS[text]
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    digits = text.replace("_", "") if text[0] in "+-0123456789" else text
    if _INTEGER.fullmatch(digits):
        number = int(digits, 8 if re.fullmatch(r"[-+]?0[0-7]+", digits) else 0)
        if -(2**63) <= number < 2**64:
            return number
    return float(digits) if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else text


def _whole(value: Any) -> Any:
    """JSON has one kind of number, so 1.0 comes back as 1."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**63
    return int(value) if is_whole else value


def _spelled(value: Any) -> str:
    if not isinstance(value := _whole(value), float):
        return value if isinstance(value, str) else json.dumps(value, default=str)
    if not math.isfinite(value):
        raise ValueError("JSON has no such number")
    shortest = Decimal(repr(value)).normalize()
    if -4 <= shortest.adjusted() < 6:
        return f"{shortest:f}"
    return f"{f'{shortest:e}'.partition('e')[0]}e{shortest.adjusted():+03d}"


def _node(data: Any) -> yaml.Node:
    if isinstance(data, Mapping):
        keys = sorted(data, key=cmp_to_key(_natural_order))
        return yaml.MappingNode(_STRING, [(_node(k), _node(data[k])) for k in keys], None, None)
    if isinstance(data, list):
        return yaml.SequenceNode(_STRING, [_node(item) for item in data], None, None)
    style = None
    if isinstance(data, str):
        misread = not isinstance(_typed(data), str) or _BASE_60.fullmatch(data) or _is_time(data)
        style = "|" if "\n" in data else '"' if misread else None
    return yaml.ScalarNode(_STRING, _spelled(data), style=style)


def _is_time(text: str) -> bool:
    if match := _TIME.fullmatch(text):
        with suppress(ValueError):
            year, month, day, hour, minute, second = map(int, match.groups("0"))
            return bool(datetime(year, month, day, hour, minute, second))
    return False


def _natural_order(one: str, other: str) -> int:
    """go-yaml's order of keys: signs before digits before letters, and numbers by value."""
    for index, (a, b) in enumerate(zip(one, other, strict=False)):
        if a == b:
            continue
        if a.isalpha() or b.isalpha():
            return -1 if (a.isalpha(), a) < (b.isalpha(), b) else 1
        before = one[len(one[:index].rstrip("0123456789")) : index]
        lead = "1" if "0" in (a, b) and before.strip("0") else "0"
        runs = [re.split(r"[^0-9]", each[index:])[0] for each in (one, other)]
        ranks = [(int(lead + run), len(run), c) for run, c in zip(runs, (a, b), strict=True)]
        return -1 if ranks[0] < ranks[1] else 1
    return len(one) - len(other)
