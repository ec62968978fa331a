"""A push in many small requests, which sends only the chunks that the namespace lacks."""

import re
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from typing import NamedTuple

from modelyard import errors
from modelyard.catalog import chunks, sessions, versions
from modelyard.catalog.chunks import Chunk
from modelyard.catalog.database import Connection
from modelyard.domain.access import Actor, Role
from modelyard.domain.chunks import CHUNK_SIZE
from modelyard.domain.clock import now
from modelyard.domain.names import ModelName
from modelyard.domain.paths import PathSet
from modelyard.domain.sessions import Commit, Layout, Upload
from modelyard.errors import (
    Conflict,
    DigestMismatch,
    InvalidRequest,
    NotFound,
)
from modelyard.formats.base import Data
from modelyard.formats.cutting import digest_of
from modelyard.runtime.context import Context
from modelyard.services.access import namespaces, permissions
from modelyard.services.packing import writes
from modelyard.services.push import arrivals, assembly, chunking, committer, publish
from modelyard.services.push.publish import Push
from modelyard.services.push.spool import (
    BATCH_SIZE,
    check_file_count,
    check_size,
)
from modelyard.services.upkeep import consistency
from modelyard.services.versions.extents import schedule
from modelyard.store import chunks as store_chunks

POLL_SECONDS = 10

_DIGEST = re.compile(r"[0-9a-f]{64}")


def begin(ctx: Context, push: Push, layout: Layout) -> Upload:
    publish.admit(ctx, push)
    large = _check(ctx, layout) >= BATCH_SIZE  # Smaller files are joined in memory, at once.
    with ctx.db.write() as tx:
        namespace = namespaces.ensure_namespace(tx, push.actor, push.model.namespace, Role.WRITER)
        upload = chunks.begin_upload(tx, ctx.settings.upload_time)
        leased = publish.lease(tx, upload, *namespace, layout.chunks)
        sessions.add(tx, upload, push.actor.id, push.model, [layout, push.options, push.key])
        if large:
            sessions.claim(tx, upload, now() + committer.HOLD)
    unsent = {chunk.digest for chunk in leased if not chunk.stored}
    with chunking.freeing_if_full(ctx, upload):
        scratch = assembly.least_scratch(layout, push.options.format) if large else 0
        ctx.space.require(scratch=scratch, store=sum(layout.chunks[each] for each in unsent))
    if large:
        ctx.committers.submit(committer.run_early, ctx, push.actor.name, push.model, upload)
    in_order = dict.fromkeys(extent.chunk for runs in layout.files.values() for extent in runs)
    return Upload(upload, [digest for digest in in_order if digest in unsent])


def _check(ctx: Context, layout: Layout) -> int:
    """Gives the size of all files."""
    extents = [extent for runs in layout.files.values() for extent in runs]
    size, paths = sum(extent.length for extent in extents), PathSet()
    check_size(ctx, size)
    check_file_count(ctx, len(layout.files))
    for path in layout.files:
        paths.add(path)
    for digest, offset, length in extents:
        if not (
            _DIGEST.fullmatch(digest)
            and 0 <= offset < offset + length <= layout.chunks.get(digest, 0) <= CHUNK_SIZE
        ):
            raise InvalidRequest(
                f"each extent must lie in a listed chunk of at most {CHUNK_SIZE:,} bytes"
            )
    read = sum(layout.chunks[digest] for digest in schedule(extents)[0])
    if len(layout.chunks) > len({extent.chunk for extent in extents}) or read > 2 * size:
        raise InvalidRequest("the chunks must be used, and in order")
    return size


class Slot(NamedTuple):
    """Where a chunk that is about to arrive belongs."""

    upload: str
    namespace: str
    chunk: Chunk
    size: int


def admit_chunk(ctx: Context, actor: Actor, model: ModelName, upload: str, digest: str) -> Slot:
    with ctx.db.read() as db:
        _find(db, actor, model, upload)
        consistency.require_sound(db)
        found = sessions.one_leased(db, upload, digest)
    if found is None:
        raise NotFound("the upload has no such chunk", missing="chunk")
    return Slot(upload, model.namespace, *found)


