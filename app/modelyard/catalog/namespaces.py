"""Namespaces, who can see them, and what they use."""

from typing import Any

import sqlalchemy as sa

from modelyard.catalog.database import Connection, upsert
from modelyard.catalog.paging import paged
from modelyard.catalog.tables import chunks, namespaces, versions
from modelyard.domain.access import Actor, Namespace, Role, Usage
from modelyard.domain.clock import now
from modelyard.domain.paging import Page, Window
from modelyard.domain.states import LIVE, TRASHED

Scope = dict[int, str] | None
"""Namespaces by id; None for all."""

_SELECT = sa.select(*namespaces.c[Namespace.__slots__])
_FIND = _SELECT.add_columns(namespaces.c.id).where(namespaces.c.name == sa.bindparam("name"))


def find(db: Connection, name: str) -> tuple[int, Namespace] | None:
    row = db.execute(_FIND, {"name": name}).first()
    return (row[-1], Namespace(*row[:-1])) if row else None


def create(tx: Connection, name: str) -> bool:
    insert = upsert(tx, namespaces).values(name=name, open=False, created_at=now())
    return (
        tx.execute(insert.on_conflict_do_nothing().returning(namespaces.c.id)).first() is not None
    )


def update(tx: Connection, namespace_id: int, fields: dict[str, Any]) -> None:
    tx.execute(namespaces.update().where(namespaces.c.id == namespace_id).values(fields))


def lock(tx: Connection, namespace_id: int) -> None:
    query = sa.select(namespaces.c.id).where(namespaces.c.id == namespace_id)
    tx.execute(query.with_for_update(key_share=True))


def scope(db: Connection, actor: Actor, role: Role = Role.READER) -> Scope:
    """Where the actor has a role. Lists and searches must keep to it."""
    if actor.admin and not actor.only_namespace and (actor.at_most or role).covers(role):
        return None
    names = [name for name in (*actor.memberships, actor.only_namespace) if name]
    candidates = sa.select(*namespaces.c["id", "name", "open"]).where(
        namespaces.c.name.in_(names) | namespaces.c.open
    )
    return {
        namespace_id: name
        for namespace_id, name, is_open in db.execute(candidates)
        if actor.has(role, name) or (is_open and role == Role.READER and actor.reaches(name))
    }


def within(column: sa.ColumnElement[Any], allowed: Scope) -> sa.ColumnElement[bool]:
    return sa.true() if allowed is None else column.in_(allowed)


def page(db: Connection, allowed: Scope, window: Window) -> Page[Namespace]:
    query = _SELECT.where(within(namespaces.c.id, allowed))
    return paged(db, query, namespaces.c.name, window, Namespace)


def stored_bytes(db: Connection, allowed: Scope) -> int:
    query = sa.select(sa.func.sum(chunks.c.size)).where(within(chunks.c.namespace_id, allowed))
    return int(db.scalar(query) or 0)


def usage(db: Connection, allowed: Scope) -> Usage:
    query = sa.select(versions.c.state, sa.func.count(), sa.func.sum(versions.c.size))
    rows = db.execute(
        query.where(within(versions.c.namespace_id, allowed)).group_by(versions.c.state)
    )
    found = {state: (count, int(size)) for state, count, size in rows}
    return Usage(*found.get(LIVE, (0, 0)), found.get(TRASHED, (0, 0))[1], stored_bytes(db, allowed))
