"""Aliases with their history. Changes take the model's lock first."""

from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog import trash
from modelyard.catalog.database import Connection, put
from modelyard.catalog.paging import paged
from modelyard.catalog.tables import aliases, moves, reservations, versions
from modelyard.domain.paging import Page, Window
from modelyard.domain.promotion import Check, Move
from modelyard.domain.states import PURGED

_MODEL: sa.BindParameter[int] = sa.bindparam("model")
_ALIAS: sa.BindParameter[str] = sa.bindparam("alias")
_MOVES = sa.select(*moves.c[Move.__slots__])
_LAST = (
    sa.select(*moves.c["id", "previous", "version", "undo_to"])
    .where(moves.c.model_id == _MODEL, moves.c.alias == _ALIAS)
    .order_by(moves.c.id.desc())
    .limit(1)
)


class Step(NamedTuple):
    """The last move of an alias."""

    id: int
    previous: int | None
    version: int | None
    undo_to: int | None
    """The move whose version a rollback returns to."""


def last_step(db: Connection, model_id: int, alias: str) -> Step | None:
    row = db.execute(_LAST, {"model": model_id, "alias": alias}).first()
    return Step(*row) if row else None


def step_back(db: Connection, model_id: int, last: Step) -> Step | None:
    """Where a rollback goes: past the present version, and those that can never come back."""
    step = last
    while step.undo_to:
        query = sa.select(*moves.c[Step._fields]).where(moves.c.id == step.undo_to)
        step = Step(*db.execute(query).one())
        status = trash.find(db, model_id, step.version or 0)
        if step.version != last.version and status and status.state != PURGED:
            return step
    return None


def is_alias(db: Connection, model_id: int, name: str) -> bool:
    """Counts an alias that a push under way is about to set."""
    coming = sa.select(reservations.c.alias).join(versions).where(versions.c.model_id == model_id)
    last = last_step(db, model_id, name)
    return bool(last and last.version) or name in db.scalars(coming).all()


def of_model(db: Connection, model_id: int) -> dict[str, int]:
    query = sa.select(aliases.c.name, versions.c.number).join(
        versions, versions.c.id == aliases.c.version_id
    )
    rows = db.execute(query.where(aliases.c.model_id == model_id).order_by(aliases.c.name))
    return {name: number for name, number in rows}  # noqa: C416


def apply(
    tx: Connection, model_id: int, move: Move, version_id: int | None, undo_to: int | None
) -> None:
    key = {"model_id": model_id, "name": move.alias}
    if version_id is None:
        tx.execute(aliases.delete().filter_by(**key))
    else:
        put(tx, aliases, key, {"version_id": version_id})
    row = {name: getattr(move, name) for name in Move.__slots__}
    tx.execute(moves.insert(), row | {"model_id": model_id, "undo_to": undo_to})


def history(db: Connection, model_id: int, alias: str | None, window: Window) -> Page[Move]:
    query = _MOVES.filter_by(model_id=model_id, **({"alias": alias} if alias else {}))
    return paged(db, query, moves.c.id, window, _move, descending=True)


def move_at(db: Connection, model_id: int, alias: str, time: datetime | None) -> Move | None:
    """The last move up to a time."""
    query = _MOVES.filter_by(model_id=model_id, alias=alias).order_by(moves.c.id.desc())
    row = db.execute((query.where(moves.c.time <= time) if time else query).limit(1)).first()
    return _move(*row) if row else None


def rollback_targets(db: Connection, model_id: int) -> set[int | None]:
    names = db.scalars(sa.select(moves.c.alias).where(moves.c.model_id == model_id).distinct())
    lasts = [last_step(db, model_id, name) for name in names.all()]
    return {step.version for last in lasts if last and (step := step_back(db, model_id, last))}


def _move(*columns: Any) -> Move:
    return Move(*columns[:-1], overridden=[Check(**check) for check in columns[-1]])  # type: ignore[misc]
