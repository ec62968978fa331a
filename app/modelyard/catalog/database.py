"""Connections and transactions, alike on SQLite and PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json, to_json
from sqlalchemy.dialects import postgresql, sqlite

from modelyard.errors import InvalidSetup, StorageFull, Unavailable

Connection = sa.Connection
Upsert = sqlite.Insert | postgresql.Insert

_POSTGRES_DISK_FULL = "53100"


class Database:
    def __init__(self, url: str, timeout: float = 10) -> None:
        self.url = _parse_url(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = sa.create_engine(
            self.url,
            # Reads need no transaction, and `write` begins its own.
            isolation_level="AUTOCOMMIT",
            pool_size=16,
            max_overflow=-1 if self.is_sqlite else 0,
            pool_timeout=timeout,
            pool_use_lifo=True,
            pool_recycle=-1 if self.is_sqlite else 240,  # Firewalls drop idle ones in silence.
            hide_parameters=True,
            connect_args={"timeout": timeout} if self.is_sqlite else {},
            json_serializer=lambda value: to_json(value).decode(),
            json_deserializer=from_json,
        )
        self._timeout = timeout
        # SQLite has one writer, and makes the others poll. Threads queue here instead.
        self._writer = threading.Lock() if self.is_sqlite else None
        if self.is_sqlite:
            sa.event.listen(self.engine, "connect", _configure_sqlite)
        else:
            from modelyard.catalog import postgres

            postgres.limit_waits(self.engine, timeout)
            sa.event.listen(self.engine, "checkout", postgres.refuse_closed)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError) as error:
            cause = getattr(error, "orig", None)
            if (
                getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
                or getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL
            ):
                raise StorageFull("the disk of the database is full") from error
            raise Unavailable("the database is not answering") from error

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction. If it fails, the pool rolls it back as it takes the connection."""
        if self._writer and not self._writer.acquire(timeout=2 * self._timeout):
            raise Unavailable("the database is too busy to take a change")
        try:
            with self.read() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN")
                yield connection
                connection.exec_driver_sql("COMMIT")
        finally:
            if self._writer:
                self._writer.release()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Reads that all see one moment, and hold up no writer."""
        with self.read() as connection:
            connection.exec_driver_sql(
                "BEGIN" if self.is_sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ"
            )
            yield connection

    def close(self) -> None:
        self.engine.dispose()


def upsert(connection: Connection, table: sa.Table) -> Upsert:
    """An INSERT that has ON CONFLICT."""
    return upsert_in(connection.dialect.name, table)


def upsert_in(dialect: str, table: sa.Table) -> Upsert:
    """For a statement that is kept, since building one takes longer than running it."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def put(
    tx: Connection, table: sa.Table, key: dict[str, Any], fields: dict[str, Any], **initial: Any
) -> None:
    """Insert a row, or set these fields of the one with this key."""
    tx.execute(_putting(tx.dialect.name, table, tuple(key), tuple(fields)), initial | key | fields)


@cache
def _putting(
    dialect: str, table: sa.Table, key: tuple[str, ...], fields: tuple[str, ...]
) -> sa.Insert:
    insert = upsert_in(dialect, table)
    changes = {name: insert.excluded[name] for name in fields}
    return insert.on_conflict_do_update(index_elements=key, set_=changes)


def _parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise InvalidSetup("the database URL is malformed") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise InvalidSetup("the database URL must be postgresql://... or sqlite:///FILE")


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA synchronous = FULL")  # NORMAL can lose a commit to a power cut.
    connection.execute("PRAGMA foreign_keys = ON")
