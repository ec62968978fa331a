"""A version's rows from the moment its number is reserved until it is visible."""

from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog.database import Connection, upsert
from modelyard.catalog.tables import idempotency_keys, models, now, reservations, versions
from modelyard.catalog.versions import LIVE, PENDING
from modelyard.domain.names import ModelName
from modelyard.domain.options import PushOptions
from modelyard.domain.versions import Verdict


class Reservation(NamedTuple):
    version_id: int
    model: ModelName
    number: int
    manifest: bytes
    alias: str | None


class Earlier(NamedTuple):
    """A push that the present one may be a retry of."""

    version_id: int
    number: int
    push_digest: str


_MODEL: sa.BindParameter[int] = sa.bindparam("model")
_VERSION: sa.BindParameter[int] = sa.bindparam("version")
_EARLIER = sa.select(*versions.c["id", "number", "push_digest"])
_NEWEST = _EARLIER.where(versions.c.model_id == _MODEL).order_by(versions.c.number.desc()).limit(1)
_SELECT = sa.select(
    versions.c.id, models.c.name, versions.c.number, reservations.c.manifest, reservations.c.alias
).select_from(reservations.join(versions).join(models))
_END = reservations.delete().where(reservations.c.version_id == _VERSION)
_SHOW = versions.update().where(versions.c.id == _VERSION).values(state=LIVE)
_UPDATE_LATEST = (
    models.update()
    .where(models.c.id == _MODEL)
    .values(
        updated_at=sa.bindparam("time"),
        latest=sa.select(versions.c.number)
        .where(versions.c.model_id == _MODEL, versions.c.state == LIVE)
        .order_by(versions.c.number.desc())
        .limit(1)
        .scalar_subquery(),
    )
)


def newest(db: Connection, model_id: int) -> Earlier | None:
    row = db.execute(_NEWEST, {"model": model_id}).first()
    return Earlier(*row) if row else None


def by_key(db: Connection, model_id: int, user_id: int, key: str) -> Earlier | None:
    query = _EARLIER.join(idempotency_keys).where(
        idempotency_keys.c.model_id == model_id,
        idempotency_keys.c.user_id == user_id,
        idempotency_keys.c.key == key,
    )
    row = db.execute(query).first()
    return Earlier(*row) if row else None


def remember_key(tx: Connection, model_id: int, user_id: int, key: str, version_id: int) -> None:
    row = {"model_id": model_id, "user_id": user_id, "key": key, "version_id": version_id}
    tx.execute(upsert(tx, idempotency_keys).on_conflict_do_nothing(), row)


def insert(
    tx: Connection, verdict: Verdict, options: PushOptions, manifest: bytes, **identity: Any
) -> int:
    """Add a pending version. `identity` has the columns that say which it is and whose."""
    row = {
        **{name: getattr(options, name) for name in PushOptions.__slots__ if name in versions.c},
        **{name: getattr(verdict, name) for name in Verdict.__slots__ if name != "files"},
        **identity,
        "state": PENDING,
    }
    version_id = int(tx.execute(versions.insert().returning(versions.c.id), row).scalar_one())
    reserved = {"version_id": version_id, "manifest": manifest, "alias": options.alias}
    tx.execute(reservations.insert(), reserved)
    return version_id


def find(db: Connection, version_id: int) -> Reservation | None:
    return next(iter(_all(db, versions.c.id == version_id)), None)


def made_before(db: Connection, time: datetime) -> list[Reservation]:
    return _all(db, versions.c.created_at < time)


def _all(db: Connection, condition: sa.ColumnElement[bool]) -> list[Reservation]:
    rows = db.execute(_SELECT.where(condition).order_by(reservations.c.version_id))
    return [Reservation(row[0], ModelName.parse(row[1]), *row[2:]) for row in rows]


def complete(tx: Connection, model_id: int, version_id: int) -> bool:
    """Make the version visible. False if someone else ended the reservation first."""
    if not tx.execute(_END, {"version": version_id}).rowcount:
        return False
    tx.execute(_SHOW, {"version": version_id})
    tx.execute(_UPDATE_LATEST, {"model": model_id, "time": now()})
    return True


def drop(tx: Connection, reservation: Reservation) -> None:
    """Remove a pending version. Its number stays taken."""
    tx.execute(versions.delete().filter_by(id=reservation.version_id, state=PENDING))
