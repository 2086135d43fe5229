"""The objects in what a renderer printed."""

from dataclasses import replace

from moorage.base.problems import Json, refuse_if_any
from moorage.kube import helm
from moorage.kube.cleaning import content, without_nulls
from moorage.load.manifests import malformed


def objects_in(text: str, key: str) -> tuple[list[Json], list[Json]]:
    """Return the objects, and apart from them Helm's hooks, which may have no name."""
    documents = [
        replace(each, data=without_nulls(each.data))
        for each in helm.documents_in(text, f"the rendering of {key}")
    ]
    hooks = [each.data for each in documents if helm.hook_events(each.data)]
    others = [each for each in documents if not helm.hook_events(each.data)]
    refuse_if_any(problem for each in others for problem in malformed(each))
    return [content(each.data) for each in others], hooks
