"""Writes the chunks of a push to the store."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress

from modelyard.catalog import chunks, sessions
from modelyard.catalog.chunks import Chunk
from modelyard.domain.chunks import Extent
from modelyard.domain.sessions import Layout
from modelyard.errors import NotFound, StorageFull
from modelyard.formats.cutting import Plan
from modelyard.runtime.context import Context, logging_failure
from modelyard.services.upkeep import sweep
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

    sizes = plan.layout.chunks
    ctx.space.require(store=sum(sizes[each.digest] for each in leased if not each.stored))
    # With its spool, a large push would fill the page cache twice over, at the cost of pulls.
    small = sum(sizes.values()) < _UNCACHED_BYTES

    def ensure(chunk: Chunk) -> bool:
        if chunk.stored and not store_chunks.verify(ctx.store, namespace, chunk.name):
            return False
        if chunk.digest not in plan.parts:  # It passed through, and has been collected since.
            raise NotFound("the upload expired while it was committed", missing="upload")
        ctx.space.require(store=sizes[chunk.digest])
        store_chunks.put(ctx.store, namespace, chunk.name, plan.parts[chunk.digest], cache=small)
        return True

    return list(compress(leased, ctx.writers.ahead(ensure, leased, WRITES_AHEAD, settle=True)))


@contextmanager
def freeing_if_full(ctx: Context, upload: str) -> Iterator[None]:
    try:
        yield
    except StorageFull:
        with logging_failure("ending an upload"):
            give_up(ctx, upload, free=True)
        raise


def give_up(ctx: Context, upload: str, *, free: bool) -> None:
    """End an upload. Its chunks stay for another try until they are collected, unless `free`."""
    with ctx.db.write() as tx:
        leased = sessions.leased(tx, upload) if free else []
        chunks.release(tx, upload)
    discard(ctx, upload, leased)


def discard(ctx: Context, upload: str, leased: Sequence[Chunk]) -> None:
    """Free, in the background, those of an ended upload's chunks that nothing needs."""

    def free() -> None:
        with logging_failure("freeing the chunks of an upload"):
            sweep.discard(ctx, [chunk.id for chunk in leased])

    if leased:
        ctx.later(upload, free)
