"""Packs what arrived plain, and frees the bases that belong to no version any more.

Each step leaves a chunk readable, so the packer can be stopped at any moment.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from modelyard.catalog import chunks as chunk_rows
from modelyard.catalog import packing, subjects, versions
from modelyard.domain.chunks import ChunkName
from modelyard.domain.clock import now
from modelyard.domain.events import SYSTEM
from modelyard.errors import DamagedData, ModelyardError, NotFound, StorageFull
from modelyard.packing import choice, codec, header
from modelyard.packing.blocks import Block, Counterparts
from modelyard.packing.codec import Base
from modelyard.packing.header import Flag
from modelyard.runtime.context import Context, log
from modelyard.services.packing import writes
from modelyard.services.packing.downloads import WORKING_BYTES, blocks_of
from modelyard.services.upkeep import consistency
from modelyard.services.upkeep.damage import report_damage
from modelyard.store import chunks
from modelyard.store.chunks import MAX_DEPTH, Chunk

_CLAIM_TIME = timedelta(minutes=10)  # After it, another server takes the version over.
_MAX_CANDIDATES = 3
_LOOK_SECONDS, _LOOKS = 0.1, 20


def pack_in_background(ctx: Context) -> None:
    def give_way() -> None:
        """To this worker's transfers and inspections, but not for ever."""
        memory = ctx.memory
        for _ in range(_LOOKS):
            busy = memory.clients.held or memory.sending.held or memory.work.held
            if not busy or ctx.stopping.wait(_LOOK_SECONDS):
                return

    _pack_due(ctx, now() - timedelta(seconds=ctx.settings.pack_after_seconds), give_way)


def finish(ctx: Context) -> None:
    """Pack every version that waits, even one that a server has begun."""
    _pack_due(ctx, now() + _CLAIM_TIME, lambda: None)


def _pack_due(ctx: Context, due_before: datetime, pause: Callable[[], None]) -> None:
    while ctx.settings.packing and not ctx.stopping.is_set():
        with ctx.db.read() as db:
            if (waiting := packing.next_version(db, due_before)) is None:
                return
        consistency.verify_store(ctx)
        claim = _Claim(ctx, *waiting)
        if not claim.renew():
            continue
        try:
            _pack_version(ctx, claim, pause)
        except (DamagedData, NotFound) as error:  # It was purged, or a check must mend it.
            log.info("a version was not packed: %s", error)
        claim.move(now() if ctx.stopping.is_set() else None)


@dataclass
class _Claim:
    """A server takes a version by putting off the time at which it is due."""

    ctx: Context
    version_id: int
    due: datetime

    def renew(self) -> bool:
        return self.move(now() + _CLAIM_TIME)

    def move(self, due: datetime | None) -> bool:
        """False if another server has taken the version meanwhile."""
        with self.ctx.db.write() as tx:
            consistency.require_sound(tx)
            if ours := packing.put_off(tx, self.version_id, self.due, due):
                self.due = due or self.due
        return ours


def _pack_version(ctx: Context, claim: _Claim, pause: Callable[[], None]) -> None:
    version_id = claim.version_id
    with ctx.db.read() as db:
        version = versions.load_one(db, version_id)
        namespace = version.model.partition("/")[0]
        named = version.card.base_models[:_MAX_CANDIDATES] if version.card else []
        # A team keeps another's model in its own namespace, and a base must be in that one.
        own = [f"{namespace}/{name.rpartition('/')[2].lower()}" for name in named]
        candidates = packing.likely_bases(db, version_id, own)[:_MAX_CANDIDATES]
        packed = {row.name for row in packing.of_version(db, version_id) if row.packed_size}
    earlier, done = [], set[str]()
    for each in candidates if version.size >= choice.SMALLEST_CHUNK else ():
        with suppress(DamagedData, NotFound):
            found = blocks_of(ctx, SYSTEM, each, patient=True)
            earlier.append(Counterparts(found))
            done |= packed.intersection(found)  # It was packed for that version.
    for name, block in blocks_of(ctx, SYSTEM, version_id, patient=True).items():
        if block.size >= choice.SMALLEST_CHUNK and name not in done:
            pause()
            if ctx.stopping.is_set() or not claim.renew():
                return
            bases = dict.fromkeys(filter(None, (each.find(block) for each in earlier)))
            with _holding(ctx, namespace, name) as held:
                if held:
                    _pack_chunk(ctx, namespace, *held, block, list(bases))


