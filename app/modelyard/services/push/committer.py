"""Makes a version of an upload session. The client's word is taken for nothing.

The work starts as the session begins, and goes through the files while their chunks arrive, so
little is left after the last one. Nothing is published before the client asks. If the worker ends,
or tires of waiting, whichever worker is asked for the commit starts again from the store.
"""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter

from modelyard import errors
from modelyard.catalog import sessions
from modelyard.domain.chunks import CHUNK_SIZE
from modelyard.domain.clock import now
from modelyard.domain.names import ModelName
from modelyard.domain.options import PushOptions
from modelyard.domain.sessions import Layout
from modelyard.formats.hollow import ValuesNeeded
from modelyard.runtime.admission import Claim
from modelyard.runtime.context import Context, logging_failure
from modelyard.services.push import arrivals, assembly, chunking, publish
from modelyard.services.push.arrivals import Arrivals, Postponed
from modelyard.services.push.publish import Published, Push
from modelyard.services.push.spool import Spool
from modelyard.services.versions.extents import cut_up, schedule

HEARTBEAT = timedelta(seconds=3)
HOLD = 3 * HEARTBEAT
"""How long a worker's claim on a commit lasts without a heartbeat."""

_BUFFERS = arrivals.HELD_BYTES + 3 * CHUNK_SIZE
_REQUEST = TypeAdapter(tuple[Layout, PushOptions, str | None])
# These say nothing of the files, so they are not kept as the commit's outcome.
_PASSING = (errors.Unavailable, errors.StorageFull, errors.TooManyRequests, errors.CatalogMismatch)


def run_early(ctx: Context, user: str, model: ModelName, upload: str) -> None:
    """Only with memory to spare. Whatever stops it, the commit that is asked for will meet too."""
    buffers = ctx.memory.clients.claim(user, _BUFFERS)
    buffers.patience = 0
    with logging_failure("following an upload"), suppress(Postponed, *_PASSING):
        _run(ctx, model, upload, buffers)


def run(ctx: Context, user: str, model: ModelName, upload: str) -> None:
    with chunking.freeing_if_full(ctx, upload), suppress(Postponed):
        _run(ctx, model, upload, ctx.memory.clients.claim(user, _BUFFERS, patient=True))


def _run(ctx: Context, model: ModelName, upload: str, buffers: Claim) -> None:
    outcome: dict[str, Any]
    release = True
    with (
        _heartbeat(ctx, upload),
        buffers,
        arrivals.following(ctx, upload, model.namespace, buffers) as coming,
    ):
        try:
            version, created = _publish(ctx, buffers.user, model, upload, coming)
            outcome = {"number": version.number, "created": created}
        except _PASSING:
            raise
        except errors.ModelyardError as error:
            outcome = {"error": {"code": error.code, "detail": error.detail, **error.facts}}
            release = isinstance(error, errors.InvalidModel)  # Otherwise they will be back.
        with ctx.db.write() as tx:
            replaced = sessions.unused(tx, upload) if "number" in outcome else {}
            sessions.finish(tx, upload, outcome, release=release)
        chunking.discard(ctx, upload, [each for each in coming.leased if each.digest in replaced])


def _publish(ctx: Context, user: str, model: ModelName, upload: str, coming: Arrivals) -> Published:
    with ctx.db.read() as db:
        request = sessions.request(db, upload)
    if not request:
        raise Postponed  # It was cancelled just now.
    layout, options, key = _REQUEST.validate_python(request)
    extents = [each for runs in chunking.named(layout, coming.leased).values() for each in runs]
    loads, _ = schedule(extents)
    verified = {chunk.name for chunk in coming.leased}

    def finish(spool: Spool) -> Published:
        # The key makes a commit that died after its push find that version again.
        push = Push(coming.committer(), model, options, key or f"upload {upload}", session=upload)
        return publish.publish(ctx, push, spool, verified)

    with Spool(ctx) as spool, suppress(ValuesNeeded):
        with closing(coming.load(loads, layout.chunks)) as loaded:
            assembly.fill_hollow(ctx, user, spool, layout, cut_up(extents, loaded), options.format)
        try:
            return finish(spool)
        except errors.InvalidModel:
            # A reader may have been misled by a hole, so the whole files get the last word.
            if not spool.is_hollow or not _fits(ctx, sum(each.length for each in extents)):
                raise
    with Spool(ctx) as spool, closing(coming.load(loads, layout.chunks)) as loaded:
        assembly.fill(spool, layout, cut_up(extents, loaded))
        return finish(spool)


def _fits(ctx: Context, size: int) -> bool:
    try:
        ctx.space.require(scratch=size)
    except errors.StorageFull:
        return False
    return True


@contextmanager
def _heartbeat(ctx: Context, upload: str) -> Iterator[None]:
    done = threading.Event()

    def beat() -> None:
        while not done.wait(HEARTBEAT.total_seconds()):
            with logging_failure("holding an upload"), ctx.db.write() as tx:
                sessions.stay_busy(tx, upload, now() + HOLD)

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    except BaseException:
        done.set()
        thread.join()
        with logging_failure("letting go of an upload"), ctx.db.write() as tx:
            sessions.stay_busy(tx, upload, None)
        raise
    done.set()
