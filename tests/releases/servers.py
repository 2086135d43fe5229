"""A chart repository and an OCI registry on loopback."""

import hashlib
import json
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from moorage.base.yaml_output import as_yaml
from sandbox.certificates import issue

_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
_CONFIG = "application/vnd.cncf.helm.config.v1+json"
_CHART = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Charts:
    """One server answers as both."""

    def __init__(self, folder, port):
        self.folder, self.files, self.entries = folder, {}, {}
        self.repository, self.registry = (
            f"https://127.0.0.1:{port}",
            f"oci://127.0.0.1:{port}/charts",
        )

    def publish(self, chart, version):
        line = ["helm", "package", chart, f"--version={version}", f"--destination={self.folder}"]
        subprocess.run(line, check=True, capture_output=True)
        name = f"{chart.name}-{version}.tgz"
        described = {"apiVersion": "v2", "name": chart.name, "version": version}
        self.files[f"/{name}"] = archive = (self.folder / name).read_bytes()
        self.entries[version] = described | {"urls": [name]}
        index = {"apiVersion": "v1", "entries": {chart.name: [*self.entries.values()]}}
        self.files["/index.yaml"] = as_yaml(index).encode()

        def blob(kind, data):
            self.files[f"/v2/charts/{chart.name}/blobs/{digest(data)}"] = data
            return {"mediaType": kind, "digest": digest(data), "size": len(data)}

        parts = {
            "config": blob(_CONFIG, json.dumps(described).encode()),
            "layers": [blob(_CHART, archive)],
        }
        manifest = json.dumps({"schemaVersion": 2, "mediaType": _MANIFEST, **parts}).encode()
        for tag in (version, digest(manifest)):
            self.files[f"/v2/charts/{chart.name}/manifests/{tag}"] = manifest


@contextmanager
def serving(folder, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            data = charts.files.get(self.path)
            self.send_response(404 if data is None else 200)
            self.send_header("Content-Length", str(len(data or b"")))
            self.send_header("Content-Type", _MANIFEST)
            self.send_header("Docker-Content-Digest", digest(data or b""))
            self.end_headers()
            self.wfile.write(data if data and self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    ca, tls = issue("charts-ca"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    pair = issue("charts", ca, hosts=["127.0.0.1"])
    (folder / "server.pem").write_text(pair.certificate + pair.key)
    (folder / "ca.pem").write_text(ca.certificate)
    tls.load_cert_chain(folder / "server.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "ca.pem"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        charts = Charts(folder, server.server_port)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield charts
        finally:
            server.shutdown()
