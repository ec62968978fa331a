"""Puts the application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from anyio import to_thread
from fastapi import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

from modelyard import __version__, web
from modelyard.api import guards, problems, threads
from modelyard.api.adapters import huggingface, mlflow
from modelyard.api.observing import Observer
from modelyard.api.routes import ROUTERS, health
from modelyard.runtime import jobs, tuning
from modelyard.runtime.context import Context
from modelyard.services.upkeep import schedule
from modelyard.settings import Settings

API_PREFIX = "/api/v1"


def _under_prefix(app: ASGIApp, prefix: str) -> ASGIApp:
    """Unlike uvicorn's own option, this works whether or not the proxy takes the prefix off."""

    async def prefixed(scope: Scope, receive: Receive, send: Send) -> None:
        scope["root_path"] = prefix
        await app(scope, receive, send)

    return prefixed


def create_app(settings: Settings | None = None) -> FastAPI:
    """An application over a catalog and store that `startup.prepare` has made ready."""
    chosen = settings or Settings()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
        ctx = app.state.context = Context(chosen)
        threads.install(ctx)
        upkeep = schedule.start_upkeep(ctx)
        collect = partial(tuning.collect_cycles, ctx.memory.work)
        with tuning.responsive():
            upkeep.append(jobs.repeat(ctx.stopping, 5, "collecting cycles", collect))
            yield {"client_timeout": chosen.client_timeout}
        ctx.stopping.set()
        for thread in upkeep:
            thread.join()
        await to_thread.run_sync(ctx.close)  # What still runs may need the loop.

    app = FastAPI(
        title="Modelyard",
        summary="A model registry that reads what it stores.",
        version=__version__,
        lifespan=lifespan,
        responses=problems.RESPONSES,
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # Observer does that.
        docs_url=None,
        redoc_url=None,
    )
    problems.install(app)
    app.add_exception_handler(404, web.missing)
    app.add_middleware(guards.Guards, timeout=chosen.client_timeout)
    app.add_middleware(Observer)
    if chosen.root_path:
        app.add_middleware(_under_prefix, chosen.root_path)
    for router in ROUTERS:
        app.include_router(router, prefix=API_PREFIX)
    for other in (health, mlflow, web, huggingface):
        app.include_router(other.router)
    return app
