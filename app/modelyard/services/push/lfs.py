"""Large files from Hugging Face's client, which arrive in parts before their commit.

A part goes to the store as it is, so any replica can take the next one. Nothing is believed of it
until the commit has checked the SHA-256 of the whole file.
"""

from collections.abc import Collection, Iterator
from contextlib import closing
from functools import partial

from modelyard.catalog import chunks, models, namespaces, repositories, usage
from modelyard.catalog.database import Connection
from modelyard.domain.access import Actor, Role
from modelyard.domain.clock import now
from modelyard.domain.names import ModelName
from modelyard.domain.repositories import Blob, LfsObject
from modelyard.errors import DigestMismatch, InvalidRequest, NotFound, QuotaExceeded, StorageFull
from modelyard.runtime.context import Context, logging_failure
from modelyard.services.access import permissions
from modelyard.services.push.spool import check_file_count, check_size
from modelyard.services.upkeep import consistency
from modelyard.services.versions.extents import READS_AHEAD
from modelyard.store import parts


def announce(
    ctx: Context, actor: Actor, name: ModelName, blobs: Collection[Blob]
) -> dict[Blob, LfsObject]:
    """Where to send each file that the model lacks."""
    check_file_count(ctx, len(blobs))
    check_size(ctx, sum(blob.size for blob in blobs))
    lifetime = ctx.settings.upload_time
    with ctx.db.write() as tx:
        namespace_id = permissions.namespace_id(tx, actor, Role.WRITER, name.namespace)
        consistency.require_sound(tx)
        namespaces.lock(tx, namespace_id)
        model_id = models.visible_id(tx, name)
        held = repositories.holders(tx, model_id, [blob.sha256 for blob in blobs])
        # An earlier attempt is taken up again only if it leaves time to finish.
        begun = repositories.objects(tx, model_id, now() + lifetime / 2)
        known = {Blob(each.sha256, each.size): each for each in begun}
        wanted = {blob for blob in blobs if blob.sha256 not in held}
        if new := wanted - known.keys():
            size = sum(blob.size for blob in new)
            _check_quota(tx, name.namespace, size)
            ctx.space.require(scratch=size, store=size)  # The commit joins the parts on disk.
        for blob in new:
            known[blob] = LfsObject(chunks.begin_upload(tx, lifetime), *blob, complete=False)
            repositories.add_object(tx, model_id, known[blob])
    return {blob: known[blob] for blob in wanted if not known[blob].complete}


def _check_quota(tx: Connection, name: str, size: int) -> None:
    found = namespaces.find(tx, name)
    if found is None or (quota := found.record.quota) is None:
        return
    stored = usage.of(tx, {found.id: name}).stored_bytes
    if (total := stored + repositories.object_bytes(tx, found.id) + size) > quota:
        raise QuotaExceeded(
            f"with the files that wait for their commits, {name} would store {total:,} bytes, "
            f"over its quota of {quota:,}"
        )


def admit_part(ctx: Context, upload: str, number: int) -> tuple[LfsObject, ModelName]:
    """The client sends no token with a part. The upload's id, which is secret, stands for it."""
    with ctx.db.read() as db:
        found = repositories.find_object(db, upload)
        consistency.require_sound(db)
    if found is None or number not in found[0].parts:
        raise _ended()
    return found


def put_part(ctx: Context, target: LfsObject, number: int, pieces: list[bytes]) -> None:
    if (size := sum(map(len, pieces))) != (expected := target.part_size(number)):
        raise InvalidRequest(f"part {number} has {size:,} bytes in place of {expected:,}")
    try:
        ctx.space.require(store=size)
        parts.put(ctx.store, target.id, number, pieces)
    except StorageFull:
        discard(ctx, [target])
        raise


def complete(ctx: Context, upload: str) -> None:
    admit_part(ctx, upload, 1)
    with ctx.db.write() as tx:
        if not repositories.complete_object(tx, upload):
            raise _ended()


def _ended() -> NotFound:
    return NotFound("there is no such upload or part; it may have expired", missing="upload")


def read(ctx: Context, source: LfsObject) -> Iterator[bytes]:
    fetch = partial(parts.get, ctx.store, source.id)
    with closing(ctx.readers.ahead(fetch, source.parts, READS_AHEAD)) as fetched:
        for data in fetched:
            if data is None:
                raise DigestMismatch(f"a part of the file {source.sha256} is gone; send it again")
            yield data


def discard(ctx: Context, done: Collection[LfsObject]) -> None:
    """What a failure leaves of them is collected."""
    with logging_failure("removing uploaded parts"):
        for each in done:
            with ctx.db.write() as tx:
                chunks.release(tx, each.id)
            list(ctx.writers.ahead(partial(parts.delete, ctx.store, each.id), each.parts, 4))
