"""Namespaces, who can see them, and what they use."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog import tables
from modelyard.catalog.database import Connection, upsert
from modelyard.catalog.paging import paged
from modelyard.catalog.tables import chunks, namespaces, versions
from modelyard.domain.access import Actor, Namespace, Role
from modelyard.domain.clock import now
from modelyard.domain.names import ModelName
from modelyard.domain.paging import Page, Window
from modelyard.domain.states import LIVE, PENDING, TRASHED

Scope = dict[int, str] | None
"""Namespaces by id; None for all."""

_SELECT = sa.select(*namespaces.c[Namespace.__slots__]).where(namespaces.c.removed_at.is_(None))
_FIND = _SELECT.add_columns(namespaces.c.id).where(namespaces.c.name == sa.bindparam("name"))
_HOLD = _FIND.with_for_update(read=True, key_share=True)


class Found(NamedTuple):
    id: int
    record: Namespace


def find(db: Connection, name: str) -> Found | None:
    return _found(db.execute(_FIND, {"name": name}).first())


def hold(tx: Connection, name: str) -> Found | None:
    """Find it, and keep it from being removed."""
    return _found(tx.execute(_HOLD, {"name": name}).first())


def _found(row: Any) -> Found | None:
    return row and Found(row.id, Namespace(row.name, row.open, row.quota, row.created_at))


def create(tx: Connection, name: str) -> bool:
    """False if it exists. A removed one comes back, empty."""
    fresh = {"created_at": now(), "removed_at": None}
    insert = upsert(tx, namespaces).values(name=name, open=False, **fresh)
    reviving = insert.on_conflict_do_update(
        index_elements=["name"], set_=fresh, where=namespaces.c.removed_at.is_not(None)
    )
    return tx.execute(reviving.returning(namespaces.c.id)).first() is not None


def lock_out_pushes(tx: Connection, namespace_id: int) -> None:
    """Wait for those that `hold` it."""
    tx.execute(sa.select(namespaces.c.id).where(namespaces.c.id == namespace_id).with_for_update())


def has_uploads(db: Connection, namespace_id: int) -> bool:
    leased = sa.select(tables.leases).join(chunks).join(tables.uploads)
    query = leased.where(chunks.c.namespace_id == namespace_id, tables.uploads.c.expires_at > now())
    return db.execute(query.limit(1)).first() is not None


def has_versions(db: Connection, namespace_id: int) -> bool:
    kept = versions.c.state.in_((PENDING, LIVE, TRASHED))
    query = sa.select(versions.c.id).where(versions.c.namespace_id == namespace_id, kept)
    return db.execute(query.limit(1)).first() is not None


def clear_models(tx: Connection, namespace_id: int) -> list[ModelName]:
    """Forget what was said of its models."""
    models = tables.models
    cleared = models.update().filter_by(namespace_id=namespace_id).returning(models.c.name)
    cleared = cleared.where(
        models.c.created | (models.c.description != "") | (sa.cast(models.c.tags, sa.Text) != "{}")
    )
    blank = {"description": "", "tags": {}, "created": False, "search_text": models.c.name}
    return [ModelName.parse(name) for name in tx.scalars(cleared.values(blank))]


def remove(tx: Connection, namespace_id: int, name: str) -> None:
    """Its row and those of its models stay, since they say which keys in the store are taken."""
    for table in (tables.group_roles, tables.webhooks):
        tx.execute(table.delete().where(table.c.namespace_id == namespace_id))
    for table in (tables.gates, tables.retention):
        tx.execute(table.delete().where(table.c.namespace == name))
    update(tx, namespace_id, {"open": False, "quota": None, "removed_at": now()})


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
