"""Fold the copies of a workload into templates, a placement and overrides."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from moorage.base.problems import Json
from moorage.kube.cleaning import has_node_ports, without_node_ports
from moorage.kube.images import images_of, is_image, with_images
from moorage.kube.objects import MAX_REPLICAS, Ref, built_in_kind, replicas, with_replicas
from moorage.kube.patching import merge, patch_between, same

Copies = Mapping[Ref, Mapping[str, Json]]
"""For each object of a workload, its body in each cluster. Only the first can scale."""


@dataclass(frozen=True)
class Folded:
    templates: dict[Ref, Json]
    placement: Json
    overrides: dict[str, Json]


def fold(copies: Copies, autoscaled: Collection[Ref] = ()) -> Folded:
    head, bodies = next(iter(copies.items()))
    templates = {ref: most_common(list(each.values())) for ref, each in copies.items()}
    counts = {name: count for name, body in bodies.items() if (count := replicas(body)) is not None}
    total = sum(counts.values())
    differ = len(set(counts.values())) > 1
    weighted = differ and all(counts.values()) and total <= MAX_REPLICAS and head not in autoscaled
    if differ:
        usual = max(counts.values(), key=list(counts.values()).count)
        templates[head] = with_replicas(templates[head], total if weighted else usual)
    overrides = {
        name: override_for(templates, {ref: each[name] for ref, each in copies.items()}, weighted)
        for name in bodies
    }
    placement = {"weights": counts} if weighted else {"clusters": list(bodies)}
    return Folded(templates, placement, {name: each for name, each in overrides.items() if each})


def override_for(
    templates: Mapping[Ref, Json],
    bodies: Mapping[Ref, Json],
    weighted: bool,
    others: Sequence[Json] = (),
) -> Json:
    """What turns the templates into one cluster's copies. `others` are to stay as they are."""
    everything = [*templates.values(), *others]
    names = Counter(name for each in everything for name in images_of(each))
    scales_alone = sum(replicas(each) is not None for each in everything) == 1
    images: dict[str, str] = {}
    override: Json = {}
    patches = {}
    for ref, template in templates.items():
        body, count, usual = bodies[ref], replicas(bodies[ref]), images_of(template)
        images |= {
            name: image
            for name, image in images_of(body).items()
            if names[name] == 1 and usual.get(name, image) != image and is_image(image)
        }
        own = with_images(template, images)
        if weighted or scales_alone:
            own, body = _without_count(own), _without_count(body)
        if count != replicas(template) and scales_alone and not weighted:
            override["replicas"] = count
        if patch := patch_between(own, body):
            patches[ref.short] = patch
    return {k: v for k, v in (("images", images), ("patch", patches)) if v} | override


def most_common(bodies: list[Json]) -> Json:
    """It needs the fewest overrides. Karmada has one set of node ports, so it gets none."""
    candidates = [without_node_ports(body) if has_node_ports(body) else body for body in bodies]
    shapes = [_without_count(body) for body in candidates]
    votes = [
        sum(same(shape, other) if shape is not other else 1 for other in shapes) for shape in shapes
    ]
    if not built_in_kind(bodies[0]):
        # A patch can remove a null and cannot add one, so the template has to hold them all.
        votes = [
            count if all(can_become(shape, other) for other in shapes) else 0
            for shape, count in zip(shapes, votes, strict=True)
        ]
    return candidates[votes.index(max(votes))]


def can_become(template: Json, body: Json) -> bool:
    """Whether a patch can turn a template into exactly this body."""
    return same(merge(template, patch_between(template, body)), body)


def _without_count(body: Json) -> Json:
    return body if replicas(body) is None else with_replicas(body, 0)
