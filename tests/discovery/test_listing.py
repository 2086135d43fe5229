"""Taking stock of a cluster that answers on loopback."""

from moorage.discovery.listing import from_cluster
from moorage.discovery.skipping import NOT_TAKEN, Scope
from moorage.kube.objects import Ref
from sandbox.api import new
from tests.support import objects
from tests.support.codes import caused
from tests.support.fake_api import listing
from tests.support.objects import deployment

CLASS = new("networking.k8s.io/v1", "IngressClass", "public")
HOOK = new("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "sidecars")
ZONE = new("example.org/v1", "Zone", "a", spec={"size": 1})


def serving(api, *bodies, forbidden=(), down=()):
    """Make `api` hold these objects. Returns the list that gathers its requests."""
    asked = []
    held = [new("v1", "Namespace", "shop"), new("v1", "Secret", "key", "shop"), *bodies]

    def respond(request):
        asked.append(request)
        version = request.path.split("/", 2)[-1]
        if request.path == "/apis":
            versions = sorted({each["apiVersion"] for each in held} - {"v1"} | set(down))
            return 200, {"groups": [{"versions": [{"groupVersion": v}]} for v in versions]}
        if resources := {
            each["kind"]: {
                "kind": each["kind"],
                "name": each["kind"],
                "namespaced": "namespace" in each["metadata"],
                "verbs": ["create", "list"],
            }
            for each in held
            if each["apiVersion"] == version
        }:
            return 200, {"resources": list(resources.values())}
        kind = request.path.rpartition("/")[2]
        if kind in forbidden or version in down:
            return 403 if kind in forbidden else 500, {}
        found = [each for each in held if each["kind"] == kind]
        return listing(*found) if found else (404, {})

    api.respond = respond
    return asked


def stock(api):
    return from_cluster(api.client(), Scope(), lambda _: None)


def test_every_served_kind_is_taken_or_listed_and_secrets_are_never_read(fake_api):
    api = fake_api()
    definition = objects.with_spec(objects.definition("Zone", "example.org"), scope="Cluster")
    asked = serving(api, deployment("web"), definition, ZONE, CLASS, HOOK)
    inventory = stock(api)
    assert set(inventory.copies) == set(map(Ref.of, (deployment("web"), definition, ZONE)))
    assert {ref for ref, why in inventory.skipped if why == NOT_TAKEN} == {
        Ref.of(CLASS),
        Ref.of(HOOK),
    }
    assert not inventory.warnings
    accepts = {each.path.rpartition("/")[2]: each.headers["Accept"] for each in asked}
    assert "PartialObjectMetadata" in accepts["IngressClass"]
    assert "Secret" not in accepts


def test_reads_grow_with_kinds_and_not_with_objects(fake_api):
    counts = []
    for many in (1, 50):
        api = fake_api()
        names = [f"n{number}" for number in range(many)]
        limits = [new("v1", "LimitRange", name, name) for name in names]
        asked = serving(api, *(deployment(name, name) for name in names), *limits)
        assert len(stock(api).copies) == many
        counts.append(len(asked))
    assert counts[0] == counts[1]


def test_what_cannot_be_listed_and_would_not_be_taken_is_a_warning(fake_api):
    api = fake_api()
    serving(api, deployment("web"), CLASS, forbidden=["IngressClass"], down=["metrics.k8s.io/v1"])
    inventory = stock(api)
    warned = caused("not-taken", inventory.warnings)
    assert "IngressClass" in warned and "metrics.k8s.io" in warned
    assert list(inventory.copies) == [Ref.of(deployment("web"))]
