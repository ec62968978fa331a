"""Puts the application together."""

import gc
import json
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from modelyard import __version__
from modelyard.api import problems
from modelyard.api.routes import catalog, derivations, health, pulls, pushes, tensors
from modelyard.services import operations
from modelyard.services.context import Context
from modelyard.settings import Settings

API_PREFIX = "/api/v1"


def create_app(settings: Settings | None = None) -> FastAPI:
    """An application over a catalog and store that `operations.prepare` has made ready."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        ctx = app.state.context = Context(settings or Settings())
        stopping = threading.Event()
        upkeep = threading.Thread(target=operations.keep_up, args=(ctx, stopping), daemon=True)
        upkeep.start()
        gc.freeze()  # What is loaded by now stays; collections need not walk it.
        yield
        stopping.set()
        upkeep.join()
        ctx.close()

    app = FastAPI(
        title="Modelyard",
        summary="A model registry that reads what it stores.",
        version=__version__,
        lifespan=lifespan,
        responses=problems.RESPONSES,
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        redoc_url=None,
    )
    problems.install(app)
    for routes in (catalog, pulls, pushes, tensors, derivations):
        app.include_router(routes.router, prefix=API_PREFIX)
    app.include_router(health.router)
    return app


def openapi_document() -> str:
    return json.dumps(create_app().openapi(), indent=2) + "\n"
