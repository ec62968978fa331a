"""Keyset paging of queries whose rows map straight onto records."""

from collections.abc import Callable
from typing import Any, TypeVar

import sqlalchemy as sa

from modelyard.catalog.database import Connection
from modelyard.domain.paging import Page, Window

T = TypeVar("T")


def paged(
    db: Connection,
    query: sa.Select[*tuple[Any, ...]],
    key: sa.ColumnElement[Any],
    window: Window,
    record: Callable[..., T],
    *,
    descending: bool = False,
) -> Page[T]:
    """`key` must be unique among the rows. `record` takes the query's columns."""
    if after := window.after(key.type.python_type):
        query = query.where(key < after[0] if descending else key > after[0])
    query = query.add_columns(key.label("sort_key")).order_by(key.desc() if descending else key)
    rows = db.execute(query.limit(window.limit + 1)).all()
    return window.page(
        rows, lambda row: [row.sort_key], lambda found: [record(*own) for *own, _ in found]
    )
