"""A push in many small requests, which sends only the chunks that the namespace lacks.

The client's word is taken for nothing: the commit puts the files together from verified chunks,
and hands them to the checks of any push.
"""

import re
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import islice
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from modelyard import errors
from modelyard.catalog import chunks, sessions, versions
from modelyard.catalog.chunks import Chunk
from modelyard.catalog.database import Connection
from modelyard.domain.access import Actor, Role
from modelyard.domain.chunks import CHUNK_SIZE
from modelyard.domain.clock import now
from modelyard.domain.names import ModelName
from modelyard.domain.options import PushOptions
from modelyard.domain.paths import PathSet
from modelyard.domain.transfers import Commit, Layout, Upload
from modelyard.errors import (
    Conflict,
    DamagedData,
    DigestMismatch,
    InvalidRequest,
    ModelyardError,
    NotFound,
)
from modelyard.formats.cutting import digest_of
from modelyard.runtime.context import Context, logging_failure
from modelyard.services.access import namespaces, permissions
from modelyard.services.push import chunking, publish
from modelyard.services.push.publish import Push
from modelyard.services.push.spool import (
    BATCH_SIZE,
    HELD_BYTES,
    Spool,
    check_file_count,
    check_size,
)
from modelyard.services.upkeep import consistency
from modelyard.services.versions.extents import fetch_chunk, read_extents, schedule
from modelyard.store import chunks as store_chunks

POLL_SECONDS = 10
HEARTBEAT = timedelta(seconds=3)

_DIGEST = re.compile(r"[0-9a-f]{64}")
_REQUEST = TypeAdapter(tuple[Layout, PushOptions, str | None])
# These say nothing of the files, so they are not kept as the commit's outcome.
_PASSING = (errors.Unavailable, errors.StorageFull, errors.TooManyRequests, errors.CatalogMismatch)


def begin(ctx: Context, push: Push, layout: Layout) -> Upload:
    publish.admit(ctx, push)
    size = _check(ctx, layout)
    with ctx.db.write() as tx:
        namespace = namespaces.ensure_namespace(tx, push.actor, push.model.namespace, Role.WRITER)
        upload = chunks.begin_upload(tx, ctx.settings.upload_time)
        leased = publish.lease(tx, upload, *namespace, layout.chunks)
        missing = [chunk.digest for chunk in leased if not chunk.stored]
        # The commit joins the files on disk, unless they are small.
        scratch = size if size >= BATCH_SIZE else 0
        ctx.space.require(scratch=scratch, store=sum(layout.chunks[each] for each in missing))
        sessions.add(tx, upload, push.actor.id, push.model, [layout, push.options, push.key])
    return Upload(upload, missing)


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
    with _freeing_if_full(ctx, upload):
        ctx.space.require(store=size)
        store_chunks.put(ctx.store, namespace, chunk.name, parts)
    with ctx.db.write() as tx:
        # Without its lease the chunk's row may be gone, and its id another's.
        sessions.extend(tx, upload, now() + ctx.settings.upload_time)
        if (
            not (found := sessions.one_leased(tx, upload, chunk.digest))
            or found[0].name != chunk.name
        ):
            raise NotFound("the upload ended while the chunk arrived", missing="upload")
        chunks.mark_stored(tx, [chunk], {chunk.digest: size})


def cancel(ctx: Context, actor: Actor, model: ModelName, upload: str) -> None:
    """End an upload, and free the chunks that nothing else needs. A version that it made stays."""
    with ctx.db.write() as tx:
        session = _find(tx, actor, model, upload)
        # Claimed as a commit is, so that none can start meanwhile.
        if session.outcome is None and not sessions.claim(tx, upload, now() + 3 * HEARTBEAT):
            raise Conflict("the upload is being committed, which cannot be cancelled")
    chunking.give_up(ctx, upload, free=True)


@contextmanager
def _freeing_if_full(ctx: Context, upload: str) -> Iterator[None]:
    try:
        yield
    except errors.StorageFull:
        with logging_failure("ending an upload"):
            chunking.give_up(ctx, upload, free=True)
        raise


