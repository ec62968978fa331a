"""Which store this catalog belongs to."""

import secrets
from typing import NamedTuple

import sqlalchemy as sa

from modelyard.catalog.database import Connection, upsert
from modelyard.catalog.tables import binding

_SELECT = sa.select(binding.c.store_id, binding.c.fault)


class Binding(NamedTuple):
    store_id: str
    fault: str | None


def ensure(tx: Connection) -> Binding:
    row = {"id": 1, "store_id": secrets.token_hex(16)}
    tx.execute(upsert(tx, binding).values(row).on_conflict_do_nothing())
    return get(tx)


def get(db: Connection) -> Binding:
    return Binding(*db.execute(_SELECT).one())


def set_fault(tx: Connection, fault: str | None) -> None:
    tx.execute(binding.update().values(fault=fault))
