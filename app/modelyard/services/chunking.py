"""Moves files to and from the store as chunks."""

import logging
from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import accumulate, compress

from blake3 import blake3

from modelyard.catalog import chunks as chunk_rows
from modelyard.catalog.chunks import Chunk
from modelyard.disk import disk_errors
from modelyard.domain.chunks import ChunkName, Extent
from modelyard.domain.transfers import Layout
from modelyard.errors import DamagedData, ModelyardError
from modelyard.formats import values
from modelyard.formats.cutting import Plan
from modelyard.runtime.context import Context
from modelyard.store.keys import chunk_key

log = logging.getLogger(__name__)

WRITES_AHEAD = 8
READS_AHEAD = 4
_UNCACHED_BYTES = 64 << 20


def named(layout: Layout, leased: Iterable[Chunk]) -> dict[str, list[Extent]]:
    """Each file's extents, with the chunks' names in place of their digests."""
    names = {chunk.digest: chunk.name for chunk in leased}
    return {
        path: [Extent(names[digest], offset, length) for digest, offset, length in runs]
        for path, runs in layout.files.items()
    }


def write(ctx: Context, namespace: str, leased: Sequence[Chunk], plan: Plan) -> list[Chunk]:
    """Make each chunk durable, and give those that had to be written.

    A chunk that is there already is read back first: the caller may be about to delete the only
    good copy.
    """

    # With its spool, a large push would fill the page cache twice over, at the cost of pulls.
    small = sum(plan.layout.chunks.values()) < _UNCACHED_BYTES

    def ensure(chunk: Chunk) -> bool:
        key = chunk_key(namespace, chunk.name)
        if chunk.stored and is_intact(chunk.name, ctx.store.get(key)):
            return False
        ctx.store.put(key, plan.parts[chunk.digest], cache=small)
        return True

    return list(compress(leased, ctx.writers.ahead(ensure, leased, WRITES_AHEAD)))


def is_intact(name: str, data: bytes | None) -> bool:
    return data is not None and blake3(data).hexdigest() == ChunkName.parse(name).digest


def fetch(ctx: Context, namespace: str, name: str) -> bytes:
    """A whole chunk, verified."""
    data = ctx.store.get(chunk_key(namespace, name))
    if data and is_intact(name, data):
        return data
    state = "missing" if data is None else "damaged"
    log.error("%s is %s", chunk_key(namespace, name), state)
    with suppress(ModelyardError), ctx.db.write() as tx:
        chunk_rows.mark_damaged(tx, namespace, name)
    raise DamagedData(f"a stored chunk is {state}; pushing the same files again repairs it")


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


def read(
    ctx: Context, namespace: str, extents: Sequence[Extent]
) -> Generator[memoryview, None, None]:
    """The bytes of each extent in turn. No byte comes from a chunk that was not verified."""
    loads, keeps = schedule(extents)
    with closing(ctx.readers.ahead(partial(fetch, ctx, namespace), loads, READS_AHEAD)) as loaded:
        held: dict[str, bytes] = {}
        for (name, offset, length), kept in zip(extents, keeps, strict=True):
            data = held.get(name) or next(loaded)
            if kept is None or kept == name:
                held = {name: data} if kept else {}
            yield memoryview(data)[offset : offset + length]


def load(ctx: Context, namespace: str, extents: Sequence[Extent]) -> memoryview:
    """The extents' bytes in one piece; in a temporary file if they are many."""
    with disk_errors("the data folder"):
        return values.gather(read(ctx, namespace, extents), sum(each.length for each in extents))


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
