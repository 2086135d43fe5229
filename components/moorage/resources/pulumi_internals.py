"""All that moorage uses of Pulumi and that Pulumi does not promise to keep."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import pulumi
from pulumi import _types
from pulumi.runtime import config
from pulumi.runtime.sync_await import _sync_await

from moorage.base.problems import CannotRun, Json, Problem
from moorage.base.secrecy import Secure
from moorage.base.stack_state import LEAST_PULUMI, StackState

T = TypeVar("T")
_READ = "pulumi:pulumi:readStackResourceOutputs"
_ATTEMPTS = 6
_BY_RUN: WeakKeyDictionary[pulumi.Resource, Json] = WeakKeyDictionary()


def read_stack_state(of_fleet: bool = False) -> StackState:
    """Read once per run: a later read would also show what this run wrote."""
    run = pulumi.runtime.get_root_resource()
    assert run is not None, "only a Pulumi program has a last applied state"
    if run not in _BY_RUN:
        _require_version()
        _BY_RUN[run] = _resources()
    name = f"{pulumi.get_project()}/{pulumi.get_stack()}"
    return StackState.from_outputs(_BY_RUN[run], name, of_fleet)


def is_secret_key(key: str) -> bool:
    """Whether a key of the config is a secret, or holds one."""
    return bool(config.is_config_secret(key))


def mark_config_secrets() -> None:
    """For a component whose plain arguments may have come from the secret config."""
    keys = {*config.get_config_secret_keys_env(), *(config._SECRET_KEYS.get() or ())}
    for text in filter(None, map(config.get_config, keys)):
        Secure(text)


def _require_version() -> None:
    try:
        pulumi.require_pulumi_version(f">={LEAST_PULUMI}")
    except AttributeError:
        # Pulumi's mocks, with which users test their programs, lack this call.
        return
    except Exception as error:
        message, fix = f"moorage needs Pulumi {LEAST_PULUMI} or later: {error}", "Upgrade it."
        raise CannotRun(Problem("pulumi-failed", "pulumi", None, message, fix)) from None


def _resources() -> Json:
    """The engine may be writing the checkpoint just now, and some backends then show half of it."""
    stack = f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
    for attempt in range(_ATTEMPTS):
        try:
            answer = pulumi.runtime.invoke(_READ, {"stackName": stack})
        except Exception as error:
            # The SDK raises a plain Exception for whatever the engine reports.
            reason = str(error).rpartition("returned an error: ")[2]
            time.sleep(0.2 * (attempt + 1))
        else:
            return dict((answer.value or {}).get("outputs") or {})
    raise CannotRun(
        Problem(
            "pulumi-failed", stack, None, f"Cannot read the stack's state: {reason}.", "Run again."
        )
    )


def keyword_arguments(args_class: type, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Inputs for a resource's constructor. Nested values stay dicts, which get no defaults."""
    names = {wire: name for name, wire in _types.input_type_py_to_pulumi_names(args_class).items()}
    names["resourceName"] = "resource_name_"
    return {names[key]: value for key, value in inputs.items()}


def resolved(output: pulumi.Output[Any]) -> tuple[bool, bool, Any]:
    """Wait for an Output. Returns whether it is known, whether it is a secret, and its value."""

    async def parts() -> tuple[bool, bool, Any]:
        return await output.is_known(), await output.is_secret(), await output.future()

    result: tuple[bool, bool, Any] = _sync_await(parts())
    return result


def in_background(work: Callable[[], T]) -> T:
    """Run `work` in a thread and wait for it, while Pulumi's event loop keeps running."""
    result: T = _sync_await(asyncio.to_thread(work))
    return result
