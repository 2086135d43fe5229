"""The proxy and TLS setting with which the control plane reaches a Push member."""

import json
import re
from urllib.parse import urlsplit

from moorage.base.problems import Json
from moorage.plan.control_plane.record import Registration

PROXY, INSECURE = "proxy-url", "insecure-skip-tls-verify"


def route_of(member: Registration) -> Json:
    """The keys of its kubeconfig's cluster that the control plane is to use too."""
    return _offered(member) if member.follows_route else {}


def with_route(member: Registration, before: Registration | None) -> Registration:
    """Follow the kubeconfig from the join on, or from a change of its route.

    A member that Karmada already reaches some other way is left as it is.
    """
    offered = _offered(member)
    is_new = offered and (before is None or offered != _offered(before))
    if is_new or (before and before.follows_route):
        return member.model_copy(update={"follows_route": True})
    return member


def _offered(member: Registration) -> Json:
    cluster = json.loads(member.kubeconfig)["clusters"][0]["cluster"]
    if member.api_endpoint != cluster["server"]:
        return {}
    route = {key: cluster[key] for key in (PROXY, INSECURE) if cluster.get(key)}
    # A tunnel that starts on this machine is of no use to the control plane.
    if _is_local(route.get(PROXY, "")) and not _is_local(cluster["server"]):
        del route[PROXY]
    return route


def _is_local(url: str) -> bool:
    return bool(re.fullmatch(r"localhost|127(\.\d+){3}|::1", urlsplit(url).hostname or ""))
