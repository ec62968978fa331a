"""Which chunks are packed, on which bases, and which versions wait to be packed."""

from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from modelyard.catalog.database import Connection, upsert
from modelyard.catalog.expressions import unindexed
from modelyard.catalog.tables import (
    chunks,
    leases,
    models,
    namespaces,
    parents,
    version_chunks,
    versions,
)
from modelyard.domain.chunks import ChunkName
from modelyard.domain.states import LIVE, PENDING, TRASHED

_BASE = chunks.alias()
_OWNER = sa.select(namespaces.c.id).filter_by(name=sa.bindparam("namespace")).scalar_subquery()
_ROWS = sa.select(
    *chunks.c["id", "digest", "generation", "size", "stored", "packed_size"],
    _BASE.c.digest.label("base_digest"),
    _BASE.c.generation.label("base_generation"),
).outerjoin(_BASE, _BASE.c.id == chunks.c.base_id)
_BY_DIGEST = _ROWS.where(chunks.c.namespace_id == _OWNER, chunks.c.digest == sa.bindparam("digest"))
_LOCKED = _BY_DIGEST.with_for_update(of=chunks, key_share=True)
_HAS_DEPENDENT = sa.select(chunks.c.id).where(chunks.c.base_id == sa.bindparam("chunk")).limit(1)
_SET = chunks.update().where(chunks.c.id == sa.bindparam("chunk"))
_IN_LIVE_VERSION = (
    sa.select(versions.c.id)
    .join(version_chunks)
    .where(version_chunks.c.chunk_id == sa.bindparam("chunk"), versions.c.state == LIVE)
    .limit(1)
)


class Row(NamedTuple):
    id: int
    digest: str
    generation: str
    size: int
    stored: bool
    packed_size: int | None
    base_digest: str | None
    base_generation: str | None

    @property
    def name(self) -> str:
        return str(ChunkName(self.digest, self.generation))

    @property
    def base(self) -> str | None:
        return self.base_digest and str(ChunkName(self.base_digest, str(self.base_generation)))


def find(db: Connection, namespace: str, digest: str, *, lock: bool = False) -> Row | None:
    query = _LOCKED if lock else _BY_DIGEST
    row = db.execute(query, {"namespace": namespace, "digest": digest}).first()
    return Row._make(row) if row else None


def of_version(db: Connection, version_id: int) -> list[Row]:
    query = _ROWS.join(version_chunks, version_chunks.c.chunk_id == chunks.c.id)
    return [
        Row._make(row) for row in db.execute(query.where(version_chunks.c.version_id == version_id))
    ]


def hold(tx: Connection, upload: str, row: Row) -> None:
    """Lease a row that the caller has locked."""
    tx.execute(
        upsert(tx, leases).on_conflict_do_nothing(), {"upload_id": upload, "chunk_id": row.id}
    )


def is_held_by_another(db: Connection, row: Row, upload: str) -> bool:
    others = sa.select(leases.c.upload_id).filter_by(chunk_id=row.id)
    return db.scalar(others.where(leases.c.upload_id != upload).limit(1)) is not None


def is_in_version(db: Connection, row: Row, version_id: int) -> bool:
    found = sa.select(version_chunks).filter_by(version_id=version_id, chunk_id=row.id)
    return db.execute(found).first() is not None


def has_dependent(db: Connection, row: Row) -> bool:
    return db.scalar(_HAS_DEPENDENT, {"chunk": row.id}) is not None


def is_in_live_version(db: Connection, row: Row) -> bool:
    return db.scalar(_IN_LIVE_VERSION, {"chunk": row.id}) is not None


def set_base(tx: Connection, row: Row, base: Row | None) -> None:
    tx.execute(_SET, {"chunk": row.id, "base_id": base and base.id})


def set_packed_size(tx: Connection, row: Row, size: int | None) -> None:
    tx.execute(_SET, {"chunk": row.id, "packed_size": size})


def on_purged_bases(db: Connection) -> list[tuple[str, str]]:
    """The namespace and digest of each chunk of a version whose base belongs to no version."""

    def in_version(chunk_id: sa.ColumnElement[int]) -> sa.Exists:
        return sa.exists().where(version_chunks.c.chunk_id == chunk_id)

    query = sa.select(namespaces.c.name, chunks.c.digest).join_from(chunks, namespaces)
    query = query.where(
        chunks.c.base_id.is_not(None), in_version(chunks.c.id), ~in_version(chunks.c.base_id)
    )
    return [(row.name, row.digest) for row in db.execute(query)]


def next_version(db: Connection, due_before: datetime) -> tuple[int, datetime] | None:
    """The id of the version that has waited longest, and since when."""
    query = sa.select(*versions.c["id", "pack_at"]).where(versions.c.pack_at <= due_before)
    query = query.where(versions.c.state != PENDING).order_by(versions.c.pack_at, versions.c.id)
    row = db.execute(query.limit(1)).first()
    return (row.id, row.pack_at) if row else None


def put_off(tx: Connection, version_id: int, due: datetime, until: datetime | None) -> bool:
    """False if another server has taken the version meanwhile. `until` is None once it is done."""
    taken = versions.update().filter_by(id=version_id, pack_at=due).values(pack_at=until)
    return tx.execute(taken).rowcount > 0


def likely_bases(db: Connection, version_id: int, base_models: list[str]) -> list[int]:
    """Its parents, the version before it, and the latest of the models that its card names."""
    own = db.execute(
        sa.select(*versions.c["namespace_id", "model_id", "number"]).filter_by(id=version_id)
    ).one()
    kept = sa.select(versions.c.id).where(
        versions.c.namespace_id == own.namespace_id,
        unindexed(versions.c.state).in_([LIVE, TRASHED]),
    )
    newest = kept.order_by(versions.c.number.desc()).limit(1)
    queries = [
        kept.join(parents, parents.c.parent_id == versions.c.id)
        .where(parents.c.version_id == version_id)
        .limit(2),
        newest.where(versions.c.model_id == own.model_id, versions.c.number < own.number),
        *(newest.join(models).where(models.c.name == name) for name in base_models),
    ]
    found = dict.fromkeys(each for query in queries for each in db.scalars(query))
    return [each for each in found if each != version_id]
