"""The audit log. Rows are only ever added; the database refuses anything else."""

from datetime import datetime
from typing import Any, get_args

import sqlalchemy as sa

from modelyard.catalog import webhooks
from modelyard.catalog.database import Connection
from modelyard.catalog.expressions import unindexed
from modelyard.catalog.namespaces import Scope
from modelyard.catalog.paging import paged
from modelyard.catalog.tables import events, journal
from modelyard.domain.clock import now
from modelyard.domain.events import Event, EventFilter, EventType
from modelyard.domain.names import ModelName
from modelyard.domain.paging import Page, Window

_INSERT = events.insert().returning(events.c.id)
_QUEUE = journal.insert()
_ABOUT_USERS = [
    name
    for name in get_args(EventType)
    if name.startswith(("user.", "member.", "token.", "version.approval"))
]
_SELECT = sa.select(*events.c[Event.__slots__])
_REMOVALS = (
    sa.select(events.c.namespace, sa.func.max(events.c.id))
    .filter_by(type="namespace.removed")
    .group_by(events.c.namespace)
)


def record(
    tx: Connection,
    type: EventType,
    actor: str,
    subject: ModelName | str | None = None,
    version: int | None = None,
    /,
    **data: Any,
) -> datetime:
    """Add an event about a model, a namespace or the server, and give its time.

    It is queued for the journal and for webhooks.
    """
    model = str(subject) if isinstance(subject, ModelName) else None
    namespace = subject.namespace if isinstance(subject, ModelName) else subject
    row = {"type": type, "actor": actor, "namespace": namespace, "model": model, "version": version}
    time = now()
    event_id = tx.execute(_INSERT, row | {"time": time, "data": data}).scalar_one()
    tx.execute(_QUEUE, {"event_id": event_id})
    if namespace:
        webhooks.enqueue(tx, namespace, type, event_id)
    return time


def get(db: Connection, event_id: int) -> Event:
    return Event(*db.execute(_SELECT.where(events.c.id == event_id)).one())


def of_version(db: Connection, model: str, number: int, type: EventType) -> list[Event]:
    """Oldest first."""
    query = _SELECT.filter_by(model=model, version=number).where(unindexed(events.c.type) == type)
    return [Event(*row) for row in db.execute(query.order_by(events.c.id))]


def trashed_by(db: Connection, model: str, actor: str) -> set[int]:
    """The numbers of the versions that this actor has ever moved to the trash."""
    query = sa.select(events.c.version).filter_by(model=model)
    done = unindexed(events.c.type) == "version.trashed", unindexed(events.c.actor) == actor
    return set(db.scalars(query.where(*done)))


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
        # Whoever is given the name of a removed namespace is not given its past.
        for namespace, last in db.execute(_REMOVALS.where(within(readable))):
            query = query.where((events.c.namespace != namespace) | (events.c.id > last))
    for name in ("namespace", "model", "version", "type", "actor"):
        if (value := getattr(wanted, name)) is not None:
            query = query.where(events.c[name] == value)
    if wanted.user:
        query = query.where(
            events.c.type.in_(_ABOUT_USERS), events.c.data["user"].as_string() == wanted.user
        )
    if wanted.after:
        query = query.where(events.c.time >= wanted.after)
    if wanted.before:
        query = query.where(events.c.time < wanted.before)
    return paged(db, query, events.c.id, window, Event, descending=True)
