"""Hand the config's secrets to Pulumi as secrets, wherever in an input they stand."""

from typing import Any

import pulumi

from moorage.base.secrecy import holds_secret


def with_secrets_sealed(value: Any) -> Any:
    """A list is sealed whole, since providers do not follow a secret through one."""
    if isinstance(value, dict):
        return {key: with_secrets_sealed(item) for key, item in value.items()}
    return pulumi.Output.secret(value) if holds_secret(value) else value
