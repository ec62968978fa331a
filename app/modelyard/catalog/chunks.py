"""Chunk rows, and the leases that keep them while a push relies on them."""

import secrets
from collections.abc import Iterable, Mapping
from datetime import timedelta
from functools import cache
from typing import NamedTuple

import sqlalchemy as sa

from modelyard.catalog.database import Connection, upsert, upsert_in
from modelyard.catalog.tables import chunks, leases, namespaces, uploads, version_chunks
from modelyard.domain.chunks import ChunkName
from modelyard.domain.clock import now

_UPLOAD: sa.BindParameter[str] = sa.bindparam("upload")
_RELEASE = uploads.delete().where(uploads.c.id == _UPLOAD)
_MARK_STORED = (
    chunks.update()
    .where(chunks.c.id == sa.bindparam("chunk"))
    .values(stored=True, size=sa.bindparam("length"), packed_size=None)
)


class Chunk(NamedTuple):
    id: int
    digest: str
    generation: str
    stored: bool

    @property
    def name(self) -> str:
        return str(ChunkName(self.digest, self.generation))


def begin_upload(tx: Connection, lifetime: timedelta) -> str:
    upload = secrets.token_hex(16)
    tx.execute(uploads.insert(), {"id": upload, "expires_at": now() + lifetime})
    return upload


def lease(tx: Connection, upload: str, namespace_id: int, sizes: Mapping[str, int]) -> list[Chunk]:
    """Find or make a row for each digest, and hold it for the upload."""
    if not sizes:
        return []
    common = {"namespace_id": namespace_id, "generation": secrets.token_hex(6), "stored": False}
    # All writers lock in the order of digests.
    rows = tx.execute(
        _locking(tx.dialect.name),
        [{**common, "digest": digest, "size": sizes[digest]} for digest in sorted(sizes)],
    )
    found = [Chunk(*row) for row in rows]
    tx.execute(leases.insert(), [{"upload_id": upload, "chunk_id": chunk.id} for chunk in found])
    return found


@cache
def _locking(dialect: str) -> sa.Executable:
    """Inserts a chunk's row. The update locks one that exists."""
    insert = upsert_in(dialect, chunks)
    size = sa.case((chunks.c.stored, chunks.c.size), else_=insert.excluded.size)
    return insert.on_conflict_do_update(
        index_elements=["namespace_id", "digest"], set_={"size": size}
    ).returning(*chunks.c[Chunk._fields])


def release(tx: Connection, upload: str) -> bool:
    """End an upload and its leases. False if they had already been taken away."""
    return tx.execute(_RELEASE, {"upload": upload}).rowcount > 0


def mark_stored(tx: Connection, written: Iterable[Chunk], sizes: Mapping[str, int]) -> None:
    if ordered := sorted(written, key=lambda chunk: chunk.digest):
        tx.execute(
            _MARK_STORED, [{"chunk": chunk.id, "length": sizes[chunk.digest]} for chunk in ordered]
        )


def set_stored(tx: Connection, namespace: str, name: str, stored: bool) -> int | None:
    """Note that a chunk was found sound, or damaged. Gives its id if that is news."""
    digest, generation = ChunkName.parse(name)
    owner = sa.select(namespaces.c.id).where(namespaces.c.name == namespace).scalar_subquery()
    found = chunks.update().filter_by(namespace_id=owner, digest=digest, generation=generation)
    changed = found.where(chunks.c.stored != stored).values(stored=stored)
    return tx.execute(changed.returning(chunks.c.id)).scalar()


def correct(tx: Connection, chunk_id: int, name: str, size: int) -> None:
    """Point a row at an object that was just verified."""
    fields = {"generation": ChunkName.parse(name).generation, "size": size, "stored": True}
    tx.execute(chunks.update().where(chunks.c.id == chunk_id).values(fields))


def link(tx: Connection, version_id: int, used: Iterable[Chunk]) -> None:
    if rows := [{"version_id": version_id, "chunk_id": chunk.id} for chunk in set(used)]:
        tx.execute(version_chunks.insert(), rows)


def adopt(tx: Connection, namespace_id: int, name: str, size: int) -> Chunk:
    """The row for a chunk that a manifest names. Its generation is the row's, if there is one."""
    digest, generation = ChunkName.parse(name)
    row = {"namespace_id": namespace_id, "digest": digest, "generation": generation}
    tx.execute(upsert(tx, chunks).on_conflict_do_nothing(), row | {"size": size, "stored": True})
    found = sa.select(*chunks.c[Chunk._fields]).filter_by(namespace_id=namespace_id, digest=digest)
    return Chunk(*tx.execute(found).one())


def of_version(db: Connection, version_id: int) -> dict[str, int]:
    """The size of each chunk by its name."""
    query = sa.select(*chunks.c["digest", "generation", "size"]).join(version_chunks)
    query = query.where(version_chunks.c.version_id == version_id)
    return {str(ChunkName(row.digest, row.generation)): row.size for row in db.execute(query)}
