"""Stores a packed chunk, and keeps the catalog's word on its base ahead of the store's.

The row names its base before the object does, and stops naming it after the object has. So garbage
collection, which spares what a row names, never takes a base that an object needs.
"""

from modelyard.formats.cutting import digest_of
from contextlib import suppress

from modelyard.catalog import packing
from modelyard.catalog.database import Connection
from modelyard.domain.chunks import ChunkName
from modelyard.errors import Conflict, DamagedData, DigestMismatch
from modelyard.packing import codec, header
from modelyard.runtime.context import Context
from modelyard.store import chunks
from modelyard.store.chunks import MAX_DEPTH, Chunk, Plain


def reserve_base(ctx: Context, upload: str, namespace: str, name: str, base: Chunk) -> bool:
    """Whether the chunk may be stored as the difference from this base, which is then kept.

    Only a chunk that nothing depends on gets a base. So chains never loop, and never grow later.
    """
    names = [name, base.stored.name]
    if len(base.chain) >= MAX_DEPTH or name in (base.stored.name, *base.chain):
        return False
    with ctx.db.write() as tx:
        # In the order of digests, as all writers lock.
        rows = {n: packing.find(tx, namespace, ChunkName.parse(n).digest, lock=True) for n in sorted(names)}
        own, below = (row if row and row.name == n else None for n in names for row in [rows[n]])
        if not own or not below or own.base not in (None, below.name) or packing.has_dependent(tx, own):
            return False
        if below.base not in (None, base.stored.base):  # It is getting a base itself just now.
            return False
        packing.hold(tx, upload, below)
        packing.set_base(tx, own, below)
    return True


def note_stored(tx: Connection, namespace: str, stored: chunks.Object) -> None:
    """After an object was written or read. A base that it does not have is let go."""
    row = packing.find(tx, namespace, ChunkName.parse(stored.name).digest, lock=True)
    if row and row.name == stored.name:
        packing.set_packed_size(tx, row, stored.packed_size)
        if row.base != stored.base:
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
        row = packing.find(db, namespace, ChunkName.parse(named).digest) if named.isprintable() else None
    with suppress(DamagedData):
        if row and row.stored:
            return chunks.read(ctx.store, namespace, row.name)
    raise Conflict("the namespace lacks the base of this chunk; pack it alone", missing="base")


def _mismatch(cause: str) -> DigestMismatch:
    return DigestMismatch(f"the packed chunk is not valid: {cause}; send it again")
