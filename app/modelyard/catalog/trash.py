"""Versions in and out of the trash, and the marks that the store has yet to get."""

from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from modelyard.catalog import tables
from modelyard.catalog.database import Connection, put
from modelyard.catalog.namespaces import Scope, within
from modelyard.catalog.paging import paged
from modelyard.catalog.tables import models, versions
from modelyard.domain.names import ModelName
from modelyard.domain.paging import Page, Window
from modelyard.domain.states import TRASHED
from modelyard.domain.trash import Trashed

_OWNED = ("files", "layers", "tensors", "version_chunks", "terms", "metrics", "approvals")


class Status(NamedTuple):
    id: int
    model: ModelName
    number: int
    state: str
    trashed_at: datetime | None
    mark: int
    """How often its state has changed since the push."""
    public_id: str
    label: str | None
    created_at: datetime

    def __str__(self) -> str:
        return f"{self.model}@{self.number}"


_STATUS = sa.select(versions.c.id, models.c.name, *versions.c[Status._fields[2:]]).select_from(
    versions.join(models)
)


def _statuses(db: Connection, *conditions: sa.ColumnElement[bool]) -> list[Status]:
    rows = db.execute(_STATUS.where(*conditions))
    found = [Status(row[0], ModelName(*row[1].split("/")), *row[2:]) for row in rows]
    return sorted(found, key=lambda each: (str(each.model), each.number))


def of_model(db: Connection, model_id: int, state: str | None = None) -> list[Status]:
    return _statuses(
        db, versions.c.model_id == model_id, versions.c.state == state if state else sa.true()
    )


def find(db: Connection, model_id: int, ref: int | str) -> Status | None:
    """By number or label, in any state."""
    column = versions.c.number if isinstance(ref, int) else versions.c.label
    return next(iter(_statuses(db, versions.c.model_id == model_id, column == ref)), None)


def trashed_before(db: Connection, time: datetime) -> list[Status]:
    return _statuses(db, versions.c.trashed_at <= time, versions.c.state == TRASHED)


def unmarked(db: Connection, model_id: int | None = None) -> list[Status]:
    """Those whose state the store does not know yet."""
    own = versions.c.model_id + 0 == model_id if model_id else sa.true()
    return _statuses(db, versions.c.id.in_(sa.select(tables.unmarked.c.version_id)), own)


def set_state(tx: Connection, status: Status, state: str, time: datetime | None, mark: int) -> None:
    fields = {"state": state, "trashed_at": time if state == TRASHED else None, "mark": mark}
    tx.execute(versions.update().where(versions.c.id == status.id).values(fields))
    put(tx, tables.unmarked, {"version_id": status.id}, {"mark": mark})


def note_marked(tx: Connection, status: Status) -> bool:
    return (
        tx.execute(
            tables.unmarked.delete().filter_by(version_id=status.id, mark=status.mark)
        ).rowcount
        > 0
    )


def forget(tx: Connection, model_id: int, number: int) -> None:
    """Remove a row that never became a version, for a rebuild to enter what the store has."""
    tx.execute(versions.delete().filter_by(model_id=model_id, number=number))


def empty(tx: Connection, version_id: int) -> None:
    """Drop all that a purged version held. Its row keeps the number and the label taken."""
    for name in _OWNED:
        table = tables.metadata.tables[name]
        tx.execute(table.delete().where(table.c.version_id == version_id))
    blank = {
        "description": "",
        "search_text": "",
        "tags": {},
        "metrics": {},
        "details": {},
        "warnings": [],
        "files": [],
    }
    unknown = dict.fromkeys(("inputs", "outputs", "source"))
    tx.execute(versions.update().where(versions.c.id == version_id).values(blank | unknown))


def page(
    db: Connection, allowed: Scope, model: ModelName | None, kept: timedelta, window: Window
) -> Page[Trashed]:
    query = (
        sa.select(models.c.name, *versions.c["number", "size", "trashed_at"])
        .select_from(versions.join(models))
        .where(versions.c.state == TRASHED, within(versions.c.namespace_id, allowed))
    )
    if model:
        query = query.where(models.c.name == str(model))

    def record(name: str, number: int, size: int, time: datetime) -> Trashed:
        return Trashed(name, number, size, time, time + kept)

    return paged(db, query, versions.c.id, window, record, descending=True)
