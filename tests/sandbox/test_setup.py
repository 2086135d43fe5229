"""Installing programs, and leaving no process behind."""

import subprocess
import sys
from pathlib import Path

import pytest

from sandbox.karmada.levels import choose_level
from sandbox.processes import SandboxError, free_port, is_free, wait_for
from sandbox.programs import PROVIDER_PROGRAM, ensure_programs

OWNER = """
import sys
from pathlib import Path
from sandbox.processes import Supervisor

address = ("127.0.0.1", int(sys.argv[2]))
listen = f"import socket, time; kept = socket.create_server({address}); time.sleep(600)"
supervisor = Supervisor(Path(sys.argv[1]))
supervisor.start("listener", [sys.executable, "-c", listen]).wait_until(lambda: False)
"""
DOWNLOADER = f"""#!/bin/sh
plugin="$PULUMI_HOME/plugins/$3-$4-$5"
/bin/mkdir -p "$plugin" && echo downloaded >"$plugin/{PROVIDER_PROGRAM}"
"""


def test_servers_end_when_their_owner_is_killed(tmp_path):
    port, root = free_port(), Path(__file__).parents[2]
    with subprocess.Popen([sys.executable, "-c", OWNER, tmp_path, str(port)], cwd=root) as owner:
        try:
            wait_for("the server to listen", lambda: not is_free(port))
        finally:
            owner.kill()
    assert wait_for("the server to end", lambda: is_free(port), seconds=20)


def test_with_pulumi_on_path_nothing_of_pulumi_is_built(tmp_path, monkeypatch):
    pulumi = tmp_path / "pulumi"
    pulumi.write_text(DOWNLOADER)
    pulumi.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("sandbox.programs._go", lambda *_: pytest.fail("built from source"))
    programs = ensure_programs("pulumi", PROVIDER_PROGRAM)
    assert programs["pulumi"] == pulumi
    assert programs[PROVIDER_PROGRAM].read_text() == "downloaded\n"


def test_an_incomplete_karmada_folder_is_named_with_what_it_lacks(tmp_path, monkeypatch):
    monkeypatch.setenv("KARMADA_BIN", str(tmp_path))
    with pytest.raises(SandboxError, match="lacks karmada-controller-manager"):
        choose_level()
