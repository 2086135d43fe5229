"""The files that `discover` and `vendor` write for a chart or an overlay."""

from collections.abc import Mapping, Sequence

from moorage.base.problems import CannotRun, Json, Problem
from moorage.base.yaml_output import as_yaml
from moorage.discovery.folding import Copies, can_become, most_common
from moorage.kube.comparing import Difference
from moorage.kube.objects import dig
from moorage.kube.patching import patch_between
from moorage.model.cluster_differences import differences_document
from moorage.model.rendered import Lock, Locked

OBJECTS_FILE = "objects.yaml"
"""The file in a folder that `manifests` names."""


def rendered_documents(copies: Copies, clusters: Sequence[str]) -> list[Json]:
    """One template for each object, and then what each cluster has of its own."""
    templates = {ref: most_common(list(bodies.values())) for ref, bodies in copies.items()}
    documents = list(templates.values())
    for cluster in clusters:
        own = {ref: bodies[cluster] for ref, bodies in copies.items() if cluster in bodies}
        for ref in (ref for ref, body in own.items() if not can_become(templates[ref], body)):
            message = f"{ref} in {cluster} has a null that another copy lacks."
            fix = f"Make the copies alike there, or leave it out with --skip '{ref}'."
            raise CannotRun(Problem("cannot-fold", str(ref), None, message, fix))
        only = [str(ref) for ref in own if len(copies[ref]) < len(clusters)]
        patches = {str(ref): patch_between(templates[ref], body) for ref, body in own.items()}
        if (patch := {key: each for key, each in patches.items() if each}) or only:
            documents.append(differences_document(cluster, only, patch))
    return documents


def lock_text(lock: Lock, entries: Mapping[str, Locked]) -> str:
    rendered = {
        path: each.model_dump(by_alias=True, exclude_defaults=True)
        for path, each in sorted((lock.rendered | dict(entries)).items())
    }
    header = "# Written by `moorage discover` and `moorage vendor`. Commit it.\n"
    return header + as_yaml({"format": lock.format, "rendered": rendered})


def is_unset(difference: Difference, rendered: Json) -> bool:
    """Whether a rendering says nothing of this field. Helm leaves such a field as it is."""
    return difference.extra or dig(rendered, *difference.path) is None
