"""`accept`: write what was changed by hand into the files, at the widest place that is true.

That is the manifest if every cluster has the change and no other stack reads the file, else the
workload's entry, else the cluster's override.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from moorage.base.problems import Json, Problem, Refused, refuse_if_any
from moorage.base.secrecy import holds_secret
from moorage.discovery.folding import override_for
from moorage.discovery.stack_files import StackFiles
from moorage.kube.comparing import Difference, differences
from moorage.kube.credentials import credential_fields
from moorage.kube.images import images_of
from moorage.kube.objects import Ref, copied, replicas, with_replicas
from moorage.kube.patching import merge, patch_between
from moorage.kube.taking import with_found
from moorage.model.rendering import edited, is_keyed, layers, variant
from moorage.model.stack import Declared, Workload
from moorage.model.workload_config import WorkloadConfig
from moorage.plan.workloads.steps import Step


@dataclass(frozen=True)
class Fix:
    """What was changed by hand in one copy."""

    step: Step
    changes: list[Difference]
    patch: Json = field(repr=False)


@dataclass
class Acceptance:
    """One workload's entry and manifests, as they become."""

    workload: Workload
    declared: Sequence[Declared]
    is_own_file: Callable[[Declared], bool]
    entry: Json = field(init=False, repr=False)
    manifest_patches: dict[Ref, Json] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self.entry = copied(self.workload.entry.data)

    def take(self, each: Declared, fixes: Mapping[str, Fix], steps: Sequence[Step]) -> None:
        patches = {name: fix.patch for name, fix in fixes.items()}
        is_scaled = any("replicas" in patch.get("spec", ()) for patch in patches.values())
        if is_scaled and any(
            fix.step.declared and fix.step.declared.covers for fix in fixes.values()
        ):
            raise _cannot(each, f"an evacuation decides the counts of {each.ref} for now")
        if is_scaled and each.schedule.weights is not None:
            self._reweigh(each, steps)
            patches = {name: _without_count(patch) for name, patch in patches.items()}
        wanted = self._copies()
        for name, patch in patches.items():
            wanted[name, each.ref] = merge(wanted[name, each.ref], patch)
        for attempt in (self._in_manifest, self._in_entry, self._in_overrides):
            before = copied(self.entry), dict(self.manifest_patches)
            attempt(each, {name: patch for name, patch in patches.items() if patch})
            if not any(differences(wanted[key], body) for key, body in self._copies().items()):
                return
            self.entry, self.manifest_patches = before
        raise _cannot(
            each, f"`scheduling` or another object's settings decide that part of {each.ref}"
        )

    def write(self, files: StackFiles) -> None:
        for each in (each for each in self.declared if each.ref in self.manifest_patches):
            files.patch_manifest(each, self.manifest_patches[each.ref])
        if self.entry != self.workload.entry.data:
            files.replace_entry(self.workload, self.entry)

    def _in_manifest(self, each: Declared, patches: Mapping[str, Json]) -> None:
        if patches and self.is_own_file(each):
            self.manifest_patches[each.ref] = next(iter(patches.values()))

    def _in_entry(self, each: Declared, patches: Mapping[str, Json]) -> None:
        for cluster, patch in list(patches.items())[:1]:
            self._rewrite(self.entry, each, cluster, [], patch)

    def _in_overrides(self, each: Declared, patches: Mapping[str, Json]) -> None:
        for cluster, patch in patches.items():
            block = self.entry.setdefault("overrides", {}).setdefault(cluster, {})
            labelled = [key for key in self.workload.override_keys(cluster) if key != cluster]
            self._rewrite(block, each, cluster, [*labelled, cluster], patch)

    def _rewrite(
        self, block: Json, each: Declared, cluster: str, keys: list[str], patch: Json
    ) -> None:
        """Make the last of these layers give the object with the patch."""
        *lower, own = layers(WorkloadConfig.model_validate(self.entry), keys)
        below = edited(self._manifest(each, cluster), lower, each.is_main)
        wanted = merge(edited(below, [own], each.is_main), patch)
        # `images` and `replicas` reach every object of the workload.
        others = [one.template for one in self.declared if one is not each]
        edits = override_for({each.ref: below}, {each.ref: wanted}, False, others)
        images = {n: i for n, i in images_of(wanted).items() if n in own.images} | edits.get(
            "images", {}
        )
        count = replicas(wanted) if own.replicas is not None else edits.get("replicas")
        old = own.patch or {}
        main = next(one.ref.short for one in self.declared if one.is_main)
        keyed = dict(old) if is_keyed(old) or not old else {main: old}
        keyed.pop(each.ref.short, None)
        keyed |= edits.get("patch", {})
        if old and not is_keyed(old) and list(keyed) == [main]:
            keyed = keyed[main]
        if holds_secret(keyed):
            raise _cannot(each, "its patch holds a secret")
        for key, value in (("images", own.images | images), ("replicas", count), ("patch", keyed)):
            block.update({key: value}) if value or value == 0 else block.pop(key, None)

    def _reweigh(self, each: Declared, steps: Sequence[Step]) -> None:
        """Weights that equal the running counts keep every pod."""
        weights = (self.entry.get("placement") or {}).get("weights") or {}
        counts = {s.cluster: replicas(s.live) for s in steps if s.ref == each.ref and s.live}
        scalable = [one for one in self.declared if replicas(one.template) is not None]
        if (
            len(scalable) > 1
            or counts.keys() != {n for n in weights if weights[n]}
            or not all(counts.values())
        ):
            raise _cannot(each, f"no weights give the counts of {each.ref} as they run")
        weights |= counts
        self.entry["replicas"] = sum(filter(None, counts.values()))

    def _manifest(self, each: Declared, cluster: str) -> Json:
        body = merge(each.source.data, self.manifest_patches.get(each.ref, {}))
        return each.differences.applied(body, cluster)

    def _copies(self) -> dict[tuple[str, Ref], Json]:
        config = WorkloadConfig.model_validate(self.entry)
        workload = Workload(self.workload.key, config, self.workload.entry, self.workload.labels)
        return {
            (name, each.ref): variant(
                self._manifest(each, name), config, workload.override_keys(name), each.is_main
            )
            for each in self.declared
            for name in each.variants
        }


