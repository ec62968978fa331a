"""The one row that says which store this catalog belongs to."""

import secrets
from datetime import timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog.database import Connection, upsert
from modelyard.catalog.tables import binding
from modelyard.domain.clock import now

_SELECT = sa.select(*binding.c["store_id", "fault", "admin_token_hash"])


class Binding(NamedTuple):
    store_id: str
    fault: str | None
    admin_token_hash: str | None


def ensure(tx: Connection) -> Binding:
    row = {"id": 1, "store_id": secrets.token_hex(16), "collect_at": now()}
    tx.execute(upsert(tx, binding).values(row).on_conflict_do_nothing())
    return get(tx)


def get(db: Connection) -> Binding:
    return Binding(*db.execute(_SELECT).one())


def lock(tx: Connection) -> Binding:
    return Binding(*tx.execute(_SELECT.with_for_update()).one())


def update(tx: Connection, **fields: Any) -> None:
    tx.execute(binding.update().values(fields))


def claim_collection(tx: Connection, interval: timedelta) -> bool:
    """True for the one replica whose turn it is."""
    due = binding.update().where(binding.c.collect_at <= now() - interval)
    return tx.execute(due.values(collect_at=now())).rowcount > 0
