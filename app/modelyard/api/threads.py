"""Where a request's blocking work runs. Ordinary routes use FastAPI's own threads."""

import asyncio
from collections.abc import Callable
from contextvars import copy_context
from typing import Any, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Request

from modelyard.runtime.context import Context

T = TypeVar("T")


async def run_heavy(request: Request, work: Callable[[], T]) -> T:
    """On threads of its own, so that reads never queue behind inspections."""
    limiter: CapacityLimiter = request.app.state.heavy
    return await to_thread.run_sync(work, limiter=limiter)


async def look_up(ctx: Context, work: Callable[..., T], *args: Any) -> T:
    """For reading a few rows by their keys, which takes less time than changing threads.

    SQLite never makes a reader wait, so that is done on the spot. PostgreSQL can hang.
    """
    if ctx.db.is_sqlite:
        return work(*args)
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(ctx.lookups, copy_context().run, work, *args)
