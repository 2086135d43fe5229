"""Tell a whole `pulumi up` from one with `--target` or `--exclude`.

The engine does not say which it is. But it skips what a partial run leaves out, and so shows it.
"""

import uuid
from collections.abc import Sequence
from typing import Any

import pulumi

from moorage.base.problems import Problem, Refused
from moorage.live.workloads.write import WHOLE_STACK

_WHOLE_RUN = "fleet/whole-run"
_REFUSAL = "[partial-run] --target would skip waits and gates, so run the whole stack"


async def is_applying(
    stashes: Sequence[tuple[pulumi.Stash, Any]],
    created: Sequence[pulumi.CustomResource],
    parent: pulumi.Resource,
) -> bool:
    """Tell whether the engine has stored the run's intent, so that moorage may write.

    It has not in `destroy` and `refresh` with `--run-program`, which go on without moorage's
    writes. A partial `up` is refused, since Pulumi's writes would then skip every wait and gate.
    """
    are_stored = [_holds(await stash.input.future(), wanted) for stash, wanted in stashes]
    exist = [await _exists(resource) for resource in created]
    if all(are_stored) and all(exist):
        return True
    await _refuse_unless_destroy_or_refresh(parent)
    return False


def _holds(stored: Any, wanted: Any) -> bool:
    # The engine can leave out an empty list.
    if isinstance(stored, dict):
        return all(stored.get(key, []) == value for key, value in wanted.items())
    return bool(stored == wanted)


async def _refuse_unless_destroy_or_refresh(parent: pulumi.Resource) -> None:
    """Register two new resources that do nothing. `destroy` and `refresh` skip them both."""
    # The name is new each time, since a refused run leaves its Stash in the state.
    name = f"{_WHOLE_RUN}/{uuid.uuid4().hex[:8]}"
    stash = pulumi.Stash(name, input=True, opts=pulumi.ResourceOptions(parent=parent))
    if await _exists(stash):
        message = "This run leaves out a part of the stack, and so would skip waits and gates."
        raise Refused(Problem("partial-run", "pulumi", None, message, WHOLE_STACK))
    # `--target` has skipped the Stash. It never skips a provider, so the engine itself now refuses
    # the run for that dependency. Its error shows the provider's name, so that is the message.
    options = pulumi.ResourceOptions(parent=parent, depends_on=[stash])
    await _exists(pulumi.ProviderResource("pulumi", _REFUSAL, None, options))


async def _exists(resource: pulumi.CustomResource) -> bool:
    return bool(await resource.id.future())