def commit(ctx: Context, actor: Actor, model: ModelName, upload: str) -> Commit:
    """Start the commit unless it is under way somewhere, and wait a while for its outcome."""
    deadline = time.monotonic() + POLL_SECONDS
    while True:
        with ctx.db.read() as db:
            busy_until, outcome = _find(db, actor, model, upload)
            if outcome and "error" in outcome:
                raise errors.from_problem(outcome["error"])
            if outcome:
                located = versions.locate(db, model, outcome["number"])
                return Commit(versions.load_one(db, located.id), outcome["created"])
        if (left := deadline - time.monotonic()) <= 0:
            return Commit(None)
        if (busy_until and busy_until > now()) or not (
            running := _start(ctx, actor, model, upload)
        ):
            time.sleep(0.2)
        elif wait([running], left).done:
            running.result()


def _start(ctx: Context, actor: Actor, model: ModelName, upload: str) -> Future[None] | None:
    with ctx.db.write() as tx:
        if not sessions.claim(tx, upload, now() + 3 * HEARTBEAT):
            return None
        sessions.extend(tx, upload, now() + ctx.settings.upload_time)
    return ctx.committers.submit(_run, ctx, actor, model, upload)


def _run(ctx: Context, actor: Actor, model: ModelName, upload: str) -> None:
    outcome: dict[str, Any]
    release = True
    with _freeing_if_full(ctx, upload), _heartbeat(ctx, upload):
        try:
            version, created = _assemble_and_publish(ctx, actor, model, upload)
            outcome = {"number": version.number, "created": created}
        except _PASSING:
            raise
        except ModelyardError as error:
            outcome = {"error": {"code": error.code, "detail": error.detail, **error.facts}}
            release = isinstance(error, errors.InvalidModel)  # Otherwise they will be back.
        with ctx.db.write() as tx:
            sessions.finish(tx, upload, outcome, release=release)


@contextmanager
def _heartbeat(ctx: Context, upload: str) -> Iterator[None]:
    done = threading.Event()

    def beat() -> None:
        while not done.is_set():
            until = None if done.wait(HEARTBEAT.total_seconds()) else now() + 3 * HEARTBEAT
            with logging_failure("holding an upload"), ctx.db.write() as tx:
                sessions.stay_busy(tx, upload, until)

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _assemble_and_publish(
    ctx: Context, actor: Actor, model: ModelName, upload: str
) -> publish.Published:
    with ctx.db.read() as db:
        request, leased = sessions.request(db, upload), sessions.leased(db, upload)
    layout, options, key = _REQUEST.validate_python(request)
    if unsent := sum(not chunk.stored for chunk in leased):
        raise Conflict(f"{unsent} chunks were not sent; begin the upload again", missing="chunk")
    extents = chunking.named(layout, leased)
    buffers = ctx.memory.clients.claim(actor.name, HELD_BYTES + CHUNK_SIZE, patient=True)
    with buffers, Spool(ctx) as spool:
        spool.expect(sum(extent.length for runs in extents.values() for extent in runs))
        try:
            pieces = read_extents(
                ctx, model.namespace, [e for runs in extents.values() for e in runs]
            )
            for path, runs in extents.items():
                spool.write(path, islice(pieces, len(runs)))
        except DamagedData:
            for chunk in leased:  # Find all the damage, so that one more round mends it.
                with suppress(DamagedData):
                    fetch_chunk(ctx, model.namespace, chunk.name)
            raise
        buffers.shrink(HELD_BYTES)
        # The key makes a commit that died after its push find that version again.
        push = Push(actor, model, options, key or f"upload {upload}")
        return publish.publish(ctx, push, spool, verified={chunk.name for chunk in leased})


def _find(db: Connection, actor: Actor, model: ModelName, upload: str) -> sessions.Session:
    permissions.require(db, actor, Role.WRITER, model.namespace)
    if (session := sessions.find(db, upload, actor.id, model)) is None:
        raise NotFound("there is no such upload of yours; it may have expired", missing="upload")
    return session
