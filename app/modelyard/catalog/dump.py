"""All rows of the catalog, in a form that either database can take back."""

import base64
from collections.abc import Container, Iterable, Iterator
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from modelyard.catalog.database import Connection
from modelyard.catalog.tables import metadata, usage

Batch = tuple[str, list[dict[str, Any]]]

_ROWS = 2000


def schema(db: Connection) -> str:
    return str(db.scalar(sa.text("SELECT version_num FROM alembic_version")))


def batches(snapshot: Connection, without: Container[str] = ()) -> Iterator[Batch]:
    for table in metadata.sorted_tables:
        # Triggers fill the usage as the other rows are loaded.
        if table is usage or table.name in without:
            continue
        key = list(table.primary_key)
        query = first = sa.select(table).order_by(*key).limit(_ROWS)
        while rows := snapshot.execute(query).mappings().all():
            yield (
                table.name,
                [{column.name: _plain(row[column]) for column in table.c} for row in rows],
            )
            last = (sa.literal(rows[-1][column.name], column.type) for column in key)
            query = first.where(sa.tuple_(*key) > sa.tuple_(*last))


def load(tx: Connection, dumped: Iterable[Batch]) -> None:
    """Into empty tables. They are reflected, since the dump may be of an earlier schema."""
    present = sa.MetaData()
    present.reflect(tx)
    for name, rows in dumped:
        table = present.tables[name]
        for column in table.c:
            if isinstance(column.type, sa.JSON):
                column.type.none_as_null = True
            elif isinstance(column.type, sa.DateTime | sa.LargeBinary):
                parse = (
                    datetime.fromisoformat
                    if isinstance(column.type, sa.DateTime)
                    else base64.b64decode
                )
                for row in rows:
                    row[column.name] = row[column.name] and parse(row[column.name])
        tx.execute(table.insert(), rows)
    for table in present.tables.values() if tx.dialect.name == "postgresql" else ():
        if (counter := table.autoincrement_column) is not None:
            sequence = sa.func.pg_get_serial_sequence(table.name, counter.name)
            tx.execute(sa.select(sa.func.setval(sequence, sa.func.max(counter))))


def _plain(value: Any) -> Any:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value
