"""The collector's side of chunk rows: a row is retired only if nothing uses it."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog.database import Connection
from modelyard.catalog.expressions import among
from modelyard.catalog.tables import (
    chunks,
    leases,
    models,
    namespaces,
    uploads,
    version_chunks,
    versions,
)
from modelyard.domain.chunks import ChunkName
from modelyard.domain.clock import now

BATCH = 500

_REFERENCED = sa.exists().where(version_chunks.c.chunk_id == chunks.c.id)
_LEASED = sa.exists().where(leases.c.chunk_id == chunks.c.id)
_DEPENDENT = chunks.alias()
_A_BASE = sa.exists().where(_DEPENDENT.c.base_id == chunks.c.id)
_UNUSED = ~_REFERENCED & ~_LEASED & ~_A_BASE
_STORED_SIZE = sa.func.coalesce(chunks.c.packed_size, chunks.c.size)
_SELECT = sa.select(
    namespaces.c.name, *chunks.c["id", "digest", "generation", "stored"], _STORED_SIZE.label("size")
).select_from(chunks.join(namespaces))


class Row(NamedTuple):
    id: int
    namespace: str
    name: str
    size: int
    """The object's."""
    stored: bool


def _row(row: Any) -> Row:
    return Row(row.id, row.name, str(ChunkName(row.digest, row.generation)), row.size, row.stored)


def expire_uploads(tx: Connection) -> int:
    return tx.execute(uploads.delete().where(uploads.c.expires_at < now())).rowcount


def end_all_uploads(tx: Connection) -> None:
    tx.execute(uploads.delete())


def retire(tx: Connection, after: int = 0, only: Sequence[int] | None = None) -> list[Row]:
    """Delete a batch of unused rows. Their keys are never used again, so the objects can go."""
    unused = _SELECT.where(chunks.c.id > after, _UNUSED).order_by(chunks.c.id)
    if only is not None:
        unused = unused.where(among(chunks.c.id, only))
    locked = unused.limit(BATCH).with_for_update(of=chunks, skip_locked=True)
    found = list(map(_row, tx.execute(locked)))
    # Asked again under the locks: a push may have committed a lease since the first look.
    delete = chunks.delete().where(chunks.c.id.in_([row.id for row in found]), _UNUSED)
    gone = set(tx.scalars(delete.returning(chunks.c.id)))
    return [row for row in found if row.id in gone]


def preview(db: Connection, cutoff: datetime) -> tuple[int, int, int]:
    """Dead uploads, and the count and size of chunks left unused by purges up to the cutoff."""
    stays = versions.c.trashed_at.is_(None) | (versions.c.trashed_at > cutoff)
    staying = _REFERENCED.where(versions.c.id == version_chunks.c.version_id, stays)
    alive = _LEASED.where(uploads.c.id == leases.c.upload_id, uploads.c.expires_at >= now())
    totals = sa.select(sa.func.count(), sa.func.coalesce(sa.func.sum(_STORED_SIZE), 0)).where(
        ~staying, ~alive
    )
    count, size = db.execute(totals).one()
    dead = db.execute(sa.select(sa.func.count()).where(uploads.c.expires_at < now())).scalar_one()
    return dead, count, int(size)


def known(db: Connection, namespace: str, names: Collection[str]) -> set[str]:
    digests = [ChunkName.parse(name).digest for name in names]
    query = _SELECT.where(namespaces.c.name == namespace, chunks.c.digest.in_(digests))
    return {_row(row).name for row in db.execute(query)}


def referenced(db: Connection, after: int) -> list[Row]:
    query = _SELECT.where(chunks.c.id > after, _REFERENCED).order_by(chunks.c.id).limit(BATCH)
    return list(map(_row, db.execute(query)))


def users_of(db: Connection, chunk_id: int) -> Iterator[str]:
    query = sa.select(models.c.name, versions.c.number).select_from(
        version_chunks.join(versions).join(models)
    )
    return (
        f"{name}@{n}"
        for name, n in db.execute(query.where(version_chunks.c.chunk_id == chunk_id)).all()
    )
