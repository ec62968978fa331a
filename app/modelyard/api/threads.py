"""Where a request's blocking work runs. Ordinary routes share FastAPI's own threads."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from anyio import CapacityLimiter, to_thread
from anyio.lowlevel import RunVar

from modelyard.runtime.context import Context

T = TypeVar("T")
P = ParamSpec("P")

URGENT_THREADS = 8

_urgent: RunVar[dict[object, CapacityLimiter]] = RunVar("urgent")


def install(ctx: Context) -> None:
    """A thread that holds a claim, or waits for one, is replaced in the shared pool meanwhile."""
    loop, shared = asyncio.get_running_loop(), to_thread.current_default_thread_limiter()

    def add(count: int) -> None:
        shared.total_tokens += count

    @contextmanager
    def aside() -> Iterator[None]:
        loop.call_soon_threadsafe(add, 1)
        try:
            yield
        finally:
            loop.call_soon_threadsafe(add, -1)

    ctx.memory.clients.aside = ctx.memory.work.aside = aside
    _urgent.set({})


async def run_admitted(work: Callable[..., T], *args: Any) -> T:
    """For a caller that holds a claim. That bounds these threads, so no pool has to."""
    return await to_thread.run_sync(work, *args, limiter=CapacityLimiter(math.inf))


def urgent(route: Callable[P, T]) -> Callable[P, Awaitable[T]]:
    """Gives a route threads of its own, so that it queues behind no other route's requests."""

    @wraps(route)
    async def run(*args: P.args, **kwargs: P.kwargs) -> T:
        limiter = _urgent.get().setdefault(route, CapacityLimiter(URGENT_THREADS))
        return await to_thread.run_sync(partial(route, *args, **kwargs), limiter=limiter)

    return run


async def look_up(ctx: Context, work: Callable[..., T], *args: Any) -> T:
    """For reading a few rows by their keys, which takes less time than changing threads.

    SQLite never makes a reader wait, so that is done on the spot. PostgreSQL can hang.
    """
    if ctx.db.is_sqlite:
        return work(*args)
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(ctx.lookups, copy_context().run, work, *args)
