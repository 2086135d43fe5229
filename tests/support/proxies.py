"""A proxy on loopback that speaks HTTP CONNECT and SOCKS5, and leads to one server only."""

import base64
import select
import socket
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer


class Proxy(ThreadingTCPServer):
    """`asked` has the login and the host of each tunnel. Whatever the host, it ends at `api`."""

    daemon_threads = True

    def __init__(self, api):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.target, self.asked = api.server.server_address, []
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Tunnel(StreamRequestHandler):
    def handle(self):
        is_socks = self.rfile.read(1) == b"\5"
        asked, answer = self.socks() if is_socks else self.connect()
        self.server.asked.append(asked)
        self.wfile.write(answer)
        with socket.create_connection(self.server.target) as server, suppress(OSError):
            other = {server: self.connection, self.connection: server}
            while ready := select.select(other, [], [], 10)[0]:
                if not (data := ready[0].recv(2**16)):
                    return
                other[ready[0]].sendall(data)

    def connect(self):
        host, login = self.rfile.readline().decode().split()[1].partition(":")[0], ""
        while line := self.rfile.readline().strip():
            if line.lower().startswith(b"proxy-authorization:"):
                login = base64.b64decode(line.split()[-1]).decode()
        return (login, host), b"HTTP/1.1 200 OK\r\n\r\n"

    def socks(self):
        def counted():
            return self.rfile.read(self.rfile.read(1)[0]).decode()

        login = ""
        if "\2" in counted():
            self.wfile.write(b"\5\2")
            self.rfile.read(1)
            login = f"{counted()}:{counted()}"
        self.wfile.write(b"\1\0" if login else b"\5\0")
        assert self.rfile.read(4)[3] == 3, "the client looked the name up itself"
        host = counted()
        self.rfile.read(2)
        return (login, host), b"\5\0\0\1" + bytes(6)
