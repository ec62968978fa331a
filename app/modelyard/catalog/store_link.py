"""The one row that ties this catalog to its store, and paces the jobs that replicas share."""

import secrets
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog.database import Connection, upsert
from modelyard.catalog.tables import binding
from modelyard.domain.clock import now

STALE = "the catalog is older than the store's journal"
"""The fault under which no request is answered, since aliases and tokens may be out of date."""
UNCLAIMED = "the catalog is new, and the store is another catalog's"


class Link(NamedTuple):
    store_id: str
    claimed: bool
    fault: str | None
    admin_token_hash: str | None
    journal_cut: int
    journal_written: int
    rebuild_until: datetime | None
    scrub_at: datetime | None
    scrub_position: Any


_SELECT = sa.select(*binding.c[Link._fields])


def ensure(tx: Connection) -> Link:
    row = {"id": 1, "store_id": secrets.token_hex(16), "collect_at": now()}
    tx.execute(upsert(tx, binding).values(row).on_conflict_do_nothing())
    return get(tx)


def find(db: Connection) -> Link | None:
    row = db.execute(_SELECT).first()
    return Link(*row) if row else None


def get(db: Connection) -> Link:
    return Link(*db.execute(_SELECT).one())


def lock(tx: Connection) -> Link:
    return Link(*tx.execute(_SELECT.with_for_update()).one())


def update(tx: Connection, **fields: Any) -> None:
    tx.execute(binding.update().values(fields))


def claim_collection(tx: Connection, interval: timedelta) -> bool:
    """True for the one replica whose turn it is."""
    due = binding.update().where(binding.c.collect_at <= now() - interval)
    return tx.execute(due.values(collect_at=now())).rowcount > 0
