"""Turn the entries of `moorage:workloads` into declared objects."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from moorage.base.document import Document, KeyPath
from moorage.base.problems import Json, Problem, Refused, refuse_if_any, suggest
from moorage.base.secrecy import MASK
from moorage.kube.cleaning import content
from moorage.kube.comparing import differences
from moorage.kube.objects import Ref, built_in_kind, dig, pod_path, replicas
from moorage.kube.patching import merge
from moorage.kube.relocating import relocated
from moorage.load.check_settings import idle_settings
from moorage.load.loader import Loader
from moorage.load.manifests import NAMESPACE_NAME, malformed
from moorage.load.releases import ReleaseReader
from moorage.load.scopes import Scopes
from moorage.model.cluster_differences import ClusterDifferences, is_differences
from moorage.model.evacuation import can_stand_by
from moorage.model.policies.documents import suspended_clusters
from moorage.model.policies.selection import schedule_of, winning_policy
from moorage.model.rendering import layers, patch_for, variant
from moorage.model.stack import Declared, Schedule, Workload, members_of
from moorage.model.workload_config import ClusterConfig, Placement

_NOT_MANIFESTS = {
    "Secret": "Name it under the workload's `secrets`, and keep its values out of the files.",
    **dict.fromkeys(
        ("PropagationPolicy", "ClusterPropagationPolicy"), "List it in moorage:policies."
    ),
    **dict.fromkeys(("OverridePolicy", "ClusterOverridePolicy"), "List it in moorage:policies."),
}


@dataclass
class WorkloadReader:
    loader: Loader
    clusters: dict[str, ClusterConfig]
    policies: list[Document]
    secrets: Document = field(repr=False)
    releases: ReleaseReader
    objects: dict[Ref, Declared] = field(default_factory=dict)
    namespaces: dict[str, Json] = field(default_factory=dict)
    _scopes: Scopes = field(default_factory=Scopes)

    def add(self, workload: Workload) -> None:
        with self.loader.collecting():
            known_problems = len(self.loader.problems)
            self.releases.require_rendered(workload)
            written = self.loader.objects(workload.entry.child("manifests"))
            documents = [each for each in written if not is_differences(each.data)]
            sources = self._sources(workload, documents)
            placed = self.placed(workload)
            if len(self.loader.problems) > known_problems or not sources:
                return
            main = next((each for each in sources if pod_path(each.data) is not None), sources[0])
            own = ClusterDifferences.among(written)
            if target := workload.config.target_namespace:
                own = own.relocated([*map(Ref.of, self._unmoved(workload, documents))], target)
            declared = [
                self._declare(workload, each, placed, each is main, own) for each in sources
            ]
            if workload.config.helm or workload.config.kustomize:
                clusters = dict.fromkeys(name for each in declared for name in each.variants)
                self.releases.add(workload, list(placed or clusters), written)
            refuse_if_any(idle_settings(workload, declared))
            # An object of one cluster's rendering is let go when that cluster leaves.
            for each in (each for each in declared if each.variants):
                if (first := self.objects.setdefault(each.ref, each)) is not each:
                    message = f"{each.ref} is also in {first.workload.key}, at {first.place}."
                    fix = "Keep one. What two workloads share is a workload of its own."
                    self.loader.refuse("duplicate-object", str(each.ref), each.place, message, fix)

    def _sources(self, workload: Workload, documents: list[Document]) -> list[Document]:
        """The workload's objects, in the namespaces in which they run. Notes its Namespaces."""
        found, secrets = list(self._manifests(workload, documents)), list(self._secrets(workload))
        if target := workload.config.target_namespace:
            own = [Ref.of(each.data) for each in found]
            own += [_secret_ref(workload, key) for key in workload.config.secrets]
            found = [replace(each, data=relocated(each.data, own, target)) for each in found]
        made = [each for each in found if built_in_kind(each.data) == "Namespace"]
        self.namespaces |= {Ref.of(each.data).name: each.data for each in made}
        return [*(each for each in found if built_in_kind(each.data) != "Namespace"), *secrets]

    def _unmoved(self, workload: Workload, documents: list[Document]) -> list[Json]:
        return [self._scopes.placed(each.data, workload.config) for each in documents]

    def _manifests(self, workload: Workload, documents: list[Document]) -> Iterable[Document]:
        config = workload.config
        for key, name in (
            ("namespace", config.namespace),
            ("targetNamespace", config.target_namespace),
        ):
            if name is not None and not NAMESPACE_NAME.fullmatch(name):
                place, fix = workload.entry.at(key), "Use lower-case letters, digits and hyphens."
                raise Refused(
                    Problem("invalid-name", workload.key, place, "This is no namespace.", fix)
                )
        self._scopes.learn(each.data for each in documents)
        whole, kinds = workload.config.cluster_scoped, {Ref.of(d.data).typed for d in documents}
        for index, named in enumerate(whole):
            if documents and (named not in kinds or "." not in named):
                message = f'{workload.key} has no custom resource of the kind "{named}".'
                fix = suggest(named, (each for each in kinds if "." in each)) or "Remove this."
                place = workload.entry.at("clusterScoped", index)
                self.loader.refuse("idle-setting", workload.key, place, message, fix)
        for document in documents:
            body, ref = content(document.data), Ref.of(document.data)
            if ref.kind in _NOT_MANIFESTS and ref.group in ("", "policy.karmada.io"):
                message = f"A {ref.kind} cannot be among the manifests."
                self.loader.refuse(
                    "wrong-kind", str(ref), document.at(), message, _NOT_MANIFESTS[ref.kind]
                )
            else:
                yield replace(document, data=self._scopes.placed(body, workload.config))

    def _secrets(self, workload: Workload) -> Iterable[Document]:
        for key, secret in workload.config.secrets.items():
            entry = workload.entry.child("secrets", key)
            ref = _secret_ref(workload, key)
            name, namespace = ref.name, workload.config.target_namespace or ref.namespace
            meta = {"name": name, "namespace": namespace}
            body: Json = {"apiVersion": "v1", "kind": "Secret", "metadata": meta}
            body |= {"type": secret.type} if secret.type else {}
            if secret.source == "config":
                address = f"{meta['namespace']}/{name}"
                unseen = {"unseen": MASK} if self.loader.partial else None
                values = dig(self.secrets.data, address) or unseen
                if not (isinstance(values, dict) and values):
                    fix = (
                        "Run `pulumi config set --secret --path "
                        f"'moorage:secrets[\"{address}\"].KEY'`."
                    )
                    raise Refused(
                        Problem(
                            "secret-without-values",
                            address,
                            entry.at(),
                            f"The config has no values for {address}.",
                            fix,
                        )
                    )
                body["data"] = {
                    k: base64.b64encode(str(v).encode()).decode() for k, v in values.items()
                }
            document = Document(body, entry.file, entry.line)
            refuse_if_any(malformed(document))
            yield document

    def placed(self, workload: Workload) -> dict[str, int] | None:
        """Each cluster of the placement, with its weight."""
        placement, entry = workload.config.placement, workload.entry
        federated = workload.config.mode == "federated"
        for name in workload.config.overrides:
            if "=" not in name:
                self._named(name, entry, "overrides", name)
            elif not any(workload.selects(name, cluster) for cluster in self.clusters):
                known = {
                    f"{k}={v}" for each in self.clusters.values() for k, v in each.labels.items()
                }
                fix = suggest(name, known) or "Add it to a cluster's `labels`."
                place = entry.at("overrides", name)
                self.loader.refuse("unknown-cluster", name, place, f"No cluster has {name}.", fix)
        for name in workload.config.kustomize.clusters if workload.config.kustomize else ():
            self._named(name, entry, "kustomize", "clusters", name)
        if placement is None:
            if not federated:
                fix = "Add `placement: {clusters: [...]}`."
                self.loader.refuse(
                    "no-placement",
                    workload.key,
                    entry.at(),
                    f"{workload.key} has no placement.",
                    fix,
                )
            return None
        placed = self._resolved(workload.key, placement, entry.child("placement"), federated)
        for index, name in enumerate(placement.hold):
            if self._named(name, entry, "placement", "hold", index) and name not in placed:
                message = f"{name} is held, but is not in the placement."
                self.loader.refuse(
                    "idle-setting",
                    workload.key,
                    entry.at("placement", "hold", index),
                    message,
                    "Remove it.",
                )
        return placed

    def _resolved(
        self, workload: str, placement: Placement, block: Document, federated: bool
    ) -> dict[str, int]:
        known_problems = len(self.loader.problems)
        placed: dict[str, int] = {}
        named: dict[str, KeyPath] = {}
        if placement.cluster_labels is not None:
            placed = dict.fromkeys(self._labelled(placement.cluster_labels), 1)
        for index, name in enumerate(placement.clusters or ()):
            placed[name], named[name] = 1, ("clusters", index)
        # A weight by name wins over one by label.
        for key, weight in sorted((placement.weights or {}).items(), key=lambda e: "=" not in e[0]):
            label, by_label, value = key.partition("=")
            matched = self._labelled({label: value}) if by_label else [key]
            placed |= dict.fromkeys(matched, weight)
            named |= {} if by_label else {key: ("weights", key)}
            if not matched:
                self.loader.refuse(
                    "unknown-cluster",
                    key,
                    block.at("weights", key),
                    f"No cluster has {key}.",
                    "Correct it.",
                )
        for index, name in enumerate(placement.standby):
            if placed.get(name):
                message = f"{name} stands by, and also runs {workload}."
                place = block.at("standby", index)
                self.loader.refuse("conflicting-settings", name, place, message, "Keep one.")
            placed[name], named[name] = placed.get(name, 0), ("standby", index)
        for name in placed:
            path = named.get(name, ())
            if self._named(name, block, *path) and federated and not self.clusters[name].join:
                message = f"This federated placement names {name}, which is not a member."
                fix = f"Give {name} `join: push` or `join: pull`, or take it out of the placement."
                self.loader.refuse("not-a-member", name, block.at(*path), message, fix)
        if not any(placed.values()) and len(self.loader.problems) == known_problems:
            fix = "Name a cluster, with a weight above 0. To let the workload go, remove its entry."
            self.loader.refuse(
                "no-placement",
                workload,
                block.at(),
                "This placement leaves no cluster to run in.",
                fix,
            )
        return placed

    def _labelled(self, wanted: dict[str, str]) -> list[str]:
        return [
            name for name, each in self.clusters.items() if wanted.items() <= each.labels.items()
        ]

    def _named(self, name: str, block: Document, *path: str | int) -> bool:
        if name not in self.clusters:
            message = f'There is no cluster "{name}" in moorage:clusters.'
            self.loader.refuse(
                "unknown-cluster",
                name,
                block.at(*path),
                message,
                suggest(name, self.clusters) or "Add it.",
            )
        return name in self.clusters

    def _declare(
        self,
        workload: Workload,
        source: Document,
        placed: dict[str, int] | None,
        is_main: bool,
        own: ClusterDifferences,
    ) -> Declared:
        config, ref, policy = workload.config, Ref.of(source.data), None
        template = self._variant(source.data, workload, [], is_main)
        if placed is None:
            policy = self._policy_for(template, workload)
            schedule = schedule_of(policy.data, template, members_of(self.clusters))
            held = suspended_clusters(policy.data, schedule.clusters)
            if absent := [n for n in schedule.clusters if not own.reaches(ref, n)]:
                message = f"This policy would send {ref} to {absent[0]}, whose rendering lacks it."
                fix = f"Give {workload.key} a `placement`."
                raise Refused(Problem("no-placement", str(ref), policy.at("spec"), message, fix))
            if not schedule.clusters:
                message = f"This policy finds no member for {ref}."
                raise Refused(
                    Problem(
                        "no-placement",
                        str(ref),
                        policy.at("spec", "placement"),
                        message,
                        "Widen it.",
                    )
                )
        else:
            assert config.placement
            idle = [] if can_stand_by(template) else config.placement.standby
            placed = {n: w for n, w in placed.items() if own.reaches(ref, n) and n not in idle}
            schedule, held = Schedule(tuple(placed)), config.placement.hold
            if config.placement.weights is not None and replicas(template) is not None:
                weights = {name: weight for name, weight in placed.items() if weight}
                standby = (name for name in config.placement.standby if name in placed)
                schedule = Schedule((*weights, *standby), weights)
        variants = {
            name: self._variant(own.applied(source.data, name), workload, keys, is_main)
            if (keys := workload.override_keys(name)) or own.patch(ref, name)
            else template
            for name in schedule.clusters
        }
        waiting = tuple(n for n in schedule.clusters if n in held or self.clusters[n].skip)
        return Declared(
            ref, workload, source, template, variants, schedule, waiting, policy, own, is_main
        )

    def _variant(self, manifest: Json, workload: Workload, keys: list[str], is_main: bool) -> Json:
        config, body = workload.config, manifest
        blocks = [workload.entry, *(workload.entry.child("overrides", key) for key in keys)]
        for layer, block in zip(layers(config, keys), blocks, strict=True):
            place = block.at("patch")
            if patch := patch_for(layer, Ref.of(manifest), is_main):
                body = merge(body, patch)
                refuse_if_any(malformed(Document(body, place.file, place.line)))
            if Ref.of(body) != Ref.of(manifest):
                message = "A patch cannot rename its object."
                raise Refused(
                    Problem("invalid-value", workload.key, place, message, "Remove that.")
                )
        result, labelled = variant(manifest, config, keys, is_main), [k for k in keys if "=" in k]
        swapped = [*reversed(labelled), *keys[len(labelled) :]]
        if len(labelled) > 1 and differences(result, variant(manifest, config, swapped, is_main)):
            message = (
                f"{' and '.join(labelled)} select one cluster, and disagree on {Ref.of(body)}."
            )
            place, fix = blocks[1].at(), "Set that field in the cluster's own override."
            raise Refused(Problem("conflicting-settings", workload.key, place, message, fix))
        return result

    def _policy_for(self, template: Json, workload: Workload) -> Document:
        chosen = winning_policy((each.data for each in self.policies), template)
        if chosen is None:
            message = f"{workload.key} has no placement, and no policy selects {Ref.of(template)}."
            fix = "Add `placement`, or select it in a document of moorage:policies."
            raise Refused(Problem("no-placement", workload.key, workload.entry.at(), message, fix))
        return next(each for each in self.policies if each.data is chosen)


def _secret_ref(workload: Workload, key: str) -> Ref:
    """As the entry names it, before any `targetNamespace`."""
    namespace, _, name = key.rpartition("/")
    return Ref.named("Secret", namespace or workload.config.namespace, name)
