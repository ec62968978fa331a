"""The audit log. Rows are only ever added; the database refuses anything else."""

from typing import Any

import sqlalchemy as sa

from modelyard.catalog import webhooks
from modelyard.catalog.database import Connection
from modelyard.catalog.namespaces import Scope
from modelyard.catalog.paging import paged
from modelyard.catalog.tables import events
from modelyard.domain.clock import now
from modelyard.domain.events import Event, EventFilter, EventType
from modelyard.domain.names import ModelName
from modelyard.domain.paging import Page, Window

_INSERT = events.insert().returning(events.c.id)
_SELECT = sa.select(*events.c[Event.__slots__])


def record(
    tx: Connection,
    type: EventType,
    actor: str,
    subject: ModelName | str | None = None,
    version: int | None = None,
    /,
    **data: Any,
) -> None:
    """Add an event about a model, a namespace or the server, and queue it for webhooks."""
    model = str(subject) if isinstance(subject, ModelName) else None
    namespace = subject.namespace if isinstance(subject, ModelName) else subject
    row = {"type": type, "actor": actor, "namespace": namespace, "model": model, "version": version}
    event_id = tx.execute(_INSERT, row | {"time": now(), "data": data}).scalar_one()
    if namespace:
        webhooks.enqueue(tx, namespace, type, event_id)


def get(db: Connection, event_id: int) -> Event:
    return Event(*db.execute(_SELECT.where(events.c.id == event_id)).one())


def page(
    db: Connection,
    wanted: EventFilter,
    readable: Scope,
    managed: Scope,
    admin: bool,
    window: Window,
) -> Page[Event]:
    """Readers see what happens to models, maintainers all of a namespace, admins the server too."""

    def within(allowed: Scope) -> sa.ColumnElement[bool]:
        column = events.c.namespace
        return column.is_not(None) if allowed is None else column.in_(allowed.values())

    query = _SELECT
    if not admin:
        query = query.where(within(readable), events.c.model.is_not(None) | within(managed))
    for name in ("namespace", "model", "version", "type", "actor"):
        if (value := getattr(wanted, name)) is not None:
            query = query.where(events.c[name] == value)
    if wanted.after:
        query = query.where(events.c.time >= wanted.after)
    if wanted.before:
        query = query.where(events.c.time < wanted.before)
    return paged(db, query, events.c.id, window, Event, descending=True)
