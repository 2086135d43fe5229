"""Tell a whole `pulumi up` from one with `--target` or `--exclude`.

The engine does not say which it is. But it skips what a partial run leaves out, and so shows it.
"""

from collections.abc import Sequence
from typing import Any

import pulumi

from moorage.base.problems import Problem, Refused
from moorage.live.workloads.write import WHOLE_STACK

_PROBE = "fleet/whole-run"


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
    if await _is_up(parent):
        message = "This run leaves out a part of the stack, and so would skip waits and gates."
        raise Refused(Problem("partial-run", "pulumi", None, message, WHOLE_STACK))
    return False


def _holds(stored: Any, wanted: Any) -> bool:
    # The engine can leave out an empty list.
    if isinstance(stored, dict):
        return all(stored.get(key, []) == value for key, value in wanted.items())
    return bool(stored == wanted)


async def _is_up(parent: pulumi.Resource) -> bool:
    """Register two new resources that do nothing, and see which of them the engine creates.

    | the run              | a Stash | a provider |
    | `--exclude`          | created | created    |
    | `--target`           | skipped | skipped    |
    | `destroy`, `refresh` | skipped | created    |
    """
    options = pulumi.ResourceOptions(parent=parent)
    if await _exists(pulumi.Stash(_PROBE, input=None, opts=options)):
        return True
    return not await _exists(pulumi.ProviderResource("pulumi", _PROBE, None, options))


async def _exists(resource: pulumi.CustomResource) -> bool:
    return bool(await resource.id.future())
