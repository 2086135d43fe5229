"""Kubernetes objects out of files and folders, as people and kubectl save them."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from moorage.base.document import Document, KeyPath, parse_documents, read_text
from moorage.base.problems import Json, Place, Problem, Refused, in_file, refuse_if_any, suggest
from moorage.kube.objects import BUILT_IN, MAX_REPLICAS, SCALABLE, built_in_kind, dig, pod_path

SUFFIXES = (".yaml", ".yml", ".json")
_NAME = re.compile(r"[^/%\s\x00-\x1f]{1,253}")
NAMESPACE_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
# In Kubernetes' own kinds, these keys have one type wherever they stand.
_SHAPES: dict[str, tuple[type | tuple[type, ...], str]] = {
    key: (shape, wanted)
    for shape, wanted, keys in (
        (
            str,
            "text (quote it)",
            "name kind apiVersion image key operator effect nodeName protocol",
        ),
        (dict, "a map", "spec metadata template selector matchLabels affinity nodeAffinity"),
        (
            dict,
            "a map",
            "strategy updateStrategy rollingUpdate scaleTargetRef valueFrom podSelector",
        ),
        (list, "a list", "containers initContainers volumes volumeMounts tolerations env envFrom"),
        (list, "a list", "ports matchExpressions nodeSelectorTerms volumeClaimTemplates subjects"),
        (int, "a whole number", "nodePort healthCheckNodePort hostPort containerPort partition"),
        (int, "a whole number", "parallelism completions"),
        ((int, str), "a number or a percentage", "maxSurge maxUnavailable"),
    )
    for key in keys.split()
}
_FREE_FORM = frozenset(
    {"annotations", "binaryData", "data", "labels", "matchLabels", "nodeSelector", "options"}
    | {"parameters", "stringData", "volumeAttributes", "selector"}
)
_SPELLINGS = {(version, kind.lower()): kind for kind, version in BUILT_IN.items()}
_NOT_LOOKED_INTO = ("status", "managedFields")
# JSON may hold these as they are, while YAML takes them for line breaks or rejects them.
_PLAIN_IN_JSON_ONLY = re.compile("[\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def read_objects(path: Path, label: str, wanted_at: Place | None = None) -> list[Document]:
    """Every object in a file, or in the files below a folder, with lists unpacked."""
    files = [(path, label)]
    if path.is_dir():
        found = (each for each in sorted(path.rglob("*")) if each.suffix.lower() in SUFFIXES)
        files = [
            (each, f"{label.rstrip('/')}/{each.relative_to(path)}")
            for each in found
            if not each.name.startswith(".")
        ]
    objects: list[Document] = []
    problems: list[Problem] = []
    for file, name in files:
        try:
            text = _escaped_if_json(read_text(file, name, wanted_at))
            objects += [each for one in parse_documents(text, name) for each in unpacked(one)]
        except Refused as error:
            problems += error.problems
    # Its patches are no objects either, and errors about them would hide the cause.
    refuse_if_any(filter(None, map(_kustomization, objects)))
    refuse_if_any([*problems, *(problem for each in objects for problem in malformed(each))])
    return objects


def _escaped_if_json(text: str) -> str:
    """Spell a JSON text so that the YAML parser reads the same values."""
    if not (text.lstrip().startswith(("{", "[")) and _PLAIN_IN_JSON_ONLY.search(text)):
        return text
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text
    return _PLAIN_IN_JSON_ONLY.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def unpacked(document: Document) -> Iterator[Document]:
    data = document.data
    kind = str(dig(data, "kind"))
    if isinstance(data, list):
        for index in range(len(data)):
            yield from unpacked(document.child(index))
    elif kind.endswith("List") and "items" in data and isinstance(data["items"] or [], list):
        # The API leaves these out of a typed list's items.
        implied = {"apiVersion": data.get("apiVersion"), "kind": kind.removesuffix("List")}
        for index, item in enumerate(data["items"] or ()):
            typed = implied | item if kind != "List" and isinstance(item, dict) else item
            yield from unpacked(replace(document.child("items", index), data=typed))
    else:
        yield document


def malformed(document: Document) -> Iterator[Problem]:
    """What moorage itself relies on. The API server checks the rest in the preview."""
    body = document.data
    if kustomization := _kustomization(document):
        yield kustomization
        return
    for path in (("apiVersion",), ("kind",), ("metadata", "name")):
        value = dig(body, *path)
        if not (isinstance(value, str) and value):
            message = f"This is not a Kubernetes object: {'.'.join(path)} is missing or not text."
            yield in_file(
                "invalid-manifest",
                document.at(*path),
                message,
                "Add it, in quotes if it is a number.",
            )
            return
    name, namespace = body["metadata"]["name"], body["metadata"].get("namespace")
    if not _NAME.fullmatch(name) or name in (".", ".."):
        yield in_file(
            "invalid-name",
            document.at("metadata", "name"),
            f'"{name}" is not a name.',
            "Correct it.",
        )
    if not re.fullmatch(
        r"([a-z0-9.-]+/)?[a-z0-9]+ [A-Za-z0-9]+", f"{body['apiVersion']} {body['kind']}"
    ):
        message = f'"{body["apiVersion"]} {body["kind"]}" is not an apiVersion and a kind.'
        yield in_file(
            "invalid-manifest", document.at("kind"), message, suggest(body["kind"], BUILT_IN)
        )
    elif (
        meant := _SPELLINGS.get((body["apiVersion"], body["kind"].lower()), body["kind"])
    ) != body["kind"]:
        yield in_file(
            "invalid-manifest",
            document.at("kind"),
            f'There is no kind "{body["kind"]}".',
            f"Write {meant}.",
        )
    if namespace not in (None, "") and not (
        isinstance(namespace, str) and NAMESPACE_NAME.fullmatch(namespace)
    ):
        fix = "Use lower-case letters, digits and hyphens, in quotes if it is a number."
        yield in_file(
            "invalid-name",
            document.at("metadata", "namespace"),
            f'"{namespace}" is not a namespace.',
            fix,
        )
    yield from _misshapen(document)


def _kustomization(document: Document) -> Problem | None:
    """Refuse kustomize's own file, which may leave out its apiVersion and its kind."""
    file, version = Path(document.file), dig(document.data, "apiVersion")
    by_name = version is None and file.stem.lower() == "kustomization"
    if not (by_name or str(version).startswith("kustomize.config.k8s.io/")):
        return None
    message = "This is a kustomization, and the files beside it are not yet what it deploys."
    fix = (
        "In a workload, name its folder under `kustomize.path`, give `manifests` a path of its "
        "own, and run `moorage vendor`. As a dump, save the output of `kubectl kustomize`."
    )
    return in_file("wrong-kind", document.at(), message, fix)


