"""Versions in and out of the trash, and the marks that the store has yet to get."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog import tables
from modelyard.catalog.database import Connection, upsert
from modelyard.catalog.expressions import unindexed
from modelyard.catalog.namespaces import Scope, within
from modelyard.catalog.tables import models, versions
from modelyard.domain.names import ModelName
from modelyard.domain.options import parse_time
from modelyard.domain.paging import Page, Window
from modelyard.domain.states import LIVE, TRASHED
from modelyard.domain.trash import Trashed, TrashFilter

_CONTENTS = ("files", "layers", "tensors", "version_chunks", "terms", "metrics")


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
    trashed_by: str | None

    def __str__(self) -> str:
        return f"{self.model}@{self.number}"


_STATUS = sa.select(
    models.c.name.label("model"), *(versions.c[name] for name in Status._fields if name != "model")
).select_from(versions.join(models))


def _statuses(db: Connection, *conditions: sa.ColumnElement[bool]) -> list[Status]:
    rows = db.execute(_STATUS.where(*conditions))
    found = [
        Status(**row._asdict())._replace(model=ModelName(*row.model.split("/"))) for row in rows
    ]
    return sorted(found, key=lambda each: (str(each.model), each.number))


def of_model(db: Connection, model_id: int, state: str | None = None) -> list[Status]:
    return _statuses(
        db, versions.c.model_id == model_id, versions.c.state == state if state else sa.true()
    )


def find(db: Connection, model_id: int, ref: int | str) -> Status | None:
    """By number or label, in any state."""
    column = versions.c.number if isinstance(ref, int) else versions.c.label
    return next(iter(_statuses(db, versions.c.model_id == model_id, column == ref)), None)


def named(db: Connection, model: ModelName, ref: int | str) -> Status | None:
    column = versions.c.number if isinstance(ref, int) else versions.c.label
    return next(iter(_statuses(db, models.c.name == str(model), column == ref)), None)


def by_number(db: Connection, model: ModelName) -> dict[int, Status]:
    return {each.number: each for each in _statuses(db, models.c.name == str(model))}


def kept_after(db: Connection, version_id: int, count: int) -> list[Status]:
    """The next versions, in the order of ids, that are live or in the trash."""
    batch = sa.select(versions.c.id).where(versions.c.id > version_id).order_by(versions.c.id)
    batch = batch.where(unindexed(versions.c.state).in_([LIVE, TRASHED])).limit(count)
    return sorted(_statuses(db, versions.c.id.in_(db.scalars(batch).all())))


def unread(db: Connection, model_id: int | None) -> list[Status]:
    """Those that are opaque, or whose readers did not yet look for code."""
    own = versions.c.model_id == model_id if model_id else sa.true()
    lacking = ~versions.c.inspected | versions.c.code.is_(None)
    return _statuses(db, own, lacking, versions.c.state.in_([LIVE, TRASHED]))


def trashed_before(db: Connection, time: datetime) -> list[Status]:
    return _statuses(db, versions.c.trashed_at <= time, versions.c.state == TRASHED)


def unmarked(db: Connection) -> list[Status]:
    """Those whose state the store does not know yet."""
    return _statuses(db, versions.c.id.in_(sa.select(tables.unmarked.c.version_id)))


def is_unmarked(db: Connection, status: Status) -> bool:
    return db.execute(tables.unmarked.select().filter_by(version_id=status.id)).first() is not None


def set_states(tx: Connection, changed: Sequence[Status]) -> None:
    """Each has its new state, and the number of the mark that the store is to get."""
    if not changed:
        return
    names = ("state", "trashed_at", "trashed_by", "mark")
    rows = [{"version": s.id} | {name: getattr(s, name) for name in names} for s in changed]
    tx.execute(versions.update().where(versions.c.id == sa.bindparam("version")), rows)
    queue = upsert(tx, tables.unmarked)
    queue = queue.on_conflict_do_update(
        index_elements=["version_id"], set_={"mark": queue.excluded.mark}
    )
    tx.execute(queue, [{"version_id": each.id, "mark": each.mark} for each in changed])


def note_marked(tx: Connection, status: Status) -> bool:
    return (
        tx.execute(
            tables.unmarked.delete().filter_by(version_id=status.id, mark=status.mark)
        ).rowcount
        > 0
    )


def forget(tx: Connection, model: ModelName, number: int) -> None:
    """Remove a row that holds no version, for a rebuild to enter what the store has."""
    model_id = sa.select(models.c.id).filter_by(name=str(model)).scalar_subquery()
    tx.execute(versions.delete().filter_by(model_id=model_id, number=number))


def drop_contents(tx: Connection, version_id: int) -> None:
    for name in _CONTENTS:
        table = tables.metadata.tables[name]
        tx.execute(table.delete().where(table.c.version_id == version_id))


def empty(tx: Connection, version_id: int) -> None:
    """Drop all that a purged version held. Its row keeps the number and the label taken."""
    drop_contents(tx, version_id)
    tx.execute(tables.approvals.delete().filter_by(version_id=version_id))
    blank = {
        "description": "",
        "search_text": "",
        "tags": {},
        "metrics": {},
        "details": {},
        "warnings": [],
        "files": [],
        "empty_folders": [],
        "executables": [],
    }
    unknown = dict.fromkeys(("inputs", "outputs", "source", "origin", "primary", "code", "card"))
    tx.execute(versions.update().where(versions.c.id == version_id).values(blank | unknown))


def page(
    db: Connection, allowed: Scope, wanted: TrashFilter, kept: timedelta, window: Window
) -> Page[Trashed]:
    """What was deleted last comes first."""
    key = versions.c["trashed_at", "id"]
    query = (
        sa.select(models.c.name, *versions.c["number", "size", "trashed_by"], *key)
        .select_from(versions.join(models))
        .where(versions.c.trashed_at.is_not(None), unindexed(versions.c.state) == TRASHED)
        .where(within(unindexed(versions.c.namespace_id), allowed))
        .order_by(*(column.desc() for column in key))
    )
    if wanted.model:
        query = query.where(models.c.name == wanted.model)
    if wanted.namespace:
        query = query.where(models.c.name.startswith(f"{wanted.namespace}/", autoescape=True))
    if wanted.deleted_by:
        query = query.where(versions.c.trashed_by == wanted.deleted_by)
    for word in wanted.words:
        query = query.where(models.c.name.contains(word, autoescape=True))
    if after := window.after(str, int):
        time, version_id = after
        last = sa.literal(parse_time(time), tables.Time), sa.literal(version_id, sa.BigInteger)
        query = query.where(sa.tuple_(*key) < sa.tuple_(*last))

    def records(rows: Sequence[Any]) -> list[Trashed]:
        return [
            Trashed(r.name, r.number, r.size, r.trashed_at, r.trashed_at + kept, r.trashed_by)
            for r in rows
        ]

    rows = db.execute(query.limit(window.limit + 1)).all()
    return window.page(rows, lambda row: [row.trashed_at.isoformat(), row.id], records)
