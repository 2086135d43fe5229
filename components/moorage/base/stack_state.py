"""What the last run left in Pulumi's state: the plan's third input."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from moorage.base.problems import Json

FLEET_TYPE = "moorage:index:Fleet"
LEAST_PULUMI = "3.219.0"
"""The record needs `Stash`, from 3.208. This is the first that can be asked for its version."""


@dataclass(frozen=True)
class Entry:
    urn: str
    type: str
    outputs: Json = field(repr=False)
    """Holds decrypted secrets: never log it."""

    @property
    def name(self) -> str:
        return self.urn.split("::", 3)[3]


@dataclass(frozen=True)
class StackState:
    """Trust only custom resources: after a failed run, component outputs are ahead of events."""

    entries: Mapping[str, Entry] = field(default_factory=dict)
    """By resource name, which moorage keeps unique across types."""
    name: str = ""
    """`PROJECT/STACK`."""

    @classmethod
    def from_outputs(cls, resources: Mapping[str, Json], name: str, of_fleet: bool) -> "StackState":
        """From a map of URN to type and outputs, as the engine reports it.

        A Fleet and the components that stand alone beside it do not see each other's resources.
        """
        entries = (
            Entry(urn, resource["type"], whole_numbers(resource.get("outputs") or {}))
            for urn, resource in resources.items()
            if (f"{FLEET_TYPE}$" in urn.split("::")[2]) == of_fleet
        )
        return cls({entry.name: entry for entry in entries}, name)

    def input_of(self, stash: str) -> Any:
        """What a Stash was last given. None if there is none."""
        return self.entries[stash].outputs.get("input") if stash in self.entries else None


def whole_numbers(value: Any) -> Any:
    """The engine hands every number over as a float."""
    if isinstance(value, dict):
        return {key: whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def as_json_text(data: Json | list[Json]) -> str:
    return json.dumps(data, sort_keys=True)
