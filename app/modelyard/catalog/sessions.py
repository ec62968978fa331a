"""Uploads that a client drives, chunk by chunk. Any replica can take any step of one."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog.chunks import Chunk
from modelyard.catalog.database import Connection
from modelyard.catalog.tables import chunks, leases, sessions, uploads, version_chunks
from modelyard.domain.access import Actor
from modelyard.domain.clock import now
from modelyard.domain.names import ModelName

_LEASED = (
    sa.select(*chunks.c[Chunk._fields])
    .join(leases)
    .where(leases.c.upload_id == sa.bindparam("upload"))
)
_ONE_LEASED = _LEASED.add_columns(chunks.c.size).where(chunks.c.digest == sa.bindparam("digest"))


class Session(NamedTuple):
    busy_until: datetime | None
    """While a replica works on the commit, it keeps this in the future."""
    outcome: dict[str, Any] | None


class Progress(NamedTuple):
    expires_at: datetime
    """Each chunk that arrives moves it on."""
    committer: dict[str, Any] | None
    """Who has asked for the commit."""


_OPEN = sessions.c.outcome.is_(None)
_PROGRESS = (
    sa.select(uploads.c.expires_at, sessions.c.committer)
    .join_from(uploads, sessions)
    .where(uploads.c.id == sa.bindparam("upload"), _OPEN)
)
_FIND = sa.select(*sessions.c[Session._fields]).filter_by(
    id=sa.bindparam("upload"), user_id=sa.bindparam("user"), model=sa.bindparam("model")
)
_EXTEND = uploads.update().filter_by(id=sa.bindparam("upload"))


def add(tx: Connection, upload: str, user_id: int, model: ModelName, request: object) -> None:
    tx.execute(
        sessions.insert(),
        {"id": upload, "user_id": user_id, "model": str(model), "request": request},
    )


def find(db: Connection, upload: str, user_id: int, model: ModelName) -> Session | None:
    row = db.execute(_FIND, {"upload": upload, "user": user_id, "model": str(model)}).first()
    return Session._make(row) if row else None


def request(db: Connection, upload: str) -> Any:
    return db.scalar(sa.select(sessions.c.request).filter_by(id=upload))


def progress(db: Connection, upload: str) -> Progress | None:
    """None once the session has ended."""
    row = db.execute(_PROGRESS, {"upload": upload}).first()
    return Progress(row.expires_at, row.committer) if row else None


def leased(db: Connection, upload: str, digests: Sequence[str] | None = None) -> list[Chunk]:
    query = _LEASED if digests is None else _LEASED.where(chunks.c.digest.in_(digests))
    return [Chunk._make(row) for row in db.execute(query, {"upload": upload})]


def unused(db: Connection, upload: str) -> dict[str, int]:
    """The sizes, by digest, of the upload's chunks that no version has."""
    used = sa.exists().where(version_chunks.c.chunk_id == chunks.c.id)
    query = _LEASED.with_only_columns(*chunks.c["digest", "size"], maintain_column_froms=True)
    return {row.digest: row.size for row in db.execute(query.where(~used), {"upload": upload})}


def one_leased(db: Connection, upload: str, digest: str) -> tuple[Chunk, int] | None:
    row = db.execute(_ONE_LEASED, {"upload": upload, "digest": digest}).first()
    return (Chunk._make(row[:-1]), row[-1]) if row else None


def extend(tx: Connection, upload: str, until: datetime) -> None:
    tx.execute(_EXTEND, {"upload": upload, "expires_at": until})


def ask(tx: Connection, upload: str, committer: Actor) -> None:
    tx.execute(sessions.update().filter_by(id=upload).where(_OPEN).values(committer=committer))


def claim(tx: Connection, upload: str, until: datetime) -> bool:
    """For one worker to work on the commit. False if another does, or it has its outcome."""
    free = sessions.update().filter_by(id=upload).where(_OPEN, _idle())
    return tx.execute(free.values(busy_until=until)).rowcount > 0


def close(tx: Connection, upload: str) -> bool:
    """So that no commit can be asked for. False if one has been, and is under way."""
    gone = {"code": "not_found", "detail": "the upload was cancelled", "missing": "upload"}
    unasked = sessions.update().filter_by(id=upload).where(sessions.c.committer.is_(None) | _idle())
    return tx.execute(unasked.values(outcome={"error": gone})).rowcount > 0


def _idle() -> sa.ColumnElement[bool]:
    return sessions.c.busy_until.is_(None) | (sessions.c.busy_until < now())


def stay_busy(tx: Connection, upload: str, until: datetime | None) -> None:
    tx.execute(sessions.update().filter_by(id=upload).where(_OPEN).values(busy_until=until))


def finish(tx: Connection, upload: str, outcome: dict[str, Any], *, release: bool) -> None:
    """The row stays until the upload expires, for a client that missed the answer."""
    tx.execute(
        sessions.update().filter_by(id=upload).values(outcome=outcome, busy_until=None, request={})
    )
    if release:
        tx.execute(leases.delete().where(leases.c.upload_id == upload))
