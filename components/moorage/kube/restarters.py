"""Controllers that restart pods because another object changes: Reloader, and Argo Rollouts."""

import re

from moorage.base.problems import Json
from moorage.kube.objects import BUILT_IN, Ref, annotations, dig, pod_template
from moorage.kube.references import needs

_ROLLOUT = ("argoproj.io/v1alpha1", "Rollout")
RELOADED_KINDS = ("Deployment", "StatefulSet", "DaemonSet")
_RELOADER = "reloader.stakater.com"


def watchers_of(ref: Ref) -> list[tuple[str, str]]:
    """The API versions and kinds whose pods a change of this object may restart."""
    if ref.built_in and ref.kind in ("ConfigMap", "Secret"):
        return [(BUILT_IN[kind], kind) for kind in RELOADED_KINDS]
    return [_ROLLOUT] if ref.built_in and ref.kind == "Deployment" else []


def reloads(workload: Json, source: Json) -> bool:
    """Whether Reloader rolls a workload when the data of a ConfigMap or a Secret changes."""
    ref, kind = Ref.of(source), source["kind"].lower()
    asked = annotations(pod_template(workload)) | annotations(workload)
    if (
        Ref.of(workload).namespace != ref.namespace
        or annotations(source).get(f"{_RELOADER}/ignore") == "true"
    ):
        return False
    if ref.name in _listed(asked.get(f"{kind}s.exclude.{_RELOADER}/reload")):
        return False
    if any(_matches(each, ref.name) for each in _listed(asked.get(f"{kind}.{_RELOADER}/reload"))):
        return True
    searches = (
        asked.get(f"{_RELOADER}/search") == annotations(source).get(f"{_RELOADER}/match") == "true"
    )
    automatic = "true" in (asked.get(f"{_RELOADER}/auto"), asked.get(f"{kind}.{_RELOADER}/auto"))
    return (searches or automatic) and any(need.ref == ref for need in needs(workload))


def takes_template_from(rollout: Json, ref: Ref) -> bool:
    named = dig(rollout, "spec", "workloadRef") or {}
    return (Ref.of(rollout).namespace, named.get("kind"), named.get("name")) == (
        ref.namespace,
        ref.kind,
        ref.name,
    )


def _listed(text: str | None) -> list[str]:
    return [each.strip() for each in text.split(",")] if text else []


def _matches(pattern: str, name: str) -> bool:
    try:
        return bool(re.fullmatch(pattern, name))
    except re.error:
        return False
