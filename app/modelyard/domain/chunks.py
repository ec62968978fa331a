"""Chunks, and where files are cut into them. The rule is not part of the stored format."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

CHUNK_SIZE = 8 << 20
MIN_OWN_CHUNK = 64 << 10
MAX_OWN_CHUNKS_PER_GIB = 1024


class Span(NamedTuple):
    file: str
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start


class Extent(NamedTuple):
    """A run of a file's bytes, inside one stored chunk."""

    chunk: str
    offset: int
    length: int


def reach(extents: Iterable[Extent]) -> dict[str, int]:
    """How far the extents reach into each of their chunks."""
    ends: dict[str, int] = {}
    for name, offset, length in extents:
        ends[name] = max(ends.get(name, 0), offset + length)
    return ends


class ChunkName(NamedTuple):
    """A chunk that is collected and written again gets a new generation, so a new name."""

    digest: str
    generation: str

    @classmethod
    def parse(cls, name: str) -> "ChunkName":
        return cls(*name.partition(".")[::2])

    def __str__(self) -> str:
        return f"{self.digest}.{self.generation}"


@dataclass(frozen=True, slots=True)
class Cut:
    chunks: list[list[Span]]
    """What each chunk is joined from."""
    layouts: dict[str, list[tuple[int, int, int]]]
    """Each file as runs of (index in `chunks`, offset, length)."""


def cut(sizes: Mapping[str, int], tensors: Iterable[Span]) -> Cut:
    """Give each large tensor chunks of its own, so it is stored once wherever it moves.

    All other bytes are gathered, in order, into shared chunks. A reader therefore needs only
    one shared chunk at a time. A file without tensors counts as one tensor.
    """
    spans: dict[str, list[Span]] = {path: [] for path in sorted(sizes)}
    large, without_tensors = set(), set(sizes)
    for span in tensors:  # Sorting all of a great many would hold up other threads.
        without_tensors.discard(span.file)
        if span.size >= MIN_OWN_CHUNK:
            large.add(span)
    large |= {Span(path, 0, sizes[path]) for path in without_tensors}
    for span in sorted(large, key=lambda span: (span.start, -span.end)):
        spans[span.file].append(span)
    threshold = _threshold(sum(sizes.values()), [s.size for found in spans.values() for s in found])

    cutter = _Cutter({path: [] for path in spans})
    for path, found in spans.items():
        position = 0
        for span in found:
            if span.size >= threshold and span.start >= position:
                cutter.gather(Span(path, position, span.start))
                cutter.split(span)
                position = span.end
        cutter.gather(Span(path, position, sizes[path]))
    return Cut(cutter.chunks, cutter.layouts)


def _threshold(total: int, sizes: list[int]) -> int:
    """The size from which a tensor is cut out, raised where there would be too many objects."""
    budget = MAX_OWN_CHUNKS_PER_GIB * (1 + (total >> 30))
    sizes.sort()
    threshold = MIN_OWN_CHUNK
    while len(sizes) - bisect_left(sizes, threshold) > budget:
        threshold *= 2
    return threshold


class _Cutter:
    def __init__(self, layouts: dict[str, list[tuple[int, int, int]]]) -> None:
        self.chunks: list[list[Span]] = []
        self.layouts = layouts
        self._shared = 0
        self._filled = CHUNK_SIZE

    def split(self, span: Span) -> None:
        for start in range(span.start, span.end, CHUNK_SIZE):
            piece = Span(span.file, start, min(start + CHUNK_SIZE, span.end))
            self.layouts[span.file].append((len(self.chunks), 0, piece.size))
            self.chunks.append([piece])

    def gather(self, span: Span) -> None:
        start = span.start
        while start < span.end:
            if self._filled == CHUNK_SIZE:
                self._shared, self._filled = len(self.chunks), 0
                self.chunks.append([])
            length = min(span.end - start, CHUNK_SIZE - self._filled)
            self.layouts[span.file].append((self._shared, self._filled, length))
            self.chunks[self._shared].append(Span(span.file, start, start + length))
            self._filled += length
            start += length
