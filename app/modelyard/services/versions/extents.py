"""Reads the runs of stored chunks that files and tensors are made of."""

from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import accumulate

from modelyard.disk import disk_errors
from modelyard.domain.chunks import Extent
from modelyard.errors import DamagedData
from modelyard.formats import values
from modelyard.formats.base import Data
from modelyard.runtime.context import Context
from modelyard.services.upkeep.damage import report_damage
from modelyard.store import chunks as store_chunks

READS_AHEAD = 4


def fetch_chunk(ctx: Context, namespace: str, name: str) -> store_chunks.Plain:
    """A whole chunk, verified."""
    try:
        return store_chunks.get(ctx.store, namespace, name)
    except DamagedData as damage:
        report_damage(ctx, namespace, name, damage.facts["fault"])
        raise


def cut_out(chunk: Data, extent: Extent) -> memoryview:
    if not 0 <= extent.offset <= extent.offset + extent.length <= len(chunk):
        raise DamagedData(
            "the catalog names bytes outside a stored chunk; run `modelyard admin check`"
        )
    return memoryview(chunk)[extent.offset : extent.offset + extent.length]


def schedule(extents: Sequence[Extent]) -> tuple[list[str], list[str | None]]:
    """The chunks to load in turn, and which one to keep after each extent.

    A shared chunk is kept until its last use. Cutting leaves one of those open at a time.
    """
    last_use = {extent.chunk: index for index, extent in enumerate(extents)}
    keeps: list[str | None] = []
    loads = []
    kept = None
    for index, (name, offset, _) in enumerate(extents):
        if name != kept:
            loads.append(name)
        if last_use[name] > index and (kept is None or offset):
            kept = name
        elif name == kept and last_use[name] == index:
            kept = None
        keeps.append(kept)
    return loads, keeps


def read_extents(
    ctx: Context, namespace: str, extents: Sequence[Extent], *, ahead: bool = True
) -> Generator[memoryview, None, None]:
    """The bytes of each extent in turn. No byte comes from a chunk that was not verified."""
    loads, _ = schedule(extents)
    fetch = partial(fetch_chunk, ctx, namespace)
    with closing(ctx.readers.ahead(fetch, loads, READS_AHEAD if ahead else 1)) as loaded:
        yield from cut_up(extents, loaded)


def cut_up(extents: Sequence[Extent], loaded: Iterator[Data]) -> Iterator[memoryview]:
    """`loaded` gives the chunks that `schedule` lists."""
    _, keeps = schedule(extents)
    held: dict[str, Data] = {}
    for extent, kept in zip(extents, keeps, strict=True):
        data = held.get(extent.chunk) or next(loaded)
        if kept is None or kept == extent.chunk:
            held = {extent.chunk: data} if kept else {}
        yield cut_out(data, extent)
        del data  # Before the next is read.


def load_extents(ctx: Context, namespace: str, extents: Sequence[Extent]) -> memoryview:
    """The extents' bytes in one piece; in a temporary file if they are many."""
    size = sum(each.length for each in extents)
    if size > values.BLOCK_SIZE:
        ctx.space.require(scratch=size)
    with disk_errors("the data folder"):
        return values.gather(read_extents(ctx, namespace, extents), size)


class FileMap:
    """A file's extents, searchable by position."""

    def __init__(self, extents: list[Extent]) -> None:
        self.extents = extents
        self._starts = [0, *accumulate(extent.length for extent in extents)]

    def narrow(self, start: int, end: int) -> list[Extent]:
        found = []
        for index in range(bisect_right(self._starts, start) - 1, bisect_left(self._starts, end)):
            (name, offset, length), position = self.extents[index], self._starts[index]
            first, last = max(start - position, 0), min(end - position, length)
            if first < last:
                found.append(Extent(name, offset + first, last - first))
        return found
