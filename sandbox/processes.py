"""Start the sandbox's servers so that none outlives its owner, and wait for them."""

import contextlib
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


class SandboxError(Exception):
    """A part of the sandbox did not start, or refused a command."""


_ports_given: set[int] = set()


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def free_port(within: range = range(20000, 30000)) -> int:
    """A free port below the kernel's own range, where no outgoing connection can take it."""
    while True:
        port = within[int.from_bytes(os.urandom(4)) % len(within)]
        if port not in _ports_given and is_free(port):
            _ports_given.add(port)
            return port


def wait_for(what: str, check: Callable[[], T | None], seconds: float = 120) -> T:
    """Poll until `check` returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        if time.monotonic() > deadline:
            raise SandboxError(f"Gave up after {seconds:.0f} s of waiting for {what}.")
        time.sleep(0.1)
    return result


def end_session(leader: int) -> None:
    """Kill what is left of a child's session. Pulumi gives each plugin its own process group."""
    for entry in Path("/proc").iterdir():
        with contextlib.suppress(ValueError, OSError):
            if os.getsid(int(entry.name)) == leader:
                os.kill(int(entry.name), signal.SIGKILL)


class Server:
    def __init__(self, name: str, process: subprocess.Popen[bytes], log: Path) -> None:
        self.name = name
        self.log = log
        self._process = process

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def check(self) -> None:
        if not self.running:
            last_lines = "\n".join(self.log.read_text(errors="replace").splitlines()[-5:])
            raise SandboxError(f"{self.name} stopped. The end of {self.log}:\n{last_lines}")

    def wait_until(self, ready: Callable[[], object]) -> None:
        def alive_and_ready() -> object:
            self.check()
            return ready()

        wait_for(f"{self.name} (see {self.log})", alive_and_ready)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


class Supervisor:
    """Keeps servers in one process group, whose leader kills the group when its input closes.

    The input also closes when this process is killed, which no signal handler could cover.
    """

    def __init__(self, logs: Path) -> None:
        logs.mkdir(parents=True, exist_ok=True)
        self._logs = logs
        self._servers: list[Server] = []
        self._lock = threading.Lock()
        self._leader = subprocess.Popen(
            ["/bin/sh", "-c", "read -r _; kill -KILL 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def start(
        self, name: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> Server:
        log = self._logs / f"{name}.log"
        with self._lock, log.open("ab") as output:
            if self._leader.poll() is not None:
                raise SandboxError(f"Cannot start {name}: the sandbox has stopped.")
            process = subprocess.Popen(
                command,
                cwd=self._logs,
                # Trades memory for the processor time that many servers compete for.
                env={"HOME": str(self._logs), "GOGC": "200", **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                process_group=self._leader.pid,
            )
            self._servers.append(server := Server(name, process, log))
        return server

    def find(self, *names: str) -> Server:
        """The running server that has one of these names."""
        return next(each for each in self._servers if each.name in names and each.running)

    def stop(self) -> None:
        with self._lock:
            if self._leader.poll() is None:
                self._leader.communicate()
            for server in self._servers:
                server.stop()
