"""The few AKS settings that can hold a credential."""

import re
from typing import Any

from moorage.base.document import KeyPath
from moorage.kube.objects import dig

WRITE_ONLY: tuple[KeyPath, ...] = (
    ("servicePrincipalProfile", "secret"),
    ("windowsProfile", "adminPassword"),
    ("aadProfile", "serverAppSecret"),
)
_PROXY_URLS: tuple[KeyPath, ...] = (
    ("httpProxyConfig", "httpProxy"),
    ("httpProxyConfig", "httpsProxy"),
)


def proxy_logins(settings: Any) -> list[KeyPath]:
    """The proxy URLs that carry a user name or a password."""
    return [path for path in _PROXY_URLS if re.search(r".@", str(dig(settings, *path)))]


def credentials_in(settings: Any) -> list[KeyPath]:
    named = [path for path in WRITE_ONLY if dig(settings, *path) is not None]
    return named + proxy_logins(settings)