def put_chunk(ctx: Context, slot: Slot, parts: list[bytes]) -> None:
    upload, namespace, chunk, size = slot
    if digest_of(parts) != chunk.digest:
        raise DigestMismatch("the chunk does not match its BLAKE3 digest; send it again")
    if sum(map(len, parts)) != size:
        raise Conflict(f"the chunk was announced with {size:,} bytes; begin again", missing="chunk")
    with chunking.freeing_if_full(ctx, upload):
        ctx.space.require(store=size)
        store_chunks.put(ctx.store, namespace, chunk.name, parts)
    _note_arrival(ctx, slot, parts)


def put_packed_chunk(ctx: Context, actor: Actor, slot: Slot, parts: list[bytes]) -> None:
    upload, namespace, chunk, size = slot
    with chunking.freeing_if_full(ctx, upload), ctx.memory.sending.claim(actor.name, 4 * size):
        ctx.space.require(store=size)
        plain, stored = writes.accept(ctx, upload, namespace, chunk.name, size, b"".join(parts))
    _note_arrival(ctx, slot, [plain], stored)


def _note_arrival(
    ctx: Context, slot: Slot, plain: Sequence[Data], packed: store_chunks.Object | None = None
) -> None:
    upload, namespace, chunk, size = slot
    with ctx.db.write() as tx:
        # Without its lease the chunk's row may be gone, and its id another's.
        sessions.extend(tx, upload, now() + ctx.settings.upload_time)
        if (
            not (found := sessions.one_leased(tx, upload, chunk.digest))
            or found[0].name != chunk.name
        ):
            raise NotFound("the upload ended while the chunk arrived", missing="upload")
        chunks.mark_stored(tx, [chunk], {chunk.digest: size})
        if packed:
            writes.note_stored(tx, namespace, packed)
    arrivals.offer(upload, chunk.name, plain)


def cancel(ctx: Context, actor: Actor, model: ModelName, upload: str) -> None:
    """End an upload, and free the chunks that nothing else needs. A version that it made stays."""
    with ctx.db.write() as tx:
        _find(tx, actor, model, upload)
        if not sessions.close(tx, upload):
            raise Conflict("the upload is being committed, which cannot be cancelled")
    chunking.give_up(ctx, upload, free=True)
    arrivals.nudge(upload)


def commit(ctx: Context, actor: Actor, model: ModelName, upload: str) -> Commit:
    """Ask for the commit, start it unless it is under way, and wait a while for its outcome."""
    deadline, asked, pauses = time.monotonic() + POLL_SECONDS, False, arrivals.pauses()
    while True:
        with ctx.db.read() as db:
            busy_until, outcome = _find(db, actor, model, upload)
            if outcome and "error" in outcome:
                raise errors.from_problem(outcome["error"])
            if outcome:
                located = versions.locate(db, model, outcome["number"])
                return Commit(versions.load_one(db, located.id), outcome["created"])
        if (left := deadline - time.monotonic()) <= 0 and asked:
            return Commit(None)
        running = None
        if not (asked and busy_until and busy_until > now()):
            running, asked = _ask(ctx, actor, model, upload), True
        if running is None:
            arrivals.wait_for_end(upload, next(pauses))
        elif wait([running], left).done:
            running.result()


def _ask(ctx: Context, actor: Actor, model: ModelName, upload: str) -> Future[None] | None:
    """Gives the commit, if it had to be started."""
    with ctx.db.write() as tx:
        sessions.extend(tx, upload, now() + ctx.settings.upload_time)
        sessions.ask(tx, upload, actor)
        ours = sessions.claim(tx, upload, now() + committer.HOLD)
    arrivals.nudge(upload)
    return ctx.committers.submit(committer.run, ctx, actor.name, model, upload) if ours else None


def _find(db: Connection, actor: Actor, model: ModelName, upload: str) -> sessions.Session:
    permissions.require(db, actor, Role.WRITER, model.namespace)
    if (session := sessions.find(db, upload, actor.id, model)) is None:
        raise NotFound("there is no such upload of yours; it may have expired", missing="upload")
    return session
