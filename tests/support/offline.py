"""The command line in this process, for what needs no cluster."""

import json

from click.testing import CliRunner

from moorage.base.yaml_output import as_yaml
from moorage.cli import main


class Folder:
    def __init__(self, root):
        self.root = root

    def write(self, name, *content):
        """Text as it is, or objects as YAML."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content[0] if isinstance(content[0], str) else as_yaml(*content))
        return path

    def read(self, name):
        return (self.root / name).read_text()

    def files(self):
        return {
            str(p.relative_to(self.root)): p.read_bytes()
            for p in self.root.rglob("*")
            if p.is_file()
        }

    def moorage(self, *args, code=0):
        result = CliRunner().invoke(
            main, [*map(str, args), f"--cwd={self.root}"], catch_exceptions=False
        )
        assert code is None or result.exit_code == code, result.output
        return result

    def json(self, *args):
        return json.loads(self.moorage(*args, "--format=json").stdout)

    def discover(self, *args, **dumps):
        flags = [
            f"--objects={name}={self.write(f'dumps/{name}.yaml', *bodies)}"
            for name, bodies in dumps.items()
        ]
        return self.moorage("discover", *flags, *args)
