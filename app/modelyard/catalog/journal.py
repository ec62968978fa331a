"""Which events the store's journal has, and which are waiting for it."""

import sqlalchemy as sa

from modelyard.catalog.database import Connection, put
from modelyard.catalog.tables import events, journal
from modelyard.domain.events import Event

SEGMENT_EVENTS = 500

_WAITING = sa.select(journal.c.event_id).where(journal.c.segment.is_(None))
_ANY_WAITING = _WAITING.limit(1)
_EVENTS = sa.select(*events.c[Event.__slots__]).join(journal).order_by(events.c.id)


def any_waiting(db: Connection) -> bool:
    return db.scalar(_ANY_WAITING) is not None


def cut(tx: Connection, segment: int) -> bool:
    """Put the oldest waiting events into a segment. False if there are none."""
    oldest = _WAITING.order_by(journal.c.event_id).limit(SEGMENT_EVENTS).correlate(None)
    taken = journal.update().where(journal.c.event_id.in_(oldest)).values(segment=segment)
    return tx.execute(taken).rowcount > 0


def reopen(tx: Connection, written: int) -> None:
    """Make the events of all later segments wait again."""
    tx.execute(journal.update().where(journal.c.segment > written).values(segment=None))


def of_segment(db: Connection, segment: int) -> list[Event]:
    return [Event(*row) for row in db.execute(_EVENTS.where(journal.c.segment == segment))]


def segments(db: Connection) -> set[int]:
    return set(db.scalars(sa.select(journal.c.segment).where(journal.c.segment > 0).distinct()))


def after(db: Connection, written: int) -> list[Event]:
    """The events that the segments up to this one lack."""
    later = journal.c.segment.is_(None) | (journal.c.segment > written)
    return [Event(*row) for row in db.execute(_EVENTS.where(later))]


def adopt(tx: Connection, segment: int, found: list[Event]) -> list[Event]:
    """Add a segment's events to the audit log. Gives those that it lacked."""
    new = []
    for event in found:
        row = {name: getattr(event, name) for name in Event.__slots__ if name != "id"}
        same = {name: value for name, value in row.items() if name != "data"}
        unplaced = sa.select(events.c.id).filter_by(**same).join(journal)
        event_id = tx.scalar(unplaced.where(journal.c.segment.is_(None)).limit(1))
        if event_id is None:
            event_id = tx.execute(events.insert().returning(events.c.id), row).scalar_one()
            new.append(event)
        put(tx, journal, {"event_id": event_id}, {"segment": segment})
    return new
