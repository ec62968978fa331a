"""A version's rows from the moment its number is reserved until it is visible."""

from dataclasses import fields
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog.database import Connection, upsert
from modelyard.catalog.search import moment
from modelyard.catalog.tables import idempotency_keys, models, reservations, versions
from modelyard.domain.clock import now
from modelyard.domain.description import Description
from modelyard.domain.names import ModelName
from modelyard.domain.search import searchable_text
from modelyard.domain.versions import Version, files_digest


class Reservation(NamedTuple):
    id: int
    """The version's."""
    model: ModelName
    number: int
    author: str
    manifest: bytes
    alias: str | None


class Earlier(NamedTuple):
    """A push that the present one may be a retry of."""

    version_id: int
    number: int
    push_digest: str
    files_digest: str
    state: str
    label: str | None
    source: dict[str, str | None] | None


_MODEL: sa.BindParameter[int] = sa.bindparam("model")
_VERSION: sa.BindParameter[int] = sa.bindparam("version")
_EARLIER = sa.select(
    *versions.c["id", "number", "push_digest", "files_digest", "state", "label", "source"]
)
_NEWEST = _EARLIER.where(versions.c.model_id == _MODEL).order_by(versions.c.number.desc()).limit(1)
_WITH_FILES = _EARLIER.filter_by(model_id=_MODEL, files_digest=sa.bindparam("digest"))
_BY_KEY = _EARLIER.join(idempotency_keys).where(
    idempotency_keys.c.model_id == _MODEL,
    idempotency_keys.c.user_id == sa.bindparam("user"),
    idempotency_keys.c.key == sa.bindparam("key"),
)
_SELECT = sa.select(
    versions.c.id,
    models.c.name,
    versions.c.number,
    versions.c.created_by,
    reservations.c.manifest,
    reservations.c.alias,
).select_from(reservations.join(versions).join(models))
_END = reservations.delete().where(reservations.c.version_id == _VERSION)
_SET_STATE = versions.update().where(versions.c.id == _VERSION).values(state=sa.bindparam("to"))
_INSERT = versions.insert().returning(versions.c.id)
_COPIED = [
    field.name for field in fields(Version) if field.name in versions.c and field.name != "id"
]


def newest(db: Connection, model_id: int) -> Earlier | None:
    row = db.execute(_NEWEST, {"model": model_id}).first()
    return Earlier(*row) if row else None


def numbered(db: Connection, model_id: int, number: int) -> Earlier | None:
    row = db.execute(_EARLIER.filter_by(model_id=model_id, number=number)).first()
    return Earlier(*row) if row else None


def with_files(db: Connection, model_id: int, files_digest: str) -> list[Earlier]:
    """Newest first."""
    found = db.execute(_WITH_FILES, {"model": model_id, "digest": files_digest})
    return sorted(map(Earlier._make, found), key=lambda each: -each.number)


def by_key(db: Connection, model_id: int, user_id: int, key: str) -> Earlier | None:
    row = db.execute(_BY_KEY, {"model": model_id, "user": user_id, "key": key}).first()
    return Earlier(*row) if row else None


def remember_key(tx: Connection, model_id: int, user_id: int, key: str, version_id: int) -> None:
    row = {"model_id": model_id, "user_id": user_id, "key": key, "version_id": version_id}
    tx.execute(upsert(tx, idempotency_keys).on_conflict_do_nothing(), row)


def insert(
    tx: Connection, version: Version, description: Description, state: str, **more: Any
) -> int:
    """Add a version's own row. `more` has the columns that say whose it is, and how it came."""
    row = _columns(version, description) | {"state": state, "mark": 0} | more
    return int(tx.execute(_INSERT, row).scalar_one())


def replace(tx: Connection, version_id: int, version: Version, description: Description) -> None:
    row = _columns(version, description)
    tx.execute(versions.update().where(versions.c.id == version_id).values(row))


def _columns(version: Version, description: Description) -> dict[str, Any]:
    return {name: getattr(version, name) for name in _COPIED} | {
        "public_id": version.id,
        "files_digest": files_digest((file.path, file.sha256) for file in version.files),
        "tensor_count": len(description.tensors),
        "license": version.card and version.card.license,
        "task": version.card and version.card.task,
        "search_text": searchable_text(version, description.text),
        "moment": moment(version.created_at),
    }


def reserve(tx: Connection, reservation: Reservation) -> None:
    row = {
        "version_id": reservation.id,
        "manifest": reservation.manifest,
        "alias": reservation.alias,
        "made_at": now(),
    }
    tx.execute(reservations.insert(), row)


def find(db: Connection, version_id: int) -> Reservation | None:
    return next(iter(_all(db, versions.c.id == version_id)), None)


def made_before(db: Connection, time: datetime) -> list[Reservation]:
    return _all(
        db,
        versions.c.id.in_(
            sa.select(reservations.c.version_id).where(reservations.c.made_at < time)
        ),
    )


def _all(db: Connection, condition: sa.ColumnElement[bool]) -> list[Reservation]:
    rows = db.execute(_SELECT.where(condition).order_by(reservations.c.version_id))
    return [
        Reservation(r.id, ModelName.parse(r.name), r.number, r.created_by, r.manifest, r.alias)
        for r in rows
    ]


def end(tx: Connection, version_id: int, state: str) -> bool:
    """Give a pending version its state. False if someone else ended the reservation first."""
    if not tx.execute(_END, {"version": version_id}).rowcount:
        return False
    tx.execute(_SET_STATE, {"version": version_id, "to": state})
    return True


def void(tx: Connection, version_id: int) -> None:
    """Free the label and keys of a version that was given up. Its number stays taken."""
    tx.execute(versions.update().where(versions.c.id == version_id).values(label=None))
    tx.execute(idempotency_keys.delete().where(idempotency_keys.c.version_id == version_id))
