"""Connections to PostgreSQL that suit poolers, and notice a server that has gone or failed over."""

import math
import select
import time
from collections.abc import Generator
from typing import Any

import psycopg
import sqlalchemy as sa

from modelyard.catalog.failures import READ_ONLY_STATE

_RECONNECT_SECONDS = 2  # Reads go on meanwhile, and should not each need a new connection.


def configure(engine: sa.Engine, timeout: float) -> None:
    class Impatient(psycopg.Connection[Any]):
        """psycopg never gives up by itself."""

        def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
            return super().wait(_watched(gen, self, timeout), *args, **kwargs)

    @sa.event.listens_for(engine, "do_connect")
    def connect(dialect: Any, record: Any, args: Any, options: dict[str, Any]) -> Impatient:
        # With an encoding named, a SQL_ASCII database gives text and not bytes.
        fixed: dict[str, Any] = {"client_encoding": "utf8", "autocommit": True}
        patience: dict[str, Any] = {"connect_timeout": min(5, math.ceil(timeout))}
        connection = Impatient.connect(*args, **patience | options | fixed)
        if _is_pooled(connection):
            connection.prepare_threshold = None
        return connection

    reconnected = -math.inf

    @sa.event.listens_for(engine, "handle_error")
    def leave_standby(failure: sa.engine.ExceptionContext) -> None:
        """After a failover, the host's name may lead new connections to the new primary."""
        nonlocal reconnected
        read_only = getattr(failure.original_exception, "sqlstate", None) == READ_ONLY_STATE
        if read_only and time.monotonic() - reconnected > _RECONNECT_SECONDS:
            failure.is_disconnect, reconnected = True, time.monotonic()

    sa.event.listen(engine, "checkout", _refuse_closed)


def _is_pooled(connection: psycopg.Connection[Any]) -> bool:
    """A pooler such as PgBouncer greets with a process id of its own making.

    It may run each statement in another session, where a prepared statement's name means
    something else or nothing.
    """
    return connection.execute("SELECT pg_backend_pid()").fetchone() != (
        connection.info.backend_pid,
    )


def _refuse_closed(connection: psycopg.Connection[Any], *_: object) -> None:
    """An idle connection has something to read only when it was ended. This saves a ping."""
    poller = select.poll()
    poller.register(connection.fileno(), select.POLLIN)
    if poller.poll(0):
        raise sa.exc.DisconnectionError


def _watched(
    steps: Generator[Any, Any, Any], connection: psycopg.Connection[Any], seconds: float
) -> Generator[Any, Any, Any]:
    """psycopg resumes its generator every so often, with no event if the socket is silent."""
    try:
        wanted, heard = next(steps), time.monotonic()
        while True:
            event = yield wanted
            if event:
                heard = time.monotonic()
            elif time.monotonic() - heard > seconds:
                connection.pgconn.finish()
                raise psycopg.OperationalError(f"no answer for {seconds:g} seconds")
            wanted = steps.send(event)
    except StopIteration as end:
        return end.value
