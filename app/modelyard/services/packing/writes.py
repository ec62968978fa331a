"""Stores a packed chunk, and keeps the catalog's word on its base ahead of the store's.

The row names its base before the object does, and stops naming it after the object has. So garbage
collection, which spares what a row names, never takes a base that an object needs.
"""

from contextlib import suppress

from modelyard.catalog import packing
from modelyard.catalog.database import Connection
from modelyard.domain.chunks import ChunkName
from modelyard.errors import Conflict, DamagedData, DigestMismatch
from modelyard.formats.cutting import digest_of
from modelyard.packing import codec, header
from modelyard.runtime.context import Context
from modelyard.store import chunks
from modelyard.store.chunks import MAX_DEPTH, Chunk, Plain


def reserve_base(ctx: Context, upload: str, namespace: str, name: str, base: Chunk) -> bool:
    """Whether the chunk may be stored as the difference from this base, which is then kept.

    A base is older than its dependent, so chains cannot loop, in whatever order writes land. Only
    a chunk that nothing depends on gets a base, so they do not grow later.
    """
    if len(base.chain) >= MAX_DEPTH or name in base.chain:
        return False
    with ctx.db.write() as tx:
        # In the order of digests, as all writers lock.
        rows = {each: _lock(tx, namespace, each) for each in sorted((name, base.stored.name))}
        own, below = rows[name], rows[base.stored.name]
        if not own or not below or below.id >= own.id or packing.has_dependent(tx, own):
            return False
        if own.base not in (None, below.name) or below.base not in (None, base.stored.base):
            return False  # One of them is being given another base.
        packing.hold(tx, upload, below)
        packing.set_base(tx, own, below)
    return True


def _lock(tx: Connection, namespace: str, name: str) -> packing.Row | None:
    row = packing.find(tx, namespace, ChunkName.parse(name).digest, lock=True)
    return row if row and row.name == name else None


def note_stored(
    tx: Connection, namespace: str, stored: chunks.Object, upload: str | None = None
) -> None:
    """After an object was written or read.

    A base that it does not have is let go only for the chunk's one holder, `upload`: another may
    be writing the difference just now.
    """
    if row := _lock(tx, namespace, stored.name):
        packing.set_packed_size(tx, row, stored.packed_size)
        alone = upload is not None and not packing.is_held_by_another(tx, row, upload)
        if row.base != stored.base and (row.base is None or alone):
            digest = stored.base and ChunkName.parse(stored.base).digest
            packing.set_base(tx, row, packing.find(tx, namespace, digest) if digest else None)


def accept(
    ctx: Context, upload: str, namespace: str, name: str, size: int, packed: bytes
) -> tuple[Plain, chunks.Object]:
    """Verify and store a chunk that a client has packed. Gives its plain bytes too."""
    digest = ChunkName.parse(name).digest
    found = header.split(packed, digest)
    if found is None or found[0].size != size or len(packed) >= size:
        raise _mismatch("it is not that chunk, or no smaller than it")
    with ctx.db.read() as db:
        row = packing.find(db, namespace, digest)
    with suppress(DamagedData):
        if row and row.stored:  # Another upload was first, and what is sound is not rewritten.
            return chunks.read(ctx.store, namespace, name)[:2]
    base = _read_base(ctx, namespace, found[0].base) if found[0].base else None
    try:
        if ctx.settings.packing and (not base or reserve_base(ctx, upload, namespace, name, base)):
            chunk = chunks.put_packed(ctx.store, namespace, name, packed, base)
            return chunk.plain, chunk.stored
        plain = codec.unpack(*found, base.plain if base else None)
    except ValueError as error:
        raise _mismatch(str(error)) from None
    if digest_of([plain]) != digest:
        raise _mismatch("it does not unpack to its digest")
    chunks.put(ctx.store, namespace, name, [plain])  # The packer finds it another base.
    return plain, chunks.Object(name, b"", None)


def _read_base(ctx: Context, namespace: str, named: str) -> Chunk:
    with ctx.db.read() as db:
        row = (
            packing.find(db, namespace, ChunkName.parse(named).digest)
            if named.isprintable()
            else None
        )
    with suppress(DamagedData):
        if row and row.stored:
            return chunks.read(ctx.store, namespace, row.name)
    raise Conflict("the namespace lacks the base of this chunk; pack it alone", missing="base")


def _mismatch(cause: str) -> DigestMismatch:
    return DigestMismatch(f"the packed chunk is not valid: {cause}; send it again")
