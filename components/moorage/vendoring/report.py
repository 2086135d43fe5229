"""What `vendor` did to a workload, for the person who ran it."""

from collections.abc import Iterable, Iterator

from moorage.model.rendered import Rendering
from moorage.reports.text import one_line
from moorage.vendoring.vendor import Vendored, crds_file


def vendored_text(done: Vendored) -> str:
    after = done.after.clusters.values()
    charts = ", ".join(
        dict.fromkeys(f"{each.chart} {each.version}" for each in after if each.chart)
    )
    head = f"{done.workload.key}: {charts or 'overlay'} -> {done.path} ({done.after.renderer})"
    return "\n".join([one_line(head), *(f"  {one_line(line)}" for line in _details(done))])


def _details(done: Vendored) -> Iterator[str]:
    after = done.after.clusters
    pairs = [(done.before.clusters.get(name, Rendering()), each) for name, each in after.items()]
    if done.proved:
        yield "The first rendering was compared with the committed objects."
    yield from _section("New", map(str, done.added))
    yield from _section("No longer rendered", map(str, done.dropped))
    yield from _section(
        "These differ between two renderings, so they keep their value and restart no pod",
        (field for each in after.values() for field in each.volatile),
    )
    yield from _section(
        f"Newer CRDs, written to {crds_file(done.path)} and not applied",
        (name for old, new in pairs for name in new.crds_since(old)),
    )
    yield from _section(
        "Upgrade hooks, which moorage does not run",
        (name for each in after.values() for name in each.hooks_at("upgrade")),
    )


def _section(title: str, items: Iterable[str]) -> Iterator[str]:
    if distinct := list(dict.fromkeys(items)):
        yield f"{title}:"
        yield from (f"- {each}" for each in distinct)
