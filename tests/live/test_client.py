"""Throttling, expired list tokens and refusals, from a server of the test's own."""

import pytest

from moorage.base.problems import CannotRun
from moorage.live.parallel import in_parallel
from moorage.live.waiting import wait_until
from moorage.live.workloads.read import list_in, read_kinds
from tests.support.codes import raises
from tests.support.fake_api import listing
from tests.support.objects import config_map


def page(*names, more=""):
    return listing(
        *({"metadata": {"name": name, "namespace": "shop"}} for name in names), more=more
    )


@pytest.fixture
def served(fake_api):
    """A client, the answers that its server gives in turn, and the requests that it got."""
    api = fake_api()
    return api.client(), api.answers, api.requests


def names(objects):
    return [each["metadata"]["name"] for each in objects]


def test_throttling_is_waited_out_and_bounded(served):
    client, answers, _ = served
    answers += [(429, {}), page("a", more="1"), (429, {}), page("b")]
    assert names(client.list("v1", "Pod")) == ["a", "b"]
    answers += [(429, {"message": "slow down"})] * 6
    with raises("api-error", r"west \(429\): slow down"):
        client.list("v1", "Pod")


def test_an_expired_token_starts_the_list_over(served):
    client, answers, asked = served
    answers += [page("gone", more="1"), (410, {}), page("a", more="2"), page("b")]
    assert names(client.list("v1", "Pod")) == ["a", "b"]
    assert asked[-1].url.endswith("continue=2")


def test_a_forbidden_cluster_is_never_taken_for_an_empty_one(served):
    client, answers, _ = served
    answers.append((403, {"message": "pods is forbidden"}))
    with raises("forbidden", r"docs/permissions\.md", CannotRun):
        read_kinds(client, {("v1", "Pod"): {"shop"}})


def test_many_namespaces_take_one_request_unless_that_is_forbidden(served):
    client, answers, asked = served
    namespaces = {"shop", *"abcdefgh"}
    answers.append(page("a"))
    assert names(list_in(client, "v1", "Pod", namespaces)) == ["a"]
    assert len(asked) == 1
    answers += [(403, {}), *[page()] * 8, page("a")]
    assert names(list_in(client, "v1", "Pod", namespaces)) == ["a"]


def test_a_throttled_write_is_sent_again_and_a_failed_one_is_not(served):
    client, answers, asked = served
    body = config_map("web")
    answers += [(429, {}), (201, body), (500, {})]
    assert client.create(body) == body
    with raises("api-error"):
        client.create(body)
    assert [each.body for each in asked] == [body] * 3


def test_a_server_that_is_no_kubernetes_or_is_gone(fake_api):
    api = fake_api()
    api.kinds, api.answer = {}, lambda _: (404, {})
    with raises("not-kubernetes", "west"):
        api.client().require_kubernetes()
    api.close()
    with raises("unreachable", api.url, CannotRun):
        api.client().require_kubernetes()


def test_every_clusters_failure_is_reported(fake_api):
    apis = {name: fake_api() for name in ("west", "east", "edge")}
    for api, answer in zip(apis.values(), [(401, {}), page("a"), (403, {})], strict=True):
        api.answers.append(answer)
    with raises("cannot-log-in", "west", CannotRun) as failure:
        in_parallel(apis, lambda name: apis[name].client(name).list("v1", "Pod"))
    assert [each.subject for each in failure.value.problems] == ["west", "edge"]


def test_a_wait_is_bounded_and_says_what_it_waited_for():
    with raises("timed-out", "for the pods: web is not ready", CannotRun):
        wait_until(lambda: ["web is not ready"], "the pods", 0, "Look.")