@contextmanager
def _holding(ctx: Context, namespace: str, name: str) -> Iterator[tuple[str, Chunk] | None]:
    """A lease that keeps the chunk, and the chunk itself. None if it is gone or damaged."""
    with ctx.db.write() as tx:
        consistency.require_sound(tx)
        upload = chunk_rows.begin_upload(tx, ctx.settings.upload_time)
        row = packing.find(tx, namespace, ChunkName.parse(name).digest, lock=True)
        if row:
            packing.hold(tx, upload, row)
    try:
        with ctx.memory.work.claim(SYSTEM, 2 * WORKING_BYTES, patient=True):
            chunk = _read(ctx, namespace, name) if row and row.name == name else None
            yield (upload, chunk) if chunk else None
    finally:
        with suppress(ModelyardError), ctx.db.write() as tx:
            chunk_rows.release(tx, upload)


def _read(ctx: Context, namespace: str, name: str) -> Chunk | None:
    try:
        return chunks.read(ctx.store, namespace, name)
    except DamagedData as damage:
        report_damage(ctx, namespace, name, damage.facts["fault"])
        return None


def _pack_chunk(
    ctx: Context, namespace: str, upload: str, chunk: Chunk, block: Block, candidates: list[str]
) -> None:
    """A chunk that has a base keeps that one, but may be packed on it more thoroughly."""
    stored, bases = chunk.stored, dict[str, Chunk]()
    said = stored.packed[0] if stored.packed else None
    for name in [stored.base] if stored.base else candidates:
        with suppress(DamagedData):
            base = chunks.read(ctx.store, namespace, name)
            if len(base.chain) >= MAX_DEPTH:  # A new chain begins, from the same root.
                base = chunks.read(ctx.store, namespace, base.chain[-1])
            bases[base.stored.name] = base
    if said is None or (bases and not said.flags & Flag.GROUPED):
        digest = ChunkName.parse(stored.name).digest
        offered = [Base(name, base.plain) for name, base in bases.items()]
        packed = choice.pack(digest, chunk.plain, block, offered, thorough=True)
        found = header.split(packed, digest) if packed else None
        chosen = bases.get(found[0].base or "") if found else None
        if chosen and not writes.reserve_base(ctx, upload, namespace, stored.name, chosen):
            packed, chosen = choice.pack(digest, chunk.plain, block), None
        if packed and len(packed) <= choice.WORTHWHILE * len(stored.data):
            ctx.space.require(store=len(packed))
            stored = chunks.put_packed(ctx.store, namespace, stored.name, packed, chosen).stored
            chunks.forget_earlier_forms(ctx.store, namespace, stored.name)
    with ctx.db.write() as tx:
        writes.note_stored(tx, namespace, stored, upload)


def free_bases(ctx: Context) -> None:
    """Pack alone whatever depends on a purged version, so that its bytes can be deleted."""
    with ctx.db.read() as db:
        dependents = [
            (namespace, row.name)
            for namespace, digest in packing.on_purged_bases(db)
            if (row := packing.find(db, namespace, digest))
        ]
    for namespace, name in dependents:
        if ctx.stopping.is_set():
            return
        with _holding(ctx, namespace, name) as held:
            if held:
                _pack_alone(ctx, namespace, *held)


def _pack_alone(ctx: Context, namespace: str, upload: str, chunk: Chunk) -> None:
    stored = chunk.stored
    if stored.packed and stored.base:
        said = stored.packed[0]
        packed = codec.pack(said.digest, chunk.plain, said.width, said.flags)
        try:
            ctx.space.require(store=len(packed))
        except StorageFull:  # Garbage collection must go on, since it is what makes room.
            return
        stored = chunks.put_packed(ctx.store, namespace, stored.name, packed, None).stored
        chunks.forget_earlier_forms(ctx.store, namespace, stored.name)
    with ctx.db.write() as tx:
        writes.note_stored(tx, namespace, stored, upload)


def find_bases(ctx: Context, namespace: str) -> None:
    """Have the catalog name the bases that the store's objects have, as after a rebuild."""
    for dependent in sorted({link.dependent for link in chunks.list_links(ctx.store, namespace)}):
        with suppress(DamagedData):
            stored = chunks.peek(ctx.store, namespace, dependent)
            with ctx.db.write() as tx:
                if stored.packed and stored.base:
                    namespace_id = subjects.adopt_namespace(tx, namespace)
                    for name in sorted((stored.name, stored.base)):
                        chunk_rows.adopt(tx, namespace_id, name, stored.packed[0].size)
                writes.note_stored(tx, namespace, stored)
