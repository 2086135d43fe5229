"""Which names and labels an API server takes."""

import re

LONGEST_NAME = 253
LABEL_RULE = "Use at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end."
_PART = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


def is_subdomain(name: str) -> bool:
    """Whether it can name a custom resource, and most other objects."""
    return len(name) <= LONGEST_NAME and bool(re.fullmatch(rf"{_PART}(\.{_PART})*", name))


def is_label_key(key: str) -> bool:
    prefix, slash, name = key.rpartition("/")
    return (not slash or is_subdomain(prefix)) and bool(_LABEL.fullmatch(name))


def is_label_value(value: str) -> bool:
    return not value or bool(_LABEL.fullmatch(value))
