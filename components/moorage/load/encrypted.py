"""The values that a stack file holds encrypted, which only Pulumi can read."""

from collections.abc import Callable, Iterator
from typing import Any

from moorage.base.document import KeyPath
from moorage.base.secrecy import MASK


class Encrypted(str):
    """Stands for a value that the stack file holds encrypted."""


def mapped(value: Any, change: Callable[[Any, Any], Any]) -> Any:
    """A map or a list with `change(key, item)` in place of each item. Anything else as it is."""
    if isinstance(value, dict):
        return {key: change(key, item) for key, item in value.items()}
    return [change(*each) for each in enumerate(value)] if isinstance(value, list) else value


def with_placeholders(written: Any) -> Any:
    if isinstance(written, dict) and set(written) == {"secure"}:
        return Encrypted(MASK)
    return mapped(written, lambda _, item: with_placeholders(item))


def holds_encrypted(value: Any) -> bool:
    return any(True for _ in encrypted_paths(value))


def encrypted_paths(value: Any, path: KeyPath = ()) -> Iterator[KeyPath]:
    if isinstance(value, Encrypted):
        yield path
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from encrypted_paths(item, (*path, key))