def accept(
    files: StackFiles, declared: list[Declared], steps: Sequence[Step], shared: set[Path] | None
) -> list[Fix]:
    """Edit the drafts for one workload. `shared`: the files that other stacks read, if known."""
    workload = declared[0].workload
    own = [step for step in steps if step.workload == workload.key and step.declared]
    refuse_if_any(problem for step in own for problem in _unacceptable(step))
    fixes = [fix for step in own if step.drift and step.live if (fix := _fix(step)).changes]

    def is_own_file(each: Declared) -> bool:
        path, config = Path(os.path.normpath(each.source.file)), workload.config
        plain = not (config.helm or config.kustomize or config.target_namespace)
        apart = path.suffix in (".yaml", ".yml") and each.source.file != workload.entry.file
        return plain and apart and shared is not None and path not in shared

    acceptance = Acceptance(workload, declared, is_own_file)
    for each in declared:
        if found := {fix.step.cluster: fix for fix in fixes if fix.step.ref == each.ref}:
            acceptance.take(each, found, own)
    acceptance.write(files)
    return fixes


def _fix(step: Step) -> Fix:
    assert step.live
    assert step.declared
    base = step.recorded.body if step.recorded and step.mode != "observed" else step.target
    assert base
    if (count := replicas(step.live)) is not None and "spec.replicas" not in {
        e.field for e in step.drift
    }:
        base = with_replicas(base, count)
    fields = {each.field for each in step.drift}
    fixed = with_found(base, (e for e in differences(base, step.live) if e.field in fields))
    patch = patch_between(base, fixed)
    # What replaces a secret of the config is one too.
    found = [each.field for each in step.drift if holds_secret([each.wanted, each.found])]
    if named := ", ".join(found or _credentials(base, fixed, step.drift)):
        message = f"The change of {step.label} seems to hold a credential: {named}."
        fix = "Nothing was written. Move it to a Secret in the cluster, and accept that."
        raise Refused(Problem("cannot-accept", str(step.ref), step.declared.place, message, fix))
    now = step.declared.variants.get(step.cluster, base)
    is_new = differences(merge(now, patch), now) or "spec.replicas" in fields
    return Fix(step, list(step.drift) if is_new else [], patch)


def _credentials(before: Json, after: Json, changes: Sequence[Difference]) -> list[str]:
    """The fields that look like a credential, and that are new or changed."""
    old, changed = set(credential_fields([before])), tuple(each.field for each in changes)
    return [
        each for each in credential_fields([after]) if each not in old or each.startswith(changed)
    ]


def _unacceptable(step: Step) -> Iterator[Problem]:
    assert step.declared
    if step.ref.kind == "Secret" and step.drift:
        message = (
            f"{step.label} was changed by hand, and a Secret's values never go into the files."
        )
        fix = "Set them with `pulumi config set --secret`, or use `from: live`."
        yield Problem("cannot-accept", str(step.ref), step.declared.place, message, fix)


def _without_count(patch: Json) -> Json:
    spec = {key: value for key, value in patch.get("spec", {}).items() if key != "replicas"}
    return {key: value for key, value in (patch | {"spec": spec}).items() if value != {}}


def _cannot(each: Declared, why: str) -> Refused:
    message, fix = f"The change cannot be written down, since {why}.", "Edit the files by hand."
    return Refused(Problem("cannot-accept", str(each.ref), each.workload.entry.at(), message, fix))
