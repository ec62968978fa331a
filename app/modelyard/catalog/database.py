"""Connections and transactions, alike on SQLite and PostgreSQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json
from sqlalchemy.dialects import postgresql, sqlite

from modelyard.catalog import failures
from modelyard.catalog.turns import Turns
from modelyard.errors import DamagedData, InvalidSetup

Connection = sa.Connection
Upsert = sqlite.Insert | postgresql.Insert

_OLDEST_SQLITE = (3, 35)  # The first with RETURNING.


class Database:
    """`urgent` is for short work that must go on under any load, such as a rollback."""

    def __init__(self, url: str, timeout: float = 10, pool_size: int = 16) -> None:
        self.url = _parse_url(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = sa.create_engine(
            self.url,
            # Reads need no transaction, and `write` begins its own.
            isolation_level="AUTOCOMMIT",
            pool_size=pool_size,
            max_overflow=-1,  # The turns below are the limit.
            pool_use_lifo=True,
            pool_recycle=-1 if self.is_sqlite else 240,  # Firewalls drop idle ones in silence.
            hide_parameters=True,
            connect_args={"timeout": timeout} if self.is_sqlite else {},
            json_serializer=lambda value: to_json(value).decode(),
            json_deserializer=failures.parse_json,
        )
        self._connections: Turns | None = None
        if self.is_sqlite:
            _require_recent_sqlite()
            sa.event.listen(self.engine, "connect", _configure_sqlite)
            # SQLite has one writer, and makes the others poll. Threads queue here instead.
            self._writers = Turns(1, 0, 2 * timeout)
        else:
            from modelyard.catalog import postgres

            postgres.configure(self.engine, timeout)
            # Writers that wait for a lock keep their connections, so they cannot have them all.
            reserve = max(1, pool_size // 4)
            self._connections = Turns(pool_size - reserve, reserve, timeout)
            self._writers = Turns(pool_size // 2, max(1, reserve // 2), 2 * timeout)

    @contextmanager
    def read(self, *, urgent: bool = False) -> Iterator[Connection]:
        turn = self._connections.take(urgent=urgent) if self._connections else nullcontext()
        try:
            with turn, self.engine.connect() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            if explained := failures.explain(error):
                quotes_it = isinstance(explained, DamagedData | InvalidSetup)
                raise explained from None if quotes_it else error
            raise

    @contextmanager
    def write(self, *, urgent: bool = False) -> Iterator[Connection]:
        """A transaction. If it fails, the pool rolls it back as it takes the connection."""
        with self._writers.take(urgent=urgent), self.read(urgent=urgent) as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN")
            yield connection
            connection.exec_driver_sql("COMMIT")

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Reads that all see one moment, and hold up no writer."""
        with self.read() as connection:
            connection.exec_driver_sql(
                "BEGIN" if self.is_sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ"
            )
            yield connection

    def check_ready(self) -> None:
        """Raise unless the database answers and would take a change. This waits for no lock."""
        with self.read(urgent=True) as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").all()
            elif connection.exec_driver_sql("SHOW transaction_read_only").scalar() == "on":
                connection.invalidate()  # The next one may reach the new primary.
                raise failures.read_only()

    def close(self) -> None:
        self.engine.dispose()


def lock(tx: Connection, name: bytes) -> None:
    """Take turns with all transactions that name the same 8 bytes. On SQLite, all take turns."""
    if tx.dialect.name != "sqlite":
        tx.execute(sa.select(sa.func.pg_advisory_xact_lock(int.from_bytes(name))))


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


def _require_recent_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise InvalidSetup(
            f"this Python has SQLite {sqlite3.sqlite_version}, and Modelyard needs 3.35 or later; "
            "use a Python with a newer one, the Docker image, or PostgreSQL"
        )


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA synchronous = FULL")  # NORMAL can lose a commit to a power cut.
    connection.execute("PRAGMA fullfsync = ON")  # On macOS, fsync stops at the drive's cache.
    connection.execute("PRAGMA foreign_keys = ON")
