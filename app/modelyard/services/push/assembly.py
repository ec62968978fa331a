"""Joins the chunks of an upload session into files, leaving out what need not be on disk.

A tensor that has chunks of its own, and that its file's header has listed, is only measured and
hashed as it passes. See formats/hollow.py.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate

from modelyard.domain.chunks import CHUNK_SIZE, MIN_OWN_CHUNK, Extent
from modelyard.domain.description import OPAQUE, Placement
from modelyard.domain.sessions import Layout
from modelyard.errors import InvalidModel
from modelyard.formats import File, Inspection, cutting, digests, dtypes, hadoop
from modelyard.formats.base import MAX_STRUCTURE_BYTES
from modelyard.formats.cutting import Plan
from modelyard.formats.gguf import layout as gguf
from modelyard.formats.hollow import EDGE, Hole, HollowFile, ValuesNeeded
from modelyard.formats.modules import Entry
from modelyard.formats.registry import recognise
from modelyard.formats.safetensors import layout as safetensors
from modelyard.runtime import costs
from modelyard.runtime.context import Context
from modelyard.services.push.spool import Spool

_HEADERS: dict[str, Callable[[File], Mapping[str, Entry]]] = {
    "safetensors": lambda file: safetensors.read_header(file).entries,
    "gguf": lambda file: gguf.read_header(file).entries,
}


def least_scratch(layout: Layout, format: str | None) -> int:
    """The disk space that the files will need at least, going by their names."""
    hollow = tuple(f".{name}" for name in _HEADERS)
    whole = (runs for path, runs in layout.files.items() if not path.lower().endswith(hollow))
    return 0 if format == OPAQUE else sum(extent.length for runs in whole for extent in runs)


def fill(spool: Spool, layout: Layout, pieces: Iterator[memoryview]) -> None:
    """With whole files. `pieces` has the bytes of each extent in turn."""
    for path, runs in layout.files.items():
        spool.write(path, (next(pieces) for _ in runs))


def fill_hollow(
    ctx: Context,
    user: str,
    spool: Spool,
    layout: Layout,
    pieces: Iterator[memoryview],
    format: str | None,
) -> None:
    for path in layout.files:
        file = _Passing(spool, layout, path, pieces)
        if format == OPAQUE:
            file.listed = {0: ("uint8", Placement(path, 0, file.size))}
        # Its checksums, beside it, are compared with samples from all over it.
        listable = format != OPAQUE and hadoop.checksum_path(path) not in layout.files
        next_look = 1
        while file.position < file.size:
            if listable and file.position >= next_look and file.position in file.own:
                start = spool.so_far(file.size)
                with ctx.memory.work.claim(
                    user, costs.of_header(start, file.position), patient=True
                ):
                    listable, next_look = file.read_header(start), 2 * file.position
            file.advance()
        if file.holes:
            spool.hollow(file.format, file.holes)


class _Passing:
    """One file on its way into the spool."""

    def __init__(self, spool: Spool, layout: Layout, path: str, pieces: Iterator[memoryview]):
        self._spool, self._pieces = spool, pieces
        runs = layout.files[path]
        *starts, self.size = accumulate((each.length for each in runs), initial=0)
        self.own: dict[int, Extent] = {
            start: each
            for start, each in zip(starts, runs, strict=True)
            if each.length == layout.chunks[each.chunk]
        }
        """The extents that are whole chunks, by position."""
        self.listed: dict[int, tuple[str, Placement]] = {}
        self.holes: list[Hole] = []
        self.position, self.format = 0, OPAQUE
        spool.begin(path)

    def read_header(self, file: File) -> bool:
        """From the bytes so far. True if it is worth trying again when there are more."""
        if not (reader := recognise(file)) or reader.name not in _HEADERS:
            return False
        with suppress(InvalidModel):  # If it is damaged, the inspection will say how.
            entries = _HEADERS[reader.name](file).values()
            # Values follow the header. So if some have passed, the header was all there.
            if any(each.placement.start <= self.position for each in entries):
                large = (e for e in entries if e.placement.end - e.placement.start >= MIN_OWN_CHUNK)
                self.listed = {e.placement.start: (e.dtype, e.placement) for e in large}
                self.format = reader.name
                return False
        return self.position < MAX_STRUCTURE_BYTES

    def advance(self) -> None:
        tensor = self.listed.get(self.position)
        if not tensor or not (names := self._own_chunks(*tensor)):
            self._spool.extend(piece := next(self._pieces))
            self.position += len(piece)
            return
        dtype, at = tensor
        count = digests.count_non_finite(dtype, (self._skip() for _ in names))
        self.holes.append(Hole(dtype, at, names, count))

    def _own_chunks(self, dtype: str, at: Placement) -> list[str]:
        """The digests of a tensor's blocks, if each of those is a chunk as it stands."""
        as_stored = at.encoding == "blocks" or (at.is_plain and dtype not in dtypes.PACKED_BITS)
        if not as_stored or at.end - at.start < MIN_OWN_CHUNK:
            return []
        names = []
        for start in range(at.start, at.end, CHUNK_SIZE):
            extent = self.own.get(start)
            if not extent or extent.length != min(CHUNK_SIZE, at.end - start):
                return []
            names.append(extent.chunk)
        return names

    def _skip(self) -> memoryview:
        piece = next(self._pieces)
        head = max(EDGE - self.position, 0)
        tail = max(self.size - EDGE - self.position, head)
        self._spool.extend(piece[:head])
        self._spool.skip(piece[head:tail])
        self._spool.extend(piece[tail:])
        self.position += len(piece)
        return piece


def plan(files: list[File], inspection: Inspection) -> Plan:
    """As for whole files. Each block of a hole must stay the stored chunk that it came as."""
    blocks = {
        span: digest
        for file in files
        if isinstance(file, HollowFile)
        for hole in file.holes
        for span, digest in hole.blocks().items()
    }
    if not blocks:
        return cutting.plan(files, inspection)
    if inspection.description.format == OPAQUE:
        inspection = replace(inspection, hashed=blocks)
    elif not blocks.keys() <= inspection.hashed.keys():  # It was not taken for what it seemed.
        raise ValuesNeeded
    found = cutting.plan(files, inspection)
    placed = {
        (path, start): extent
        for path, runs in found.layout.files.items()
        for start, extent in zip(
            accumulate((e.length for e in runs), initial=0), runs, strict=False
        )
    }
    for span, digest in blocks.items():
        if placed.get((span.file, span.start)) != Extent(digest, 0, span.size):
            raise ValuesNeeded
        found.parts.pop(digest, None)
    return found
