"""Webhooks, and the outbox of their deliveries."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog.database import Connection
from modelyard.catalog.expressions import among
from modelyard.catalog.paging import paged
from modelyard.catalog.tables import deliveries, events, namespaces, webhooks
from modelyard.domain.clock import now
from modelyard.domain.events import Attempt, Delivery, Event, NewWebhook, Webhook
from modelyard.domain.paging import Page, Window

_LISTENING = (
    sa.select(webhooks.c.id, webhooks.c.types)
    .join(namespaces)
    .where(namespaces.c.name == sa.bindparam("namespace"))
    .with_for_update(of=webhooks, read=True, key_share=True)
)
_WEBHOOKS = sa.select(*webhooks.c[Webhook.__slots__])
_DELIVERIES = sa.select(*deliveries.c["id", "event_id", "state", "due_at", "attempts"])


class Due(NamedTuple):
    id: int
    webhook_id: int
    event_id: int
    attempts: list[Any]
    url: str
    secret: str


def add(tx: Connection, namespace_id: int, url: str, types: list[str], secret: str) -> NewWebhook:
    row = {"namespace_id": namespace_id, "url": url, "types": types, "secret": secret}
    insert = webhooks.insert().returning(*webhooks.c["id", "url", "types", "created_at", "secret"])
    return NewWebhook(**tx.execute(insert, row | {"created_at": now()}).mappings().one())


def find(db: Connection, namespace_id: int, webhook_id: int) -> Webhook | None:
    row = db.execute(_WEBHOOKS.filter_by(namespace_id=namespace_id, id=webhook_id)).first()
    return Webhook(**row._mapping) if row else None


def remove(tx: Connection, webhook_id: int) -> None:
    tx.execute(webhooks.delete().where(webhooks.c.id == webhook_id))


def page(db: Connection, namespace_id: int, window: Window) -> Page[Webhook]:
    query = _WEBHOOKS.where(webhooks.c.namespace_id == namespace_id)
    return paged(db, query, webhooks.c.id, window, Webhook)


def enqueue(tx: Connection, namespace: str, type: str, event_id: int) -> None:
    for webhook_id, types in tx.execute(_LISTENING, {"namespace": namespace}).all():
        if not types or type in types:
            add_delivery(tx, webhook_id, event_id)


def add_delivery(tx: Connection, webhook_id: int, event_id: int) -> Delivery:
    row = {"webhook_id": webhook_id, "event_id": event_id, "due_at": now(), "attempts": []}
    insert = deliveries.insert().returning(*_DELIVERIES.selected_columns)
    return _delivery(*tx.execute(insert, row | {"state": "pending"}).one())


def find_delivery(db: Connection, webhook_id: int, delivery_id: int) -> Delivery | None:
    row = db.execute(_DELIVERIES.filter_by(webhook_id=webhook_id, id=delivery_id)).first()
    return _delivery(*row) if row else None


def delivery_page(db: Connection, webhook_id: int, window: Window) -> Page[Delivery]:
    query = _DELIVERIES.where(deliveries.c.webhook_id == webhook_id)
    return paged(db, query, deliveries.c.id, window, _delivery, descending=True)


def events_of(db: Connection, sent: list[Delivery]) -> dict[int, Event]:
    ids = [each.event for each in sent]
    query = sa.select(*events.c[Event.__slots__]).where(among(events.c.id, ids))
    return {row.id: Event(**row._mapping) for row in db.execute(query)}


def give_up(tx: Connection, delivery_id: int) -> None:
    waiting = deliveries.update().filter_by(id=delivery_id, state="pending")
    tx.execute(waiting.values(state="failed", due_at=None))


def _delivery(
    id: int, event: int, state: Any, due_at: datetime | None, attempts: list[Any]
) -> Delivery:
    made = [Attempt(**each | {"time": datetime.fromisoformat(each["time"])}) for each in attempts]
    return Delivery(id, event, state, due_at, made)


def next_due(db: Connection, busy: list[int], only: int | None) -> Due | None:
    """The delivery that has waited longest, of a webhook that is not among the busy."""
    query = (
        sa.select(
            *deliveries.c["id", "webhook_id", "event_id", "attempts"],
            webhooks.c.url,
            webhooks.c.secret,
        )
        .join(webhooks)
        .where(deliveries.c.due_at <= now(), webhooks.c.id.not_in(busy))
        .order_by(deliveries.c.due_at)
    )
    row = db.execute((query.where(webhooks.c.id == only) if only else query).limit(1)).first()
    return Due(**row._mapping) if row else None


def claim(tx: Connection, delivery_id: int, time: timedelta) -> bool:
    """Put a delivery off while it is sent. If the sender dies, it comes due again."""
    due = deliveries.update().where(deliveries.c.id == delivery_id, deliveries.c.due_at <= now())
    return tx.execute(due.values(due_at=now() + time)).rowcount > 0


def note_attempt(
    tx: Connection, due: Due, attempt: Attempt, state: str, again: datetime | None
) -> None:
    fields = {"attempts": [*due.attempts, attempt], "state": state, "due_at": again}
    tx.execute(deliveries.update().where(deliveries.c.id == due.id).values(fields))


def forget_deliveries_before(tx: Connection, time: datetime) -> None:
    old = sa.exists().where(events.c.id == deliveries.c.event_id, events.c.time < time)
    tx.execute(deliveries.delete().where(deliveries.c.due_at.is_(None), old))
