"""Spot what looks like a credential in an object."""

import re
from collections.abc import Iterable

from moorage.base.problems import Json, Place, Problem, warning
from moorage.kube.objects import Ref, containers, maps_at, pod_spec

_PASSWORD = re.compile(r"passw(or)?d|secret|token|api_?key|_pass$|_pwd$", re.IGNORECASE)
_NOT_A_VALUE = re.compile(r"(file|path|url|name|dir|enabled|ttl)$", re.IGNORECASE)
_URL_LOGIN = re.compile(r"://[^/\s:@]+:[^/\s@$]+@")


def passwords_in(ref: Ref, bodies: Iterable[Json], place: Place | None) -> Problem | None:
    names = {
        str(variable.get("name"))
        for body in bodies
        for container in containers(pod_spec(body))
        for variable in maps_at(container, "env")
        if looks_like_a_password(str(variable.get("name")), variable.get("value"))
    }
    message = f"{ref} has what looks like a password in {', '.join(sorted(names))}."
    return (
        warning(
            "password-in-manifest",
            str(ref),
            place,
            message,
            "Move it to a Secret before you commit it.",
        )
        if names
        else None
    )


def looks_like_a_password(name: str, value: object) -> bool:
    if not isinstance(value, str) or value.lower() in ("", "true", "false") or "$(" in value:
        return False
    named = _PASSWORD.search(name) and not _NOT_A_VALUE.search(name)
    return bool(named or _URL_LOGIN.search(value))
