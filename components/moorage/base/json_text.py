"""JSON in the spelling in which a YAML parser reads every string as a JSON parser does."""

import json
import re
from typing import Any

UNSAFE_IN_YAML = re.compile(r"[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
"""What JSON may hold unescaped, and YAML rejects or takes for a line break."""
_PAIR = r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_MISREAD = re.compile(f"{_PAIR}|{UNSAFE_IN_YAML.pattern}")
# An escaped backslash is matched too, so that it is not taken for the start of a pair.
_TO_RESPELL = re.compile(rf"\\\\|{_MISREAD.pattern}")


def as_yaml_safe_json(data: Any) -> str:
    return UNSAFE_IN_YAML.sub(_respelled, json.dumps(data, ensure_ascii=False))


def yaml_safe(text: str) -> str:
    """Respell each document of the text that is JSON. Every line keeps its number."""
    if not _MISREAD.search(text):
        return text
    parts = re.split(r"(?m)(^---(?=\s))", text)
    return "".join(_TO_RESPELL.sub(_respelled, each) if _is_json(each) else each for each in parts)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (RecursionError, ValueError):
        return False
    return True


def _respelled(match: re.Match[str]) -> str:
    if len(found := match[0]) == 1:
        return f"\\u{ord(found):04x}"
    # JSON may write an emoji as two escapes, which YAML does not take.
    return found if found == "\\\\" else str(json.loads(f'"{found}"'))
