"""Policies claim templates, and each claimed template gets a binding."""

import copy
import uuid

from sandbox.api import ApiError, Object, dig, new, path
from sandbox.control import Loop, Mirror
from sandbox.karmada.standin import marks
from sandbox.karmada.standin.crds import BINDINGS, POLICIES
from sandbox.karmada.standin.marks import Ref, annotations, is_deleting, labels, mark
from sandbox.karmada.standin.plane import Plane
from sandbox.karmada.standin.selectors import specificity
from sandbox.processes import SandboxError

POLICY_FINALIZERS = {
    "PropagationPolicy": "karmada.io/propagation-policy-controller",
    "ClusterPropagationPolicy": "karmada.io/cluster-propagation-policy-controller",
}
BINDING_FINALIZERS = {
    "ResourceBinding": "karmada.io/binding-controller",
    "ClusterResourceBinding": "karmada.io/cluster-resource-binding-controller",
}
_COPIED = ("placement", "conflictResolution", "preserveResourcesOnDeletion", "suspension")
_REPLICA_FIELDS = {"Deployment": "replicas", "StatefulSet": "replicas", "Job": "parallelism"}
_NEVER_TEMPLATES = ("Event", "Lease", "Endpoints", "EndpointSlice", "IPAddress", "ComponentStatus")


def replica_field(template: Object) -> str | None:
    return _REPLICA_FIELDS.get(template["kind"])


def _content(template: Object, with_marks: bool) -> Object:
    """What counts as a change of the template."""
    ignored = ("resourceVersion", "managedFields", "generation")
    metadata = {key: value for key, value in template["metadata"].items() if key not in ignored}
    for field in ("labels", "annotations"):
        metadata[field] = {
            key: value
            for key, value in metadata.get(field, {}).items()
            if with_marks or ".karmada.io" not in key or key == marks.SKIP_NAMESPACE
        }
    return {**template, "metadata": metadata, "status": None}


def _claim(template: Object) -> Ref | None:
    for kind in POLICY_FINALIZERS:
        if name := annotations(template).get(mark(kind, "name")):
            return Ref(POLICIES, kind, name, annotations(template).get(mark(kind, "namespace"), ""))
    return None


def _best(template: Object, policies: list[Object]) -> Object | None:
    def rank(policy: Object) -> tuple[bool, int, int, str]:
        return (
            policy["kind"] == "ClusterPropagationPolicy",
            -policy["spec"]["priority"],
            -specificity(template, policy),
            policy["metadata"]["name"],
        )

    candidates = (p for p in policies if not is_deleting(p) and specificity(template, p))
    return min(candidates, key=rank, default=None)


def _replica_requirements(template: Object) -> Object | None:
    """Not the real figures: all that matters here is whether there are any."""
    pod = dig(template, "spec", "template", "spec") or {}
    claim = {key: pod[key] for key in ("nodeSelector", "tolerations") if pod.get(key)}
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    if affinity := dig(pod, "affinity", "nodeAffinity", required):
        claim["hardNodeAffinity"] = affinity
    containers = [*pod.get("containers", []), *pod.get("initContainers", [])]
    asks = any(dig(c, "resources", key) for c in containers for key in ("requests", "limits"))
    return {"nodeClaim": claim} if claim or asks else None


