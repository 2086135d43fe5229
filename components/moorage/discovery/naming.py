"""Keys and file names for new workloads. A name from a cluster never becomes a path as it is."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from moorage.base.problems import fingerprint
from moorage.discovery.grouping import runs_pods
from moorage.kube.objects import Ref

_LONGEST = 100
_DEVICES = re.compile(r"(con|prn|aux|nul|com[0-9]|lpt[0-9])(\..*)?")
_WHOLE_CLUSTER = "_cluster"


def keys_for(heads: Sequence[Ref], taken: Collection[str]) -> dict[Ref, str]:
    """The object's name, with its namespace and kind where that alone would be ambiguous."""
    homes = Counter(name for _, name in {(ref.namespace, ref.name) for ref in heads})
    used, keys = set(taken), {}
    for ref in sorted(heads, key=lambda ref: not runs_pods(ref)):
        ambiguous = homes[ref.name] > 1 or ref.name in taken
        stem = f"{ref.namespace}-{ref.name}" if ambiguous and ref.namespace else ref.name
        keys[ref] = next(key for key in _candidates(stem, ref) if key not in used)
        used.add(keys[ref])
    return keys


def file_for(head: Ref, is_free: Callable[[str], bool]) -> str:
    """Relative to the folder of manifests."""
    folder = _plain(head.namespace) if head.namespace else _WHOLE_CLUSTER
    return next(filter(is_free, (f"{folder}/{name}.yaml" for name in _candidates(head.name, head))))


def _candidates(stem: str, ref: Ref) -> Iterator[str]:
    yield _plain(stem)
    yield (with_kind := _plain(f"{stem}-{ref.kind}"))
    yield from (f"{with_kind}-{number}" for number in itertools.count(2))


def _plain(name: str) -> str:
    """Valid on every file system, also one that ignores letter case."""
    plain = re.sub(r"[^a-z0-9.]+", "-", name.lower()).strip(".-")
    if plain and len(plain) <= _LONGEST and not _DEVICES.fullmatch(plain):
        return plain
    return f"{plain[:_LONGEST].replace('.', '-')}-{fingerprint(name)}".lstrip("-")
