"""A network line to one of the sandbox's servers, which a test can cut."""

import contextlib
import socket
import threading


class Line:
    def __init__(self, target_port):
        self.target_port, self.is_cut, self.sockets = target_port, False, []
        self.before_sending = lambda: None
        """Called before each piece of a request goes on, which waits for it."""
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def access(self, cluster, folder):
        """The keys of a stack's cluster that lead over this line."""
        path = folder / f"{cluster.name}.kubeconfig"
        path.write_text(cluster.kubeconfig.read_text().replace(f":{cluster.port}", f":{self.port}"))
        return {"kubeconfig": {"path": str(path)}}

    def cut(self):
        self.is_cut = True
        while self.sockets:
            with contextlib.suppress(OSError):
                self.sockets.pop().shutdown(socket.SHUT_RDWR)

    def mend(self):
        self.is_cut = False

    def close(self):
        self.cut()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _before_sending(self):
        self.before_sending()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self.listener.accept()
                threading.Thread(target=self._connect, args=(near,), daemon=True).start()

    def _connect(self, near):
        with contextlib.suppress(OSError), near:
            if not self.is_cut:
                with socket.create_connection(("127.0.0.1", self.target_port)) as far:
                    for end in (near, far):
                        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self.sockets += [near, far]
                    threading.Thread(target=_pump, args=(far, near), daemon=True).start()
                    _pump(near, far, self._before_sending)


def _pump(source, sink, before=lambda: None):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            before()
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