class Detector:
    def __init__(self, plane: Plane) -> None:
        self._plane = plane
        self._api = plane.api
        self._templates: dict[tuple[str, str], Mirror] = {}
        # The flag says whether a user wrote the template, which alone activates a Lazy policy.
        self._loop: Loop[tuple[Ref, bool]] = Loop(self._reconcile, plane.stopped)
        self._deleted_policies = Loop(self._let_go, plane.stopped)
        self._watch_kinds(None)
        discovery = Loop(self._watch_kinds, plane.stopped)
        crds = self._templates["apiextensions.k8s.io/v1", "CustomResourceDefinition"]
        crds.listen(lambda *_: discovery.add(None))
        for kind in POLICY_FINALIZERS:
            plane.mirrors[kind].listen(self._on_policy)

    def _watch_kinds(self, _: None) -> None:
        for served in self._api.resources():
            api_version, kind = key = served["apiVersion"], served["kind"]
            wanted = served["preferred"] and "watch" in served["verbs"]
            unwanted = ".karmada.io/" in api_version or kind in _NEVER_TEMPLATES
            if wanted and not unwanted and key not in self._templates:
                url = path(api_version, served["plural"])
                self._templates[key] = Mirror(self._api, url, self._plane.stopped)
                self._templates[key].listen(self._on_template)

    def _on_template(self, before: Object | None, after: Object | None) -> None:
        if not after or marks.is_reserved(after["metadata"].get("namespace", "")):
            return
        if before and _content(before, with_marks=True) == _content(after, with_marks=True):
            return
        only_marks = before and _content(before, False) == _content(after, False)
        self._loop.add((Ref.of(after), not (only_marks and _claim(after))))

    def _on_policy(self, before: Object | None, after: Object | None) -> None:
        if after and is_deleting(after):
            self._deleted_policies.add(Ref.of(after))
        elif after and dig(before, "spec") != after["spec"]:
            for template in self._in_reach_of(after, before):
                if _claim(template) == Ref.of(after) or specificity(template, after):
                    self._loop.add((Ref.of(template), False))

    def _in_reach_of(self, *policies: Object | None) -> list[Object]:
        selectors = [s for p in policies if p for s in p["spec"]["resourceSelectors"]]
        kinds = {(s["apiVersion"], s["kind"]) for s in selectors} & self._templates.keys()
        return [
            template
            for kind in kinds
            for template in self._templates[kind].all()
            if not marks.is_reserved(template["metadata"].get("namespace", ""))
        ]

    def _let_go(self, ref: Ref) -> None:
        """A deleted policy clears its claims. Bindings, Works and members stay as they are."""
        if not (policy := ref.read(self._api)) or not is_deleting(policy):
            return
        for claimed in [*self._plane.all(*BINDING_FINALIZERS), *self._in_reach_of(policy)]:
            if _claim(claimed) == ref and (obj := self._api.read(claimed)):
                marks.stop_pointing_to(obj, ref.kind)
                self._api.replace(obj)
        marks.drop_finalizer(self._api, policy, POLICY_FINALIZERS[ref.kind])

    def _reconcile(self, key: tuple[Ref, bool]) -> None:
        ref, by_user = key
        template = ref.read(self._api)
        if not template or is_deleting(template):
            return
        if claim := _claim(template):
            policy = claim.read(self._api)
            if not policy or is_deleting(policy) or not specificity(template, policy):
                marks.stop_pointing_to(template, claim.kind)
                self._api.replace(template)
                return
        elif not (policy := self._find_policy(template, by_user)):
            return
        self._await_overrides(policy, ref)
        if labels(template).get(mark(policy["kind"], "permanent-id")) != marks.permanent_id(policy):
            marks.point_to(template, policy)
            template = self._api.replace(template)
        if by_user or policy["spec"].get("activationPreference") != "Lazy":
            self._bind(template, policy)

    def _find_policy(self, template: Object, by_user: bool) -> Object | None:
        policy = _best(template, self._plane.all(*POLICY_FINALIZERS))
        if policy or not by_user:
            return policy and self._api.read(policy)
        # A policy written just before its template may not have reached the mirror.
        namespace = template["metadata"].get("namespace")
        own = self._api.list(POLICIES, "propagationpolicies", namespace) if namespace else []
        return _best(template, own + self._api.list(POLICIES, "clusterpropagationpolicies"))

    def _await_overrides(self, policy: Object, template: Ref) -> None:
        for name in policy["spec"].get("dependentOverrides", []):
            if not (
                self._plane.mirrors["OverridePolicy"].get(name, template.namespace)
                or self._plane.mirrors["ClusterOverridePolicy"].get(name)
            ):
                raise SandboxError(f"waiting for the override {name}")

    def _bind(self, template: Object, policy: Object) -> None:
        ref, place = Ref.of(template), template["metadata"]
        kind = "ResourceBinding" if ref.namespace else "ClusterResourceBinding"
        metadata = {
            "labels": {mark(kind, "permanent-id"): str(uuid.uuid4())},
            "finalizers": [BINDING_FINALIZERS[kind]],
            "ownerReferences": marks.owned_by(template),
        }
        blank = new(BINDINGS, kind, marks.binding_name(ref), ref.namespace, metadata=metadata)
        before = self._api.read(blank)
        if before and before["metadata"]["ownerReferences"][0]["uid"] != place["uid"]:
            raise ApiError(409, "the binding of an earlier template of this name is still there")
        binding = copy.deepcopy(before or blank)
        for other in POLICY_FINALIZERS:
            marks.stop_pointing_to(binding, other)
        marks.point_to(binding, policy)
        identity = ("name", "namespace", "uid", "resourceVersion")
        field = replica_field(template)
        spec = {
            "resource": {"apiVersion": ref.api_version, "kind": ref.kind}
            | {key: place[key] for key in identity if key in place},
            "replicas": (field and template["spec"].get(field)) or None,
            "replicaRequirements": field and _replica_requirements(template),
            "clusters": dig(before, "spec", "clusters"),
            **{key: policy["spec"].get(key) for key in _COPIED},
        }
        binding["spec"] = {key: value for key, value in spec.items() if value is not None}
        if not before:
            self._api.create(binding)
        elif binding != before:
            self._api.replace(binding)
