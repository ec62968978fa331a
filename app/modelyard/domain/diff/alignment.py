"""Says which layer of one version is which layer of another.

A layer that nobody named has a path such as `Linear_3`, and inserting one layer renumbers all
that follow. Such layers are matched by what they hold, not by their numbers.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

from modelyard.domain.description import Layer, is_numbered
from modelyard.domain.diff.changes import Snapshot

_NUMBERED = re.compile(r"(?:.*/)?(\w+)_[0-9]+")
_MAX_COMPARISONS = 4_000_000


class Alignment:
    def __init__(self, old: Snapshot, new: Snapshot) -> None:
        self.paths: dict[str, str] = {}
        """From the old path of each layer that both versions have to its new one."""
        self._sides = _Side(old), _Side(new)
        pending: list[tuple[str | None, str | None]] = [(None, None)]
        while pending:
            pairs = list(self._match(*pending.pop()))
            self.paths.update(pairs)
            pending += (pair for pair in pairs if pair[0] in self._sides[0].children)
        self.renames = any(a != b for a, b in self.paths.items())
        self._longest = max(map(len, self.paths), default=0)

    def translate(self, value: Any) -> Any:
        """An old value with the new paths, also where one starts a tensor's name."""
        if not self.renames:
            return value
        if isinstance(value, list):
            return [self.translate(item) for item in value]
        if isinstance(value, dict):
            return {key: self.translate(item) for key, item in value.items()}
        if isinstance(value, str):
            ends = re.finditer(r"[.:]|$", value[: self._longest + 1])
            for end in reversed([match.start() for match in ends]):
                if value[:end] in self.paths:
                    return self.paths[value[:end]] + value[end:]
        return value

    def _match(self, *parents: str | None) -> Iterator[tuple[str, str]]:
        named: list[dict[str, Layer]] = [{}, {}]
        unnamed: list[list[Layer]] = [[], []]
        for index, (side, parent) in enumerate(zip(self._sides, parents, strict=True)):
            for layer in side.children.get(parent, ()):
                if _is_unnamed(layer):
                    unnamed[index].append(layer)
                else:
                    named[index][side.local_name(layer)] = layer
        yield from ((a.path, named[1][key].path) for key, a in named[0].items() if key in named[1])
        yield from ((a.path, b.path) for a, b in self._match_unnamed(*unnamed))

    def _match_unnamed(self, old: list[Layer], new: list[Layer]) -> Iterator[tuple[Layer, Layer]]:
        if [_kind(layer) for layer in old] == [_kind(layer) for layer in new]:
            yield from zip(old, new, strict=True)
            return
        # Anchor on layers that are equal, then on those with equal settings, then on types.
        gaps = [(old, new)]
        for precision in (2, 1, 0):
            remaining = []
            for a, b in gaps:
                keys = [
                    [s.key(x, precision) for x in xs]
                    for s, xs in zip(self._sides, (a, b), strict=True)
                ]
                i = j = 0
                for start_a, start_b, size in _blocks(*keys):
                    remaining.append((a[i:start_a], b[j:start_b]))
                    i, j = start_a + size, start_b + size
                    yield from zip(a[start_a:i], b[start_b:j], strict=True)
            gaps = [(a, b) for a, b in remaining if a and b]


class _Side:
    def __init__(self, snapshot: Snapshot) -> None:
        self.children: dict[str | None, list[Layer]] = defaultdict(list)
        self._parents = {layer.path: layer.parent for layer in snapshot.layers}
        for layer in snapshot.layers:
            self.children[layer.parent].append(layer)
        self._tensors = snapshot.tensors

    @cached_property
    def _digests(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = defaultdict(list)
        for tensor in self._tensors:
            path = tensor.layer
            while path:
                found[path].append(tensor.digest)
                path = self._parents.get(path)
        return found

    def local_name(self, layer: Layer) -> str:
        """The path without that of the nearest ancestor that it starts with."""
        ancestor = layer.parent
        while ancestor and not layer.path.startswith(f"{ancestor}/"):
            ancestor = self._parents[ancestor]
        return layer.path.removeprefix(f"{ancestor}/") if ancestor else layer.path

    def key(self, layer: Layer, precision: int) -> str:
        settings = {
            name: value
            for name, value in layer.attributes.items()
            if not name.startswith("@") and not isinstance(value, dict)
        }
        parts = [_kind(layer), settings, self._digests[layer.path]]
        return json.dumps(parts[: precision + 1], sort_keys=True)


def _is_unnamed(layer: Layer) -> bool:
    if not layer.path[-1:].isdigit() or layer.type == "Module":  # `layers.0` is its real name.
        return False
    numbered, kind = _NUMBERED.fullmatch(layer.path), _kind(layer)
    return bool(numbered and numbered[1] == kind) or is_numbered(layer.name, kind)


def _kind(layer: Layer) -> str:
    return layer.type.rpartition(".")[2]


def _blocks(a: Sequence[str], b: Sequence[str]) -> list[tuple[int, int, int]]:
    """Runs that both have, as (start in a, start in b, length). The last ends both."""
    head = next(
        (n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )
    rest = zip(reversed(a[head:]), reversed(b[head:]), strict=False)
    tail = next((n for n, (x, y) in enumerate(rest) if x != y), min(len(a), len(b)) - head)
    a, b = a[head : len(a) - tail], b[head : len(b) - tail]
    # On long runs, frequent keys such as ReLU are no anchors, which keeps the search short.
    matcher = SequenceMatcher(None, a, b, autojunk=len(a) * len(b) > _MAX_COMPARISONS)
    middle = [(head + i, head + j, size) for i, j, size in matcher.get_matching_blocks()[:-1]]
    return [(0, 0, head), *middle, (head + len(a), head + len(b), tail)]
