"""Gives a client a version's chunks in the smallest form that it can read."""

from contextlib import suppress

from modelyard.catalog import contents, inventory, packing
from modelyard.catalog.versions import Located
from modelyard.domain.access import Actor
from modelyard.domain.chunks import CHUNK_SIZE, ChunkName
from modelyard.domain.names import ModelName, Ref
from modelyard.errors import DamagedData, NotFound
from modelyard.packing import blocks, choice
from modelyard.packing.blocks import Block, Packing
from modelyard.packing.codec import Base
from modelyard.runtime import costs
from modelyard.runtime.context import Context
from modelyard.services.versions import queries
from modelyard.services.versions.extents import fetch_chunk
from modelyard.store import chunks
from modelyard.store.chunks import Plain

WORKING_BYTES = 5 * CHUNK_SIZE
"""For a chunk and a base, each plain and packed, and the chain below one of them."""


def blocks_of(
    ctx: Context, user: str, version_id: int, *, patient: bool = False
) -> dict[str, Block]:
    """By the names of the version's chunks."""
    with ctx.db.read() as db:
        cost = costs.of_rows(inventory.count(db, version_id))
    with ctx.memory.work.claim(user, cost, patient=patient), ctx.db.read() as db:
        files = {file.info.path: file.extents for file in contents.all_files(db, version_id)}
        return blocks.describe(files, contents.all_tensors(db, version_id))


def describe(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> tuple[Located, Packing]:
    with ctx.db.read() as db:
        version = queries.locate(db, actor, name, ref)
        rows = packing.of_version(db, version.id)
    named = blocks_of(ctx, actor.name, version.id)
    found = {ChunkName.parse(each).digest: block for each, block in named.items()}
    return version, Packing(found, {row.digest: row.base_digest for row in rows if row.base_digest})


def chunk(
    ctx: Context,
    actor: Actor,
    name: ModelName,
    ref: Ref,
    digest: str,
    base: str | None,
    repack: bool,
) -> tuple[Plain, bool]:
    """The bytes, and whether they are packed. `base` is a chunk that the client holds."""
    with ctx.db.read() as db:
        version = queries.locate(db, actor, name, ref)
        # A difference tells of its base, so that must be one which the caller could pull.
        held = packing.find(db, name.namespace, base) if base else None
        held = held if held and packing.is_in_live_version(db, held) else None
        row = packing.find(db, name.namespace, digest)
        if row is None or not packing.is_in_version(db, row, version.id):
            raise NotFound(f"{version} has no such chunk", missing="chunk")
    with ctx.memory.sending.claim(actor.name, WORKING_BYTES):
        with suppress(DamagedData):  # It is reported below.
            stored = chunks.peek(ctx.store, name.namespace, row.name)
            wanted = [held.name] if held and repack else [None, held and held.name]
            if stored.packed and stored.base in wanted:
                return stored.data, True
        plain, bases = fetch_chunk(ctx, name.namespace, row.name), []
        if not repack:
            return plain, False
        with suppress(DamagedData):
            bases = (
                [Base(held.name, chunks.get(ctx.store, name.namespace, held.name))] if held else []
            )
        packed = choice.pack(digest, plain, None, bases)
    return packed or plain, packed is not None
