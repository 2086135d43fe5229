"""Render an overlay with `kubectl kustomize`."""

import json

from moorage.base.problems import Problem, Refused
from moorage.kube.objects import dig
from moorage.load.render_inputs import RenderInputs
from moorage.vendoring.objects import objects_in
from moorage.vendoring.programs import ProgramFailed, Rendered, run


def render_overlay(key: str, inputs: RenderInputs) -> Rendered:
    assert inputs.folder
    try:
        versions = json.loads(run(["kubectl", "version", "--client", "-o=json"], inputs.place))
        text = run(["kubectl", "kustomize", "--", str(inputs.folder.resolve())], inputs.place)
    except ProgramFailed as failure:
        message, fix = f"Kustomize cannot render {key}: {failure}.", "Correct the overlay."
        raise Refused(Problem("render-failed", key, inputs.place, message, fix)) from None
    objects, _ = objects_in(text, key)
    return Rendered(f"kustomize {dig(versions, 'kustomizeVersion')}", objects, objects)
