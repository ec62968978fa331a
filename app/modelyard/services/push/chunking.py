"""Writes the chunks of a push to the store."""

from collections.abc import Iterable, Sequence
from itertools import compress

from modelyard.catalog.chunks import Chunk
from modelyard.domain.chunks import Extent
from modelyard.domain.transfers import Layout
from modelyard.formats.cutting import Plan
from modelyard.runtime.context import Context
from modelyard.store import chunks as store_chunks

WRITES_AHEAD = 8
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
        if chunk.stored and not store_chunks.verify(ctx.store, namespace, chunk.name):
            return False
        store_chunks.put(ctx.store, namespace, chunk.name, plan.parts[chunk.digest], cache=small)
        return True

    return list(compress(leased, ctx.writers.ahead(ensure, leased, WRITES_AHEAD)))
