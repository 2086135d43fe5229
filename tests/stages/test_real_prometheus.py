"""`rollout.checks` against a real Prometheus, which scrapes a server that stands for the pods."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import urllib3
import yaml

from sandbox.processes import Supervisor, free_port
from sandbox.programs import ensure_programs
from tests.stages.both_modes import APPS, CANARY, ORDER
from tests.support.codes import caused


def error_ratios(place):
    """An image with `failing` in its name answers half of its requests with an error."""
    for cluster in ORDER:
        for app in APPS:
            is_failing = any("failing" in image for image in place.images(app, cluster))
            yield f'error_ratio{{cluster="{cluster}",app="{app}"}} {0.5 * is_failing}\n'


@pytest.fixture
def metrics_port(place):
    class Metrics(BaseHTTPRequestHandler):
        def do_GET(self):
            body = "".join(error_ratios(place)).encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Metrics) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture
def real_prometheus(metrics_port, tmp_path):
    target = {"job_name": "pods", "static_configs": [{"targets": [f"127.0.0.1:{metrics_port}"]}]}
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [target]}
    (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = [
        ensure_programs("prometheus")["prometheus"],
        f"--config.file={tmp_path / 'prometheus.yaml'}",
        f"--storage.tsdb.path={tmp_path / 'metrics'}",
        f"--web.listen-address={address}",
    ]

    def has_scraped():
        try:
            answer = urllib3.request("GET", f"http://{address}/api/v1/query?query=error_ratio")
        except urllib3.exceptions.HTTPError:
            return False
        return b"cluster" in answer.data

    supervisor = Supervisor(tmp_path / "logs")
    try:
        supervisor.start("prometheus", command).wait_until(has_scraped)
        yield f"http://{address}"
    finally:
        supervisor.stop()


def test_an_image_that_is_ready_but_returns_errors_is_reverted(both, fleet, real_prometheus):
    both.declare()
    both.start(CANARY | {"soak": "3s"})
    fleet.config["prometheus"] = real_prometheus
    for name in APPS:
        check = {"query": f'error_ratio{{cluster="$cluster",app="{name}"}}', "max": 0.01}
        fleet.workloads[name]["rollout"] = {"onFailure": "revert", "checks": [check]}
    pods = both.later_pods()
    both.ship("failing")
    said = fleet.refused()
    assert "was 0.5, above the maximum of 0.01" in caused("gate-failed", said)
    assert "api, web: reverted" in caused("rollout-failed", said)
    assert (both.tags(), both.later_pods()) == (["1"] * 3, pods)

    both.ship("2")
    fleet.up()
    assert both.tags() == ["2"] * 3
