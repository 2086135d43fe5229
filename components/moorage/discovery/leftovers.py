"""Warn of what discovery leaves out of the files although a workload depends on it."""

from collections.abc import Collection, Iterator

from moorage.base.problems import Problem, warning
from moorage.discovery.inventory import Inventory
from moorage.discovery.skipping import BY_HAND
from moorage.kube.objects import Ref


def made_by_hand(inventory: Inventory) -> Iterator[Problem]:
    """Warn of each object that a person wrote or edited, and that cannot be declared."""
    for (ref, reason), clusters in sorted(inventory.skipped.items()):
        if reason == BY_HAND:
            message = f"Someone wrote or edited {ref} in {', '.join(clusters)}. It is not taken."
            fix = "Make the same in any other cluster before you place its workload there."
            yield warning("not-taken", str(ref), None, message, fix)


def left_to_controllers(inventory: Inventory, refs: Collection[Ref]) -> Iterator[Problem]:
    """Warn of the fields of new objects that a controller writes."""
    for ref in refs:
        by_writer: dict[str, set[str]] = {}
        for each in inventory.controlled(ref):
            by_writer.setdefault(each.writer, set()).add(each.field)
        for writer, fields in sorted(by_writer.items()):
            message = f"{writer} writes {', '.join(sorted(fields))} of {ref}, which is left to it."
            fix = "Do not set that in the files."
            yield warning("left-to-controller", str(ref), None, message, fix)
        if count := inventory.counts_left.get(ref):
            message = f"An autoscaler writes {count} of {ref}, which is left to it."
            yield warning("left-to-controller", str(ref), None, message, "Do not set it.")
