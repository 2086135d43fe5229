"""A network namespace with no way out, for the node, its pods and everything that talks to them."""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sandbox.processes import SandboxError

BRIDGE = "pods"
SUBNET = "10.244.0.0/24"
NODE_ADDRESS = "10.244.0.1"

_CLONE_NEWNET = 0x40000000
_LINKS = f"""
link set lo up
link add {BRIDGE} address 02:00:00:00:00:01 type bridge
address add {NODE_ADDRESS}/24 dev {BRIDGE}
link set {BRIDGE} up
route add default dev {BRIDGE}
"""


@contextmanager
def own_network() -> Iterator[None]:
    """Move this thread into a new namespace. The threads and processes that it starts follow."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as outside:
        if libc.unshare(_CLONE_NEWNET):
            reason = os.strerror(ctypes.get_errno())
            raise SandboxError(f"Cannot make a network namespace: {reason}.")
        try:
            subprocess.run(["ip", "-batch", "-"], input=_LINKS.strip(), text=True, check=True)
            Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
            yield
        finally:
            libc.setns(outside.fileno(), _CLONE_NEWNET)
