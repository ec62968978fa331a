"""Uploads that a client drives, chunk by chunk. Any replica can take any step of one."""

from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog.chunks import Chunk
from modelyard.catalog.database import Connection
from modelyard.catalog.tables import chunks, leases, sessions, uploads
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


def leased(db: Connection, upload: str) -> list[Chunk]:
    return [Chunk._make(row) for row in db.execute(_LEASED, {"upload": upload})]


def one_leased(db: Connection, upload: str, digest: str) -> tuple[Chunk, int] | None:
    row = db.execute(_ONE_LEASED, {"upload": upload, "digest": digest}).first()
    return (Chunk._make(row[:-1]), row[-1]) if row else None


def extend(tx: Connection, upload: str, until: datetime) -> None:
    tx.execute(_EXTEND, {"upload": upload, "expires_at": until})


def claim(tx: Connection, upload: str, until: datetime) -> bool:
    free = sessions.c.outcome.is_(None) & (
        sessions.c.busy_until.is_(None) | (sessions.c.busy_until < now())
    )
    return (
        tx.execute(
            sessions.update().filter_by(id=upload).where(free).values(busy_until=until)
        ).rowcount
        > 0
    )


def stay_busy(tx: Connection, upload: str, until: datetime | None) -> None:
    tx.execute(sessions.update().filter_by(id=upload).values(busy_until=until))


def finish(tx: Connection, upload: str, outcome: dict[str, Any], *, release: bool) -> None:
    """The row stays until the upload expires, for a client that missed the answer."""
    tx.execute(
        sessions.update().filter_by(id=upload).values(outcome=outcome, busy_until=None, request={})
    )
    if release:
        tx.execute(leases.delete().where(leases.c.upload_id == upload))
