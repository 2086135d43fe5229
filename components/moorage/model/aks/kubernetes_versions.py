"""Kubernetes versions as AKS writes them: `1.30.4`, or `1.30` for any patch of that minor."""

import re

Version = tuple[int, ...]

_PATTERN = re.compile(r"[0-9]{1,4}(\.[0-9]{1,4}){1,2}")


def is_version(text: str) -> bool:
    return bool(_PATTERN.fullmatch(text))


def parse(text: str | None) -> Version:
    match = _PATTERN.match(text or "")
    return tuple(map(int, match[0].split("."))) if match else ()


def is_newer(one: str | None, other: str | None) -> bool:
    """Compares the parts that both have, so `1.30` is neither newer nor older than `1.30.4`."""
    left, right = parse(one), parse(other)
    shared = min(len(left), len(right))
    return left[:shared] > right[:shared]


def minors_between(older: str | None, newer: str | None) -> int:
    low, high = parse(older), parse(newer)
    return (high[0] - low[0]) * 100 + high[1] - low[1] if low and high else 0
