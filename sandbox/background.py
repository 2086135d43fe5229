"""The sandbox that `./dev up` leaves running."""

import fcntl
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from sandbox.fleet import Sandbox
from sandbox.processes import SandboxError, wait_for

KARMADA_PORT = 32443
"""The port that stacks/Pulumi.dev.yaml names."""
_NOT_FOR_SHELLS = ("HOME", "PATH", "LANG", "LC_ALL", "TMPDIR", "TZ")


def owner(folder: Path) -> int | None:
    """The process that runs the sandbox. It holds a lock, so a stale number is never trusted."""
    try:
        with (folder / "pid").open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return int(wait_for("the sandbox's process id", (folder / "pid").read_text))
    except FileNotFoundError:
        pass
    return None


def start(folder: Path) -> str:
    """Return a description once the sandbox is ready."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)
    log = folder / "sandbox.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", __name__, str(folder)],
            cwd=Path(__file__).parents[1],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        wait_for(
            "the sandbox", lambda: process.poll() is not None or (folder / "env").exists(), 300
        )
    except BaseException:
        process.terminate()
        process.wait()
        raise
    if process.poll() is not None:
        raise SandboxError(log.read_text().strip())
    return log.read_text().strip()


def stop(folder: Path) -> bool:
    if pid := owner(folder):
        os.kill(pid, signal.SIGTERM)
        wait_for("the sandbox to stop", lambda: not owner(folder))
    shutil.rmtree(folder, ignore_errors=True)
    return pid is not None


def saved_environment(folder: Path) -> dict[str, str]:
    return dict(json.loads((folder / "env.json").read_text()))


def _describe(box: Sandbox) -> None:
    print("Stand-ins:", *(f"  {line}" for line in box.stand_ins), sep="\n")
    taken = "" if box.karmada_port == KARMADA_PORT else f" ({KARMADA_PORT} is taken)"
    print(f"Node port for Karmada: {box.karmada_port}{taken}")
    print(f"Chart for Karmada: {box.chart}", flush=True)


def _save_environment(box: Sandbox) -> None:
    settings = {name: value for name, value in box.env.items() if name not in _NOT_FOR_SHELLS}
    (box.folder / "env.json").write_text(json.dumps(settings))
    # The second file appears, with the context `karmada`, once a control plane is installed.
    settings["KUBECONFIG"] += f":{box.folder / 'clusters' / 'karmada' / 'kubeconfig'}"
    lines = [f"export {name}={shlex.quote(value)}" for name, value in settings.items()]
    folders = f"{box.bin}:{Path(sys.executable).parent}"
    draft = box.folder / "env.draft"
    draft.write_text("\n".join([*lines, f'export PATH={shlex.quote(folders)}:"$PATH"', ""]))
    draft.rename(box.folder / "env")


def _serve(folder: Path) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (folder / "pid").open("w") as pid:
        fcntl.flock(pid, fcntl.LOCK_EX)
        print(os.getpid(), file=pid, flush=True)
        try:
            with Sandbox(folder, KARMADA_PORT) as box:
                _describe(box)
                _save_environment(box)
                while True:
                    signal.pause()
        except SandboxError as error:
            sys.exit(str(error))
        except KeyboardInterrupt:
            pass


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
