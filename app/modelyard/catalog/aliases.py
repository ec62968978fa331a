"""Aliases with their history, gates, and approvals. Changes take the model's lock first."""

from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog.database import Connection, put
from modelyard.catalog.paging import paged
from modelyard.catalog.tables import aliases, approvals, gates, moves, now, reservations, versions
from modelyard.domain.names import ModelName
from modelyard.domain.paging import Page, Window
from modelyard.domain.promotion import Approval, Check, Gate, MetricRule, Move, Rules

_MODEL: sa.BindParameter[int] = sa.bindparam("model")
_ALIAS: sa.BindParameter[str] = sa.bindparam("alias")
_MOVES = sa.select(*moves.c[Move.__slots__])
_LAST = (
    sa.select(*moves.c["id", "previous", "version", "undo_to"])
    .where(moves.c.model_id == _MODEL, moves.c.alias == _ALIAS)
    .order_by(moves.c.id.desc())
    .limit(1)
)
_GATES = sa.select(*gates.c[Gate.__slots__]).order_by(gates.c.alias, gates.c.model)
_GUARDING = _GATES.where(
    gates.c.namespace == sa.bindparam("namespace"),
    gates.c.model.in_(["", sa.bindparam("name")]),
    gates.c.alias == _ALIAS,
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


def step(db: Connection, move_id: int) -> Step:
    return Step(*db.execute(sa.select(*moves.c[Step._fields]).where(moves.c.id == move_id)).one())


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


def rollback_targets(db: Connection, model_id: int) -> set[int]:
    last = (
        sa.select(sa.func.max(moves.c.id))
        .where(moves.c.model_id == model_id)
        .group_by(moves.c.alias)
    )
    undone = sa.select(moves.c.undo_to).where(moves.c.id.in_(last))
    return set(db.scalars(sa.select(moves.c.version).where(moves.c.id.in_(undone))))


def _move(*columns: Any) -> Move:
    return Move(*columns[:-1], overridden=[Check(**check) for check in columns[-1]])  # type: ignore[misc]


def set_gate(tx: Connection, namespace: str, gate: Gate) -> None:
    key = {"namespace": namespace, "model": gate.model or "", "alias": gate.alias}
    put(tx, gates, key, {"rules": gate.rules})


def remove_gate(tx: Connection, namespace: str, model: str | None, alias: str) -> bool:
    found = gates.delete().filter_by(namespace=namespace, model=model or "", alias=alias)
    return tx.execute(found).rowcount > 0


def all_gates(db: Connection, namespace: str, model: str | None) -> list[Gate]:
    """Those of a namespace and all its models, or those that hold for one model."""
    query = _GATES.where(gates.c.namespace == namespace)
    return [
        _gate(*row)
        for row in db.execute(query.where(gates.c.model.in_(["", model])) if model else query)
    ]


def guarding(db: Connection, model: ModelName, alias: str) -> list[Rules]:
    wanted = {"namespace": model.namespace, "name": str(model), "alias": alias}
    return [_gate(*row).rules for row in db.execute(_GUARDING, wanted)]


def _gate(alias: str, model: str, rules: dict[str, Any]) -> Gate:
    rules["metrics"] = [MetricRule(**each) for each in rules["metrics"]]
    return Gate(alias, model or None, Rules(**rules))


def approve(tx: Connection, version_id: int, user: str, comment: str) -> None:
    put(
        tx, approvals, {"version_id": version_id, "user": user}, {"comment": comment, "time": now()}
    )


def withdraw_approval(tx: Connection, version_id: int, user: str) -> bool:
    return tx.execute(approvals.delete().filter_by(version_id=version_id, user=user)).rowcount > 0


def approvals_of(db: Connection, version_id: int) -> list[Approval]:
    query = sa.select(*approvals.c[Approval.__slots__]).where(approvals.c.version_id == version_id)
    return [Approval(*row) for row in db.execute(query.order_by(approvals.c.time))]
