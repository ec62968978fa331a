"""Aliases with their history. Changes take the model's lock first."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog import seals, trash
from modelyard.catalog.database import Connection, put
from modelyard.catalog.paging import paged
from modelyard.catalog.tables import aliases, models, moves, reservations, versions
from modelyard.domain.aliases import Move
from modelyard.domain.gates import Check
from modelyard.domain.names import ModelName
from modelyard.domain.paging import Page, Window
from modelyard.domain.states import LIVE, PURGED

_MODEL: sa.BindParameter[int] = sa.bindparam("model")
_ALIAS: sa.BindParameter[str] = sa.bindparam("alias")
_MOVES = sa.select(*moves.c[Move.__slots__])
_VERSION_ID = sa.select(versions.c.id).filter_by(model_id=_MODEL, number=sa.bindparam("n"))
_STEPS = sa.select(*moves.c["id", "model_id", "alias", "previous", "version", "undo_to", "seal"])
_LAST = (
    _STEPS.where(moves.c.model_id == _MODEL, moves.c.alias == _ALIAS)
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
    return _step(row) if row else None


def _step(row: Any) -> Step:
    if row.seal != seals.of_move(row._mapping):
        raise seals.broken("an alias's history")
    return Step(row.id, row.previous, row.version, row.undo_to)


def _earlier(db: Connection, step: Step) -> Iterator[Step]:
    """The moves that one rollback after another would return to."""
    while step.undo_to and step.undo_to < step.id:
        yield (step := _step(db.execute(_STEPS.where(moves.c.id == step.undo_to)).one()))


def rollback_target(db: Connection, model_id: int, last: Step) -> trash.Status | None:
    """It passes over the present version, and those that can never come back."""
    for step in _earlier(db, last):
        status = trash.find(db, model_id, step.version) if step.version else None
        if step.version != last.version and status and status.state != PURGED:
            return status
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


def apply(tx: Connection, model: ModelName, model_id: int, move: Move) -> None:
    key, last = {"model_id": model_id, "name": move.alias}, last_step(tx, model_id, move.alias)
    version_id = move.version and tx.scalar(_VERSION_ID, {"model": model_id, "n": move.version})
    if move.version and version_id:
        seal = seals.of_alias(str(model), move.version, move.alias)
        put(tx, aliases, key, {"version_id": version_id, "seal": seal})
    else:
        tx.execute(aliases.delete().filter_by(**key))
    undo_to = last and (last.id if last.version else last.undo_to)
    if last and move.rollback:
        undo_to = next((s.undo_to for s in _earlier(tx, last) if s.version == move.version), None)
    row = {name: getattr(move, name) for name in Move.__slots__}
    row |= {"model_id": model_id, "undo_to": undo_to}
    tx.execute(moves.insert(), row | {"seal": seals.of_move(row)})


def forget(tx: Connection, model_id: int) -> None:
    """Drop a model's aliases and their history, which are about to be replayed."""
    for table in (aliases, moves):
        tx.execute(table.delete().filter_by(model_id=model_id))


def all_moves(db: Connection, model_id: int) -> list[Move]:
    """Oldest first, with their seals verified."""
    for step in db.execute(_STEPS.filter_by(model_id=model_id)).all():
        _step(step)
    query = _MOVES.filter_by(model_id=model_id).order_by(moves.c.id)
    return [_move(*row) for row in db.execute(query)]


def dangling(db: Connection) -> list[tuple[ModelName, str]]:
    """The aliases whose last move names a version that is not live."""
    lasts = sa.select(sa.func.max(moves.c.id)).group_by(moves.c.model_id, moves.c.alias)
    live = sa.exists().where(
        versions.c.model_id == moves.c.model_id,
        versions.c.number == moves.c.version,
        versions.c.state == LIVE,
    )
    query = sa.select(models.c.name, moves.c.alias).join_from(moves, models)
    query = query.where(moves.c.id.in_(lasts.correlate(None)), moves.c.version.is_not(None), ~live)
    return [(ModelName.parse(row.name), row.alias) for row in db.execute(query)]


def rolled_back_from(db: Connection, model_id: int, alias: str) -> set[int]:
    """The versions that a rollback took the alias from, and that have not had it since."""
    rolled_back: set[int] = set()
    query = sa.select(*moves.c["previous", "version", "rollback"]).order_by(moves.c.id)
    for move in db.execute(query.filter_by(model_id=model_id, alias=alias)):
        rolled_back = (rolled_back | ({move.previous} if move.rollback else set())) - {move.version}
    return rolled_back


def history(db: Connection, model_id: int, alias: str | None, window: Window) -> Page[Move]:
    query = _MOVES.filter_by(model_id=model_id, **({"alias": alias} if alias else {}))
    return paged(db, query, moves.c.id, window, _move, descending=True)


def move_at(db: Connection, model_id: int, alias: str, time: datetime | None) -> Move | None:
    """The last move up to a time."""
    query = _MOVES.filter_by(model_id=model_id, alias=alias).order_by(moves.c.id.desc())
    row = db.execute((query.where(moves.c.time <= time) if time else query).limit(1)).first()
    return _move(*row) if row else None


def rollback_targets(db: Connection, model_id: int) -> dict[str, int]:
    """By alias, also of those that were removed."""
    names = db.scalars(sa.select(moves.c.alias).where(moves.c.model_id == model_id).distinct())
    lasts = {name: last_step(db, model_id, name) for name in names.all()}
    found = {name: last and rollback_target(db, model_id, last) for name, last in lasts.items()}
    return {name: status.number for name, status in found.items() if status}


def _move(*columns: Any) -> Move:
    fields = dict(zip(Move.__slots__, columns, strict=True))
    fields["overridden"] = [Check(**check) for check in fields["overridden"]]
    return Move(**fields)
