"""A server on loopback that answers as a Prometheus API does."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class FakePrometheus:
    """Answers each query with `series`: for each set of labels, its values, oldest first."""

    def __init__(self):
        self.series, self.failure, self.requests = {"a": [0]}, None, []
        fake = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                address = urlsplit(self.path)
                fake.requests.append((dict(parse_qsl(address.query)), self.headers))
                status, body = fake.failure or (200, fake.answer(address.path.endswith("range")))
                data = json.dumps(body).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def answer(self, is_range):
        result = []
        for name, values in self.series.items():
            points = [[0, str(value)] for value in values]
            samples = {"values": points} if is_range else {"value": points[-1]}
            result.append({"metric": {"pod": name}, **samples})
        kind = "matrix" if is_range else "vector"
        return {"status": "success", "data": {"resultType": kind, "result": result}}

    def close(self):
        self.server.shutdown()
        self.server.server_close()
