"""The `pulumi` command: read a stack's state and secret config, or hand over to it."""

import json
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from moorage.base.problems import CannotRun, Problem
from moorage.base.secrecy import EngineValue
from moorage.base.stack_state import StackState

_SIGNATURE = "4dabf18193072939515e22adb298388d"
_SECRET = "1b47061264138c4ac30d75fd1eb44270"
_SECONDS = 300


class NoSuchStack(CannotRun):
    pass


def export_state(root: Path, stack: str, name: str) -> StackState:
    """The state of the stack's Fleet. `name` is `PROJECT/STACK`."""
    deployment = _pulumi(root, stack, "stack", "export").get("deployment") or {}
    return StackState.from_outputs(
        {
            each["urn"]: {"type": each["type"], "outputs": revealed(each.get("outputs"))}
            for each in deployment.get("resources") or ()
            if not each.get("delete")
        },
        name,
        of_fleet=True,
    )


def engine_config(root: Path, stack: str) -> dict[str, EngineValue]:
    """The config that Pulumi hands to the program, with the project's and an environment's keys."""
    return {
        key: EngineValue(each["value"], bool(each.get("secret")))
        for key, each in _pulumi(root, stack, "config", "--json").items()
        if each.get("value") is not None
    }


def become_pulumi(root: Path, stack: str, words: Sequence[str], env: Mapping[str, str]) -> NoReturn:
    """Replace this process, so that Ctrl-C and a pipeline's signals reach the engine."""
    try:
        os.chdir(root)
        os.execvpe("pulumi", ["pulumi", *words, f"--stack={stack}"], env)
    except OSError as error:
        raise _cannot_run(stack, words, error) from None


def run_pulumi(root: Path, stack: str, words: Sequence[str], env: Mapping[str, str]) -> int:
    """Run it on this terminal, and return its exit code. It decides how to end after a signal."""
    try:
        child = subprocess.Popen(["pulumi", *words, f"--stack={stack}"], cwd=root, env=env)
    except OSError as error:
        raise _cannot_run(stack, words, error) from None
    # A terminal sends Ctrl-C to both, and Pulumi takes a second one as an order to stop unsaved.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    return child.wait()


def _cannot_run(stack: str, words: Sequence[str], error: Exception) -> CannotRun:
    message = f"Cannot run `pulumi {' '.join(words)}`: {getattr(error, 'strerror', 'it hangs')}."
    fix = "Put Pulumi on PATH, and log in to its backend."
    return CannotRun(Problem("pulumi-failed", stack, None, message, fix))


def _pulumi(root: Path, stack: str, *words: str) -> Any:
    line = ["pulumi", *words, "--show-secrets", f"--stack={stack}", "--non-interactive"]
    try:
        done = subprocess.run(
            line, cwd=root, capture_output=True, encoding="utf-8", check=False, timeout=_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _cannot_run(stack, words, error) from None
    if done.returncode:
        failure = NoSuchStack if "no stack named" in done.stderr else CannotRun
        message = f"Cannot read the stack {stack}: {done.stderr.strip().removeprefix('error: ')}."
        raise failure(
            Problem(
                "pulumi-failed",
                stack,
                None,
                message,
                "Check `pulumi login`, and the stack's passphrase or key.",
            )
        )
    return json.loads(done.stdout)


def revealed(value: Any) -> Any:
    if isinstance(value, list):
        return [revealed(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get(_SIGNATURE) == _SECRET:
        return revealed(json.loads(value["plaintext"]))
    return {key: revealed(item) for key, item in value.items()}
