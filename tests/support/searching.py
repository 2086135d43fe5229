"""Look for a planted secret in a text, however it is encoded there."""

import base64
import contextlib
import re
import zlib


def holds(text, secret):
    """Whether `secret` is in the text, or in any base64 in it, compressed or not."""
    if secret in text:
        return True
    for word in set(re.findall(r"[A-Za-z0-9+/]{16,}", text)):
        with contextlib.suppress(ValueError):
            raw = base64.b64decode(f"{word}==")
            with contextlib.suppress(zlib.error):
                raw = zlib.decompress(raw)
            if holds(raw.decode(errors="replace"), secret):
                return True
    return False
