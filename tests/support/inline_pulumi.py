"""Lets a command that starts `pulumi up` itself work where the Python language host is absent."""

import shutil

from sandbox.engine import LANGUAGE_HOST
from tests.support.projects import ROOT


def program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def put_pulumi_in(tools, box, python):
    """`tools` is a folder of that name, and comes first on PATH."""
    if not shutil.which(LANGUAGE_HOST):
        inline = f'PATH="${{PATH#*tools:}}" exec {python} -P {ROOT}/sandbox/inline.py "$@"'
        program(
            tools / "pulumi", f'case $1 in up|preview) {inline};; esac; exec {box.bin}/pulumi "$@"'
        )
