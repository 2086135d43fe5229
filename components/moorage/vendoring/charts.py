"""Fetch and render a workload's chart with `helm`."""

import os
import secrets
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path

from moorage.base.document import parse_documents, read_text
from moorage.base.problems import CannotRun, Json, Place, Problem, Refused
from moorage.base.yaml_output import as_yaml
from moorage.kube import helm
from moorage.kube.objects import BUILT_IN, Ref, dig
from moorage.kube.patching import same
from moorage.load.render_inputs import RenderInputs, chart_digest
from moorage.model.chart_values import with_value
from moorage.model.rendered import HelmConfig
from moorage.model.stack import Workload
from moorage.vendoring.objects import objects_in
from moorage.vendoring.programs import ProgramFailed, Rendered, run

# A second apart and on different dates, so that no timestamp is the same in both renderings.
_ZONES = ("Etc/GMT+12", "Etc/GMT-14")
_PAUSE_SECONDS = 1.0
_RUN_AT = {"pre-install", "post-install", "pre-upgrade", "post-upgrade"}


@dataclass
class Charts:
    workload: Workload
    config: HelmConfig
    scratch: Path
    known_kinds: Collection[Ref]
    """The committed objects. A chart may ask whether a cluster serves their kinds."""
    _fetched: dict[str, Path] = field(default_factory=dict)

    def render(self, many: Sequence[RenderInputs]) -> list[Rendered]:
        """Render each twice, with other random texts for its secret values."""
        stand_ins = [[_random_texts(each) for each in many] for _ in _ZONES]
        first = [self._template(*each, _ZONES[0]) for each in zip(many, stand_ins[0], strict=True)]
        time.sleep(_PAUSE_SECONDS)
        results = []
        for inputs, (objects, hooks), used, other in zip(many, first, *stand_ins, strict=True):
            again, hooks_again = self._template(inputs, other, _ZONES[1], "--include-crds")
            refs, chart = set(map(Ref.of, objects)), self._chart(inputs)
            crds = [e for e in again if Ref.of(e) not in refs and helm.definition_digests([e])]
            results.append(
                Rendered(
                    self._renderer,
                    objects,
                    [each for each in again if each not in crds],
                    *self._name_and_version(chart, inputs),
                    chart_digest(chart),
                    _hooks(hooks, hooks_again),
                    crds,
                    used,
                )
            )
        return results

    def _chart(self, inputs: RenderInputs) -> Path:
        if inputs.folder:
            return inputs.folder.resolve()
        if inputs.version not in self._fetched:
            self._fetched[inputs.version] = self._pull(inputs.version)
        return self._fetched[inputs.version]

    def _pull(self, version: str) -> Path:
        config, folder = self.config, self.scratch / f"chart-{len(self._fetched)}"
        folder.mkdir()
        line = ["helm", "pull", f"--version={version}", f"--destination={folder}"]
        line += [f"--repo={config.repository}"] if config.repository else []
        try:
            run([*line, "--", str(config.chart)], self._at("chart"))
        except ProgramFailed as failure:
            key, message = self.workload.key, f"Cannot fetch {config.chart} {version}: {failure}."
            if "not found" in str(failure):
                fix = "Correct the chart's name or its version."
                raise Refused(
                    Problem("chart-not-found", key, self._at("version"), message, fix)
                ) from None
            fix = "Check the address, the route to it, and that `helm pull` can log in."
            raise CannotRun(Problem("unreachable", key, self._at("chart"), message, fix)) from None
        return next(folder.iterdir())

    def _name_and_version(self, chart: Path, inputs: RenderInputs) -> tuple[str, str]:
        (described,) = parse_documents(self._helm("show", "chart", "--", str(chart)), "Chart.yaml")
        name, version = (str(described.data.get(key)) for key in ("name", "version"))
        if inputs.version.removeprefix("v") not in ("", version.removeprefix("v")):
            message = (
                f"The chart {self.config.chart} has the version {version}, not {inputs.version}."
            )
            fix = f"Write `version: {version}`, or name another chart."
            key = self.workload.key
            raise Refused(Problem("chart-not-found", key, self._at("version"), message, fix))
        return name, version

    def _template(
        self, inputs: RenderInputs, stand_ins: tuple[str, ...], zone: str, *flags: str
    ) -> tuple[list[Json], list[Json]]:
        config, namespace = self.config, self.workload.config.namespace
        filled = reduce(
            lambda values, pair: with_value(values, *pair),
            zip(inputs.secret_values, stand_ins, strict=True),
            inputs.values,
        )
        # Helm reads the user's own text, so that it types each value as it always has.
        texts = [read_text(each, str(each)) for each in inputs.value_files]
        line = ["template", "--is-upgrade", f"--namespace={namespace}", *flags]
        for index, text in enumerate([*texts, as_yaml(_changes(inputs.values, filled))]):
            (path := self.scratch / f"values-{index}.yaml").write_text(text, encoding="utf-8")
            line.append(f"--values={path}")
        line += [f"--kube-version={config.kube_version}"] if config.kube_version else []
        line += [f"--api-versions={each}" for each in self._api_versions]
        text = self._helm(*line, "--", config.release, str(self._chart(inputs)), zone=zone)
        objects, hooks = objects_in(text, self.workload.key)
        return objects, hooks

    def _helm(self, *words: str, zone: str = "UTC") -> str:
        """Without the user's home and kubeconfig, so that it reaches no cluster and no plugin."""
        env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(self.scratch), "TZ": zone}
        try:
            return run(["helm", *words], self._at(), env)
        except ProgramFailed as failure:
            key, fix = self.workload.key, "Correct the values, or the chart."
            message = f"Helm cannot render {key}: {failure}."
            raise Refused(Problem("render-failed", key, self._at(), message, fix)) from None

    @cached_property
    def _renderer(self) -> str:
        return f"helm {self._helm('version', '--template={{.Version}}')}"

    @cached_property
    def _api_versions(self) -> list[str]:
        kinds = {*BUILT_IN.items(), *((ref.kind, ref.api_version) for ref in self.known_kinds)}
        known = (each for kind, version in kinds for each in (version, f"{version}/{kind}"))
        return sorted({*known, *self.config.api_versions})

    def _at(self, *path: str) -> Place:
        return self.workload.entry.at("helm", *path)


def _random_texts(inputs: RenderInputs) -> tuple[str, ...]:
    """They start with a letter, so that YAML never reads one as a number."""
    return tuple(f"x{secrets.token_hex(16)[1:]}" for _ in inputs.secret_values)


def _changes(before: Json, after: Json) -> Json:
    """The values that turn `before` into `after`, which only has more."""
    return {
        key: _changes(before[key], value)
        if isinstance(before.get(key), dict) and isinstance(value, dict)
        else value
        for key, value in after.items()
        if not same(before.get(key), value)
    }


def _hooks(first: list[Json], second: list[Json]) -> dict[str, list[str]]:
    """Those that run at an install or an upgrade. A random end of a name becomes `*`."""

    def name(body: Json) -> str:
        return str(dig(body, "metadata", "name") or f"{dig(body, 'metadata', 'generateName')}*")

    found = {}
    for one, other in zip(first, second, strict=False):
        shown = name(one) if name(one) == name(other) else f"{name(one).rpartition('-')[0]}-*"
        if events := sorted(_RUN_AT.intersection(helm.hook_events(one))):
            found[f"{one.get('kind')}/{shown}"] = events
    return found
