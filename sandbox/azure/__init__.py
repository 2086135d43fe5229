"""A stand-in for the azure-native plugin, with a stand-in for Azure Resource Manager behind it."""

import shlex
import sys
from pathlib import Path


def install(bin_folder: Path, store: Path) -> None:
    """Write the plugin's launcher. `sandbox.azure.arm.Arm(store)` is what the plugin talks to."""
    root = Path(__file__).resolve().parents[2]
    command = shlex.join([sys.executable, "-P", "-m", "sandbox.azure.plugin", str(store.resolve())])
    bin_folder.mkdir(parents=True, exist_ok=True)
    launcher = bin_folder / "pulumi-resource-azure-native"
    launcher.write_text(f"#!/bin/sh\nPYTHONPATH={shlex.quote(str(root))} exec {command}\n")
    launcher.chmod(0o755)
