"""Work that has its place between two resources: a last check, or a wait."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import pulumi

from moorage.base.problems import MoorageError
from moorage.resources.errors import as_run_errors

Dependency = pulumi.Resource | pulumi.Output[Any]


def after(
    dependencies: Iterable[Dependency],
    action: Callable[[], object],
    recover: Callable[[MoorageError], Awaitable[MoorageError]] | None = None,
) -> pulumi.Output[Any]:
    """Run a blocking action during `up`, once the dependencies are written.

    The result is an empty list, so that it can stand in a resource's `depends_on`.
    `recover` gets the action's error first, and gives the one that ends the run.
    """

    earlier = list(dependencies)

    async def run() -> list[pulumi.Resource]:
        if not pulumi.runtime.is_dry_run():
            for dependency in earlier:
                await _done(dependency).future()
            with as_run_errors():
                try:
                    await asyncio.to_thread(action)
                except MoorageError as error:
                    raise (await recover(error) if recover else error) from None
        return []

    return pulumi.Output.from_input(run())


def on_failure(work: pulumi.Output[Any], action: Callable[[], object]) -> pulumi.Output[Any]:
    """Resolves like `work`. If that fails, `action` runs before the failure ends the program."""

    async def run() -> Any:
        try:
            return await work.future()
        except Exception:
            await asyncio.to_thread(action)
            raise

    return pulumi.Output.from_input(run())


def reporter(resource: pulumi.Resource | None = None) -> Callable[[str], None]:
    """Logs for an action, in whose thread Pulumi's own logging fails.

    Without a resource the text is progress, which the final summary leaves out.
    """
    loop = asyncio.get_event_loop()

    def report(text: str) -> None:
        loop.call_soon_threadsafe(pulumi.log.info, text, resource, None, resource is None)

    return report


def _done(dependency: Dependency) -> pulumi.Output[Any]:
    if isinstance(dependency, pulumi.CustomResource):
        return dependency.id
    return dependency.urn if isinstance(dependency, pulumi.Resource) else dependency
