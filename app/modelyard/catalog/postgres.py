"""Notices a PostgreSQL server that has gone or stopped answering."""

import math
import select
import time
from collections.abc import Generator
from typing import Any

import psycopg
import sqlalchemy as sa


def refuse_closed(connection: psycopg.Connection[Any], *_: object) -> None:
    """An idle connection has something to read only when it was ended. This saves a ping."""
    poller = select.poll()
    poller.register(connection.fileno(), select.POLLIN)
    if poller.poll(0):
        raise sa.exc.DisconnectionError


def limit_waits(engine: sa.Engine, seconds: float) -> None:
    """psycopg never gives up by itself."""

    class Impatient(psycopg.Connection[Any]):
        def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
            return super().wait(_watched(gen, self, seconds), *args, **kwargs)

    @sa.event.listens_for(engine, "do_connect")
    def connect(dialect: Any, record: Any, args: Any, options: dict[str, Any]) -> Impatient:
        return Impatient.connect(
            *args, **{"connect_timeout": min(5, math.ceil(seconds)), **options}
        )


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