def _misshapen(document: Document) -> Iterator[Problem]:
    body, kind = document.data, built_in_kind(document.data)
    pod = pod_path(body)
    maps: list[tuple[str, ...]] = [("spec",)] if kind == "Service" else []
    maps += [] if pod is None else [(*pod, "spec")]
    for path in maps:
        if not isinstance(dig(body, *path), dict):
            yield in_file(
                "invalid-manifest",
                document.at(*path),
                f"This {kind} has no {'.'.join(path)}.",
                "Add it.",
            )
            return
    if kind not in (None, "CustomResourceDefinition"):
        for where, wanted in _mistyped(body, ()):
            name = ".".join(map(str, where))
            yield in_file(
                "invalid-manifest", document.at(*where), f"{name} is not {wanted}.", "Correct it."
            )
    count = dig(body, "spec", "replicas")
    if (
        kind in SCALABLE
        and count is not None
        and not (type(count) is int and 0 <= count <= MAX_REPLICAS)
    ):
        fix = f"Write a whole number from 0 to {MAX_REPLICAS}, without quotes."
        yield in_file(
            "invalid-manifest",
            document.at("spec", "replicas"),
            "spec.replicas is not a count.",
            fix,
        )
    texts: list[tuple[str, ...]] = [
        (*holder, "metadata", key)
        for holder in {(), pod or ()}
        for key in ("labels", "annotations")
    ]
    texts += [("data",)] if kind == "ConfigMap" else []
    texts += [("spec", "selector")] if kind == "Service" else []
    texts += [] if pod is None else [(*pod, "spec", "nodeSelector")]
    for path in texts:
        yield from _not_text(document, path)


def _not_text(document: Document, path: tuple[str, ...]) -> Iterator[Problem]:
    entries = dig(document.data, *path) or {}
    if not isinstance(entries, dict):
        yield in_file(
            "invalid-manifest",
            document.at(*path),
            f"{'.'.join(path)} is not a map.",
            "Write `key: value`.",
        )
        return
    for key, value in entries.items():
        if not isinstance(value, str):
            message = f'{".".join(path)}["{key}"] was not read as text.'
            yield in_file(
                "invalid-manifest", document.at(*path, key), message, "Write it in quotes."
            )


def _mistyped(holder: Json, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    for key, value in holder.items():
        if value is None or key in _NOT_LOOKED_INTO:
            continue
        shape, wanted = _SHAPES.get(key, (object, ""))
        if not isinstance(value, shape):
            yield (*path, key), wanted
        elif type(value) is dict and key not in _FREE_FORM:
            yield from _mistyped(value, (*path, key))
        elif type(value) is list:
            for index, item in enumerate(value):
                if type(item) is dict:
                    yield from _mistyped(item, (*path, key, index))
                elif shape is list:
                    yield (*path, key, index), "a map"
